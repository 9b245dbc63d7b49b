import cluster, { type Worker } from 'node:cluster';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { OperatorError } from '../../errors.ts';
import type { Reports } from '../../transport/admin.ts';
import type { Defer } from '../lifetime.ts';
import { link, type ParentCalls, type WorkerCalls } from './calls.ts';
import { CombinedMetrics } from './combined-metrics.ts';
import { combineStatus } from './combined-status.ts';

const ANSWER_MS = 2000;
/** The pause before a worker is replaced. It doubles for as long as the replacements fail to start. */
const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 30_000;

interface Child {
  readonly worker: Worker;
  readonly pid: number;
  readonly calls: WorkerCalls;
  /** Gives its URL once it serves, or undefined if it ends before that. */
  readonly started: Promise<string | undefined>;
  readonly ended: Promise<unknown[]>;
  isListening: boolean;
}

export interface Workers {
  readonly url: string;
  reload(): void;
}

/**
 * Runs this same command in so many processes on one port, and resolves when all of them serve. The first starts
 * alone, so that a bad setting or schema is reported once. Node ends a worker whose parent has gone.
 */
export async function startWorkers(count: number, log: Logger, defer: Defer): Promise<Workers> {
  const children = new Set<Child>();
  const metrics = new CombinedMetrics();
  let isStopping = false;

  /** A worker that does not answer in time gives undefined. */
  function askAll<Answer>(ask: (child: Child) => Promise<Answer>): Promise<[number, Answer | undefined][]> {
    const listening = [...children].filter(({ isListening }) => isListening);
    return Promise.all(listening.map(async (child) => [child.pid, await ask(child).catch(() => undefined)]));
  }

  const reports: Reports = {
    status: async () => combineStatus(await askAll(({ calls }) => calls.status())),
    async metrics() {
      await askAll(async (child) => {
        const answer = await child.calls.metrics();
        if (children.has(child)) metrics.record(child.pid, answer);
      });
      return metrics.text();
    },
  };

  function fork(): Child {
    const worker = cluster.fork();
    const ended = once(worker, 'exit');
    let calls!: WorkerCalls;
    const started = new Promise<string | undefined>((resolve) => {
      calls = link<WorkerCalls, ParentCalls>(worker, { ...reports, started: resolve }, ANSWER_MS);
      void ended.then(() => resolve(undefined));
    });
    const child = { worker, pid: worker.process.pid as number, calls, started, ended, isListening: false };
    children.add(child);
    worker.once('listening', () => Object.assign(child, { isListening: true }));
    void ended.then(() => {
      children.delete(child);
      metrics.retire(child.pid);
    });
    return child;
  }

  async function keepRunning(first: Child): Promise<void> {
    for (let [child, failures] = [first, 0]; ; child = fork()) {
      const [code, signal] = await child.ended;
      if (isStopping) return;
      log.error({ worker: child.pid, code, signal }, 'a worker has ended, and is being replaced');
      failures = (await child.started) ? 0 : failures + 1;
      await sleep(Math.min(FIRST_PAUSE_MS * 2 ** failures, LONGEST_PAUSE_MS));
      if (isStopping) return;
    }
  }

  defer(() => {
    isStopping = true;
    for (const { worker } of children) worker.process.kill('SIGTERM');
    return Promise.all([...children].map(({ ended }) => ended));
  });
  const first = fork();
  const url = await first.started;
  if (!url || isStopping) throw new OperatorError('The first worker did not start.');
  const all = [first, ...Array.from({ length: count - 1 }, fork)];
  for (const child of all) void keepRunning(child);
  await Promise.all(all.map(({ started }) => started));
  return {
    url,
    reload(): void {
      // One that is still loading its code would be ended by the signal.
      for (const { worker, started } of children) void started.then(() => worker.process.kill('SIGHUP'));
    },
  };
}
