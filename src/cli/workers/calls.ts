import type { Worker } from 'node:cluster';
import { type BirpcReturn, createBirpc } from 'birpc';
import type { Registry } from 'prom-client';
import type { Reports, Status } from '../../transport/admin.ts';

export type Metrics = Awaited<ReturnType<Registry['getMetricsAsJSON']>>;

/** What the parent asks of a worker. */
export interface WorkerCalls {
  ping(): void;
  metrics(): Promise<Metrics>;
  status(): Promise<Status>;
}

/** What a worker asks of the parent. The reports are those of all workers. */
export interface ParentCalls extends Reports {
  started(url: string): void;
}

/** Gives the functions at the other end of a worker's channel, and offers it these. Both ends use it. */
export function link<Theirs extends object, Ours extends object>(
  worker: Worker,
  ours: Ours,
  timeoutMs: number,
): BirpcReturn<Theirs, Ours> {
  return createBirpc<Theirs, Ours>(ours, {
    // A call to a process that has gone runs out of time.
    post: (message) => worker.send(message, () => {}),
    on: (receive) => worker.on('message', receive),
    timeout: timeoutMs,
  });
}
