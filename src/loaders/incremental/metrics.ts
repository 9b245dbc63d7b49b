import { Counter, type Registry } from 'prom-client';
import { registerGauge } from '../../monitoring.ts';

export interface Metrics {
  readonly loads: Counter<'view' | 'mode'>;
  readonly rowsRead: Counter<'view'>;
  readonly mismatches: Counter<'view'>;
}

export function createMetrics(registry: Registry, stateBytes: () => number): Metrics {
  const registers = [registry];
  registerGauge(
    registry,
    'livehouse_incremental_state_bytes',
    'The size of the kept aggregate states',
    stateBytes,
  );
  return {
    loads: new Counter({
      name: 'livehouse_loads_total',
      help: "Times that a view's rows were loaded, by mode: full or incremental",
      labelNames: ['view', 'mode'],
      registers,
    }),
    rowsRead: new Counter({
      name: 'livehouse_incremental_rows_total',
      help: 'Rows in the parts that were read into aggregate states',
      labelNames: ['view'],
      registers,
    }),
    mismatches: new Counter({
      name: 'livehouse_incremental_mismatches_total',
      help: 'Checks against the full query that failed, and so switched incremental refresh off',
      labelNames: ['view'],
      registers,
    }),
  };
}
