import { isDeepStrictEqual } from 'node:util';
import { LRUCache } from 'lru-cache';
import { type Problem, SchemaError } from '../catalog/problems.ts';
import { isFault } from '../clickhouse/failures.ts';
import { ClientError } from '../errors.ts';
import type { OpenSession } from '../guard/session.ts';
import { type InsertPlan, planInsert } from './plan-insert.ts';
import { readColumns } from './target.ts';

const TRUSTED_MS = 1000;

/**
 * ClickHouse would wrap and round values to fit a column that was altered after they were checked. So a plan
 * is trusted for a second, and then held against the table again.
 */
export function keepPlansCurrent(open: OpenSession): (first: InsertPlan) => Promise<InsertPlan> {
  const latest = new WeakMap<InsertPlan, InsertPlan>();

  async function confirm(first: InsertPlan): Promise<InsertPlan> {
    const plan = latest.get(first) ?? first;
    const { definition, target } = plan;
    const database = open({ view: `${definition.name} columns`, established: true });
    try {
      const columns = await readColumns(database, target.table);
      if (database.fromBackup || isDeepStrictEqual(columns, target.columns)) return plan;
      const problems: Problem[] = [];
      const renewed = await planInsert(database, definition, (problem) => problems.push(problem));
      if (!renewed) {
        const message = 'The table no longer fits this mutation.';
        throw new ClientError('QUERY_FAILED', message, { cause: new SchemaError(problems) });
      }
      latest.set(first, renewed);
      return renewed;
    } catch (error) {
      // The insert itself will meet the outage, and knows when it may try again.
      if (isFault(error, 'server')) return plan;
      throw error;
    }
  }

  const trusted = new LRUCache<InsertPlan, InsertPlan>({ max: 1000, ttl: TRUSTED_MS, fetchMethod: confirm });
  return (first) => trusted.forceFetch(first);
}
