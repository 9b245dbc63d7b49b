import type { Database } from '../../clickhouse/database.ts';
import type { ViewPlan } from '../../plans/plan.ts';
import type { Services } from '../../services.ts';
import type { RowSource } from '../loader.ts';

export interface Incremental {
  /** The view's rows: from kept aggregate states where that is sure and faster, else by the full query. */
  rowsFor(plan: ViewPlan): RowSource;
  close(): void;
}

export function createIncremental(_services: Services): Incremental {
  return {
    rowsFor: (plan) => (database, params, maxBytes) =>
      plan.read(database, { sql: plan.sql, params, maxBytes }),
    close: () => {},
  };
}

/** "incremental", or why the view runs in full. */
export async function explainIncremental(_database: Database, _plan: ViewPlan): Promise<string> {
  return 'runs in full';
}
