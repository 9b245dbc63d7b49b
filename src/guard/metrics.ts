import { type CircuitBreakerPolicy, CircuitState } from 'cockatiel';
import { Counter, Histogram, type Registry } from 'prom-client';
import { registerGauges } from '../monitoring.ts';

export interface GuardStatus {
  readonly servers: readonly { name: string; breaker: BreakerState; running: number; queued: number }[];
  readonly views: readonly { name: string; breaker: BreakerState }[];
}

type BreakerState = 'closed' | 'open';

export interface GuardMetrics {
  readonly queries: Counter<'view'>;
  readonly failures: Counter<'view' | 'fault'>;
  readonly rowsRead: Counter<'view'>;
  readonly bytesRead: Counter<'view'>;
  readonly querySeconds: Histogram<'view'>;
  readonly waitSeconds: Histogram<'view'>;
}

/** A breaker that is trying one call still refuses the others. */
export function stateOf(breaker: CircuitBreakerPolicy): BreakerState {
  return breaker.state === CircuitState.Closed ? 'closed' : 'open';
}

function isOpen({ breaker }: { breaker: BreakerState }): number {
  return Number(breaker === 'open');
}

export function registerMetrics(registry: Registry, status: () => GuardStatus): GuardMetrics {
  const registers = [registry];
  registerGauges(registry, 'server', () => status().servers, {
    livehouse_queries_running: ['Slots of the cap that this node holds.', ({ running }) => running],
    livehouse_queries_queued: ['Queries that wait for a slot.', ({ queued }) => queued],
    livehouse_server_breaker_open: ['1 while a ClickHouse server is taken to be down.', isOpen],
  });
  registerGauges(registry, 'view', () => status().views, {
    livehouse_view_breaker_open: ['1 while a view is paused for new instances.', isOpen],
  });

  const byView = { registers, labelNames: ['view' as const] };
  const timing = { ...byView, buckets: [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10] };
  return {
    queries: new Counter({ ...byView, name: 'livehouse_queries_total', help: 'Queries sent to ClickHouse.' }),
    failures: new Counter({
      registers,
      labelNames: ['view', 'fault'],
      name: 'livehouse_query_failures_total',
      help: 'Queries that failed or were refused, by whose fault it was.',
    }),
    rowsRead: new Counter({
      ...byView,
      name: 'livehouse_read_rows_total',
      help: 'Rows that ClickHouse has read.',
    }),
    bytesRead: new Counter({
      ...byView,
      name: 'livehouse_read_bytes_total',
      help: 'Bytes that ClickHouse has read.',
    }),
    querySeconds: new Histogram({ ...timing, name: 'livehouse_query_seconds', help: 'Time in ClickHouse.' }),
    waitSeconds: new Histogram({
      ...timing,
      name: 'livehouse_queue_wait_seconds',
      help: 'Time spent waiting for a slot.',
    }),
  };
}
