import cluster from 'node:cluster';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { BirpcReturn } from 'birpc';
import type { Reports } from '../../transport/admin.ts';
import { link, type ParentCalls, type WorkerCalls } from './calls.ts';

const ANSWER_MS = 2000;
/** A worker that leaves so many pings in a row unanswered is frozen, and is killed. */
const MOST_MISSED_PINGS = 8;

/** One worker, as its parent sees it. It runs the same command as the parent. */
export class Child {
  readonly #worker = cluster.fork();
  readonly pid = this.#worker.process.pid as number;
  /** Gives its exit code and signal. */
  readonly ended = once(this.#worker, 'exit');
  /** Gives its URL once it serves, or undefined if it ends before that. */
  readonly started: Promise<string | undefined>;
  readonly calls: BirpcReturn<WorkerCalls, ParentCalls>;
  isListening = false;

  constructor(reports: Reports) {
    const { promise, resolve } = Promise.withResolvers<string | undefined>();
    this.started = promise;
    this.calls = link<WorkerCalls, ParentCalls>(this.#worker, { ...reports, started: resolve }, ANSWER_MS);
    void this.ended.then(() => resolve(undefined));
    this.#worker.once('listening', () => {
      this.isListening = true;
      void this.#killIfFrozen();
    });
  }

  signal(name: NodeJS.Signals): void {
    this.#worker.process.kill(name);
  }

  async #killIfFrozen(): Promise<void> {
    for (let missed = 0; missed < MOST_MISSED_PINGS && !this.#worker.isDead();) {
      const pause = sleep(ANSWER_MS, undefined, { ref: false });
      missed = await this.calls.ping().then(
        () => 0,
        () => missed + 1,
      );
      await pause;
    }
    this.signal('SIGKILL');
  }
}
