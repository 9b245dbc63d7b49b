import { Counter, Gauge, Histogram } from 'prom-client';
import type { Dispatcher } from '../delivery/dispatcher.ts';
import { type ClientError, messageOf } from '../errors.ts';
import type { Services } from '../services.ts';
import type { Instance } from './instance.ts';

/** One view's repeated failure is logged at most this often. */
const LOG_INTERVAL_MS = 10_000;

export interface ViewStatus {
  readonly name: string;
  readonly held: boolean;
  readonly instances: number;
  readonly subscribers: number;
  /** Instances whose subscribers hold a stale result, or an error. */
  readonly staleInstances: number;
}

/** Turns what happens to one view into metrics and log lines. */
export interface ViewMonitor {
  refreshed(
    instances: readonly Instance[],
    failure: ClientError | undefined,
    changedAtMs: number | undefined,
  ): void;
  answeredFromCache(): void;
}

export function createMonitors(
  { log, registry }: Services,
  dispatcher: Dispatcher,
  statuses: () => ViewStatus[],
): (view: string) => ViewMonitor {
  const byView = { labelNames: ['view'], registers: [registry] };
  const gauge = (name: string, help: string, read: (status: ViewStatus) => number): Gauge =>
    new Gauge({
      name,
      help,
      ...byView,
      collect(): void {
        this.reset();
        for (const status of statuses()) this.set({ view: status.name }, read(status));
      },
    });
  gauge('livehouse_subscribers', 'Open subscriptions.', (status) => status.subscribers);
  gauge('livehouse_instances', 'Instances in use or lingering.', (status) => status.instances);
  gauge(
    'livehouse_stale_instances',
    'Watched instances that are stale or failing.',
    (status) => status.staleInstances,
  );
  const refreshes = new Counter({
    name: 'livehouse_refreshes_total',
    help: 'Finished refreshes.',
    ...byView,
    labelNames: ['view', 'outcome'],
  });
  const saved = new Counter({
    name: 'livehouse_queries_saved_total',
    help: 'Queries that would have run if each client had asked ClickHouse itself.',
    ...byView,
  });
  const latency = new Histogram({
    name: 'livehouse_change_to_push_seconds',
    help: 'From hearing of a change to the write for the last subscriber.',
    buckets: [0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 10],
    ...byView,
  });

  return (view) => {
    const savedOfView = saved.labels(view);
    let loggedAtMs = Number.NEGATIVE_INFINITY;
    return {
      refreshed(instances, failure, changedAtMs): void {
        refreshes.inc({ view, outcome: failure ? 'failed' : 'ok' });
        if (!failure) {
          savedOfView.inc(
            Math.max(
              0,
              instances.reduce((sum, { seats }) => sum + seats.size, -1),
            ),
          );
          if (changedAtMs === undefined) return;
          dispatcher.enqueue(() => latency.observe({ view }, (performance.now() - changedAtMs) / 1000));
        } else if (performance.now() - loggedAtMs >= LOG_INTERVAL_MS) {
          loggedAtMs = performance.now();
          log.warn(
            { view, code: failure.code, cause: messageOf(failure.cause ?? failure) },
            'refresh failed',
          );
        }
      },
      answeredFromCache: () => savedOfView.inc(),
    };
  };
}
