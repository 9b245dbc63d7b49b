import type { MetricValueWithName, Registry } from 'prom-client';
import type { LastError } from './monitor.ts';
import { costliestOf, type InstanceCost, type Observable, stateOf, type ViewState } from './status.ts';

/** The series that each total adds up. So the status and the metrics cannot disagree. */
const TOTALS = {
  refreshes: 'livehouse_refreshes_total',
  skippedRefreshes: 'livehouse_skipped_refreshes_total',
  queries: 'livehouse_queries_total',
  rowsRead: 'livehouse_read_rows_total',
  bytesRead: 'livehouse_read_bytes_total',
  querySeconds: 'livehouse_query_seconds_sum',
  queueSeconds: 'livehouse_queue_wait_seconds_sum',
};

export type Totals = Record<keyof typeof TOTALS, number>;

/** Why a view is slow, stale or costly. The totals are this node's, since it started. */
export interface ViewReport extends ViewState, Totals {
  readonly lastError: LastError | null;
  readonly costliest: readonly InstanceCost[];
}

export async function reportOn(
  views: ReadonlyMap<string, Observable>,
  registry: Registry,
  lastErrors: ReadonlyMap<string, LastError>,
): Promise<ViewReport[]> {
  const sums = new Map<string, number>();
  for (const { name, values } of await registry.getMetricsAsJSON()) {
    for (const { metricName = name, labels, value } of values as MetricValueWithName<string>[]) {
      const key = `${metricName} ${labels.view}`;
      sums.set(key, (sums.get(key) ?? 0) + value);
    }
  }
  return [...views].map(([name, view]) => ({
    ...stateOf(name, view),
    ...(Object.fromEntries(
      Object.entries(TOTALS).map(([total, series]) => [total, sums.get(`${series} ${name}`) ?? 0]),
    ) as Totals),
    lastError: lastErrors.get(name) ?? null,
    costliest: costliestOf(view),
  }));
}
