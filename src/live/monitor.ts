import { Counter, Histogram } from 'prom-client';
import { type ClientError, causeOf } from '../errors.ts';
import { createLogPace, registerGauges } from '../monitoring.ts';
import type { Services } from '../services.ts';
import type { RefreshTrace } from '../tracing.ts';
import type { Run } from './group.ts';
import { createStaleLog } from './stale-log.ts';
import { type Observable, type StaleReason, stateOf, type ViewState } from './status.ts';

/** A wait for a slot beyond this is worth a line in the log. */
const LONG_QUEUE_MS = 2000;

/** What a spot check shows. `unsure`: the result differs, but the SQL may give another from the same rows. */
export type Verdict = 'same' | 'differs' | 'unsure';

export interface LastError {
  readonly at: string;
  readonly code: string;
  readonly cause: string;
}

/** Turns what happens to one view into metrics and log lines. */
export interface ViewMonitor {
  refreshed(run: Run): void;
  /** The same for a feed. */
  swept(failure: ClientError | undefined, trace: RefreshTrace | undefined): void;
  /** Subscribers have been told that their result is stale. */
  stale(reason: StaleReason, error?: ClientError): void;
  answeredFromCache(): void;
  /** So many instances were spared a query. */
  skipped(count: number): void;
  /** A refresh for new rows has waited this long for its slot. */
  queued(forMs: number): void;
  spotChecked(verdict: Verdict): void;
}

export interface Monitors {
  /** `advice` is logged if the view's refreshes queue. */
  monitorOf(view: string, advice?: string): ViewMonitor;
  readonly lastErrors: ReadonlyMap<string, LastError>;
}

/** `afterWrites` runs a task once the messages that are waiting have been written. */
export function createMonitors(
  { log, registry }: Services,
  afterWrites: (task: () => void) => void,
  views: () => ReadonlyMap<string, Observable>,
): Monitors {
  const lastErrors = new Map<string, LastError>();
  const logStale = createStaleLog(log, views);
  const states = (): ViewState[] => [...views()].map(([name, view]) => stateOf(name, view));
  const byView = { labelNames: ['view'], registers: [registry] };
  registerGauges(registry, 'view', states, {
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

  function monitorOf(view: string, advice?: string): ViewMonitor {
    const skippedOfView = skipped.labels(view);
    let hasQueued = false;
    const savedOfView = saved.labels(view);
    const mayLog = createLogPace();

    function finished(failure: ClientError | undefined, trace: RefreshTrace | undefined): void {
      refreshes.inc({ view, outcome: failure ? 'failed' : 'ok' });
      if (failure)
        lastErrors.set(view, { at: new Date().toISOString(), code: failure.code, cause: causeOf(failure) });
      if (!trace) return;
      const delivery = trace.step('delivery');
      afterWrites(() => {
        delivery.end();
        trace.end(failure);
      });
    }

    return {
      swept: finished,
      stale: (reason, error) => logStale(view, reason, error),
      refreshed({ instances, heardAtMs, trace }): void {
        const failure = instances.find(({ error }) => error)?.error;
        finished(failure, trace);
        if (failure) {
          if (mayLog()) log.warn({ view, code: failure.code, cause: causeOf(failure) }, 'refresh failed');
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
  }

  return { monitorOf, lastErrors };
}
