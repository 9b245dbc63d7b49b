import { Counter, Histogram } from 'prom-client';
import { messageOf } from '../errors.ts';
import { createLogPace, registerGauges } from '../monitoring.ts';
import type { Services } from '../services.ts';
import type { Instance } from './instance.ts';

/** A wait for a slot beyond this is worth a line in the log. */
const LONG_QUEUE_MS = 2000;

/** What a spot check shows. `unsure`: the result differs, but the SQL may give another from the same rows. */
export type Verdict = 'same' | 'differs' | 'unsure';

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
  refreshed(instances: readonly Instance[], heardAtMs: number | undefined): void;
  answeredFromCache(): void;
  /** So many instances were spared a query. */
  skipped(count: number): void;
  /** A refresh for new rows has waited this long for its slot. */
  queued(forMs: number): void;
  spotChecked(verdict: Verdict): void;
}

/**
 * `afterWrites` runs a task once the messages that are waiting have been written.
 * A view's `advice` is logged if its refreshes queue.
 */
export function createMonitors(
  { log, registry }: Services,
  afterWrites: (task: () => void) => void,
  statuses: () => ViewStatus[],
): (view: string, advice?: string) => ViewMonitor {
  const byView = { labelNames: ['view'], registers: [registry] };
  registerGauges(registry, 'view', statuses, {
    livehouse_subscribers: ['Open subscriptions.', (view) => view.subscribers],
    livehouse_instances: ['Instances in use or lingering.', (view) => view.instances],
    livehouse_stale_instances: [
      'Watched instances that are stale or failing.',
      (view) => view.staleInstances,
    ],
  });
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
  const skipped = new Counter({
    name: 'livehouse_skipped_refreshes_total',
    help: 'Times that an instance needed no query after a change to one of its tables.',
    ...byView,
  });
  const spotChecks = new Counter({
    name: 'livehouse_spot_checks_total',
    help: 'Idle instances that were run anyway, by what that showed.',
    ...byView,
    labelNames: ['view', 'outcome'],
  });
  const latency = new Histogram({
    name: 'livehouse_change_to_push_seconds',
    help: 'From hearing of a change to the write for the last subscriber.',
    buckets: [0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 10],
    ...byView,
  });

  return (view, advice) => {
    const skippedOfView = skipped.labels(view);
    let hasQueued = false;
    const savedOfView = saved.labels(view);
    const mayLog = createLogPace();
    return {
      refreshed(instances, heardAtMs): void {
        const failure = instances.find(({ error }) => error)?.error;
        refreshes.inc({ view, outcome: failure ? 'failed' : 'ok' });
        if (failure) {
          if (mayLog())
            log.warn(
              { view, code: failure.code, cause: messageOf(failure.cause ?? failure) },
              'refresh failed',
            );
          return;
        }
        const cause = instances.find(({ result }) => result?.facts.content.leftOut)?.result?.facts.content
          .leftOut;
        if (cause && mayLog()) log.warn({ view, cause }, 'rows were left out');
        savedOfView.inc(
          Math.max(
            0,
            instances.reduce((sum, { listeners }) => sum + listeners.size, -1),
          ),
        );
        if (heardAtMs !== undefined)
          afterWrites(() => latency.observe({ view }, (performance.now() - heardAtMs) / 1000));
      },
      answeredFromCache: () => savedOfView.inc(),
      skipped: (count) => skippedOfView.inc(count),
      queued(forMs): void {
        if (hasQueued || forMs < LONG_QUEUE_MS) return;
        hasQueued = true;
        log.warn(
          { view, waitedMs: Math.round(forMs), advice },
          'the refreshes of this view queue for ClickHouse',
        );
      },
      spotChecked(outcome): void {
        spotChecks.inc({ view, outcome });
        if (outcome === 'differs')
          log.error({ view }, 'a result changed with no change seen, so this view no longer skips refreshes');
        if (outcome === 'unsure')
          log.info({ view }, 'a result changed with no change seen, as its SQL allows');
      },
    };
  };
}
