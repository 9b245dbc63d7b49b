import { AggregatorRegistry, type Registry } from 'prom-client';
import type { Metrics } from './calls.ts';

/** The gauges that tell of a state, and so are not added up. The worst of the workers' counts. */
const AGGREGATORS: Readonly<Record<string, 'min' | 'max'>> = {
  livehouse_server_breaker_open: 'max',
  livehouse_view_breaker_open: 'max',
  livehouse_redis_up: 'min',
  livehouse_nodes: 'min',
};

/**
 * The workers' metrics as those of one process. A counter that fell would look like a restart to Prometheus, and
 * give a false spike. So what a worker has last reported stays in the sums when it is silent or has gone.
 */
export class CombinedMetrics {
  readonly #lastByPid = new Map<number, Metrics>();
  #ofGone = Promise.resolve<Metrics>([]);

  record(pid: number, metrics: Metrics): void {
    this.#lastByPid.set(pid, metrics);
  }

  /** For a worker that has gone. Its gauges go with it. */
  retire(pid: number): void {
    const last = this.#lastByPid.get(pid) ?? [];
    this.#lastByPid.delete(pid);
    const counted = last.filter(({ type }) => String(type) !== 'gauge');
    this.#ofGone = this.#ofGone.then((earlier) => combine([earlier, counted]).getMetricsAsJSON());
  }

  async text(): Promise<string> {
    return combine([...this.#lastByPid.values(), await this.#ofGone]).metrics();
  }
}

function combine(all: readonly Metrics[]): Registry {
  return AggregatorRegistry.aggregate(
    all.map((metrics) =>
      metrics.map((metric) => ({ ...metric, aggregator: AGGREGATORS[metric.name] ?? 'sum' })),
    ),
  );
}
