import cluster, { type Worker } from 'node:cluster';
import type { Siblings } from '../../gateway.ts';
import { link, type ParentCalls, type WorkerCalls } from './calls.ts';

/** Longer than the parent waits for the other workers. */
const TIMEOUT_MS = 10_000;

/** This process's place among the workers. */
export function joinWorkers(): Siblings & Pick<ParentCalls, 'started'> {
  const self = cluster.worker as Worker;
  const own = { ping() {} } as WorkerCalls;
  const parent = link<ParentCalls, WorkerCalls>(self, own, TIMEOUT_MS);
  return {
    areServing: self.id > 1,
    combine(registry, status) {
      Object.assign(own, { status, metrics: () => registry.getMetricsAsJSON() });
      return { status: () => parent.status(), metrics: () => parent.metrics() };
    },
    started: (url) => void parent.started.asEvent(url),
  };
}
