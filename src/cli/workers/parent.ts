import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { OperatorError } from '../../errors.ts';
import type { Reports } from '../../transport/admin.ts';
import type { Defer } from '../lifetime.ts';
import { Child } from './child.ts';
import { CombinedMetrics } from './combined-metrics.ts';
import { combineStatus } from './combined-status.ts';

/** The pause before a worker is replaced. It doubles for as long as the replacements fail to start. */
const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 30_000;
/** With no worker left, the parent ends after so many failed starts in a row. Its supervisor should know. */
const LAST_TRIES = 3;

export interface Workers {
  readonly url: string;
  /** Rejects if no worker is left, and none will start. */
  readonly failed: Promise<unknown>;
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
    const child = new Child(reports);
    children.add(child);
    void child.ended.then(() => {
      children.delete(child);
      metrics.retire(child.pid);
    });
    return child;
  }

  /** One that is still loading its code would be ended by the signal. */
  function reload(except?: Child): void {
    for (const child of children) if (child !== except) void child.started.then(() => child.signal('SIGHUP'));
  }

  async function keepRunning(first: Child): Promise<void> {
    for (let [child, failures] = [first, 0]; ;) {
      const [code, signal] = await child.ended;
      if (isStopping) return;
      log.error({ worker: child.pid, code, signal }, 'a worker has ended, and is being replaced');
      failures = (await child.started) ? 0 : failures + 1;
      if (failures >= LAST_TRIES && ![...children].some(({ isListening }) => isListening))
        throw new OperatorError('No worker is left, and none will start.');
      await sleep(Math.min(FIRST_PAUSE_MS * 2 ** failures, LONGEST_PAUSE_MS));
      if (isStopping) return;
      child = fork();
      // It has read the files as they are now, and the workers must not disagree.
      if (await child.started) reload(child);
    }
  }

  process.on('exit', () => {
    for (const child of children) child.signal('SIGKILL');
  });
  defer(() => {
    isStopping = true;
    for (const child of children) child.signal('SIGTERM');
    return Promise.all([...children].map(({ ended }) => ended));
  });
  const first = fork();
  const url = await first.started;
  if (!url || isStopping) throw new OperatorError('The first worker did not start.');
  const all = [first, ...Array.from({ length: count - 1 }, fork)];
  const failed = Promise.all(all.map(keepRunning));
  await Promise.race([failed, Promise.all(all.map(({ started }) => started))]);
  return { url, failed, reload };
}
