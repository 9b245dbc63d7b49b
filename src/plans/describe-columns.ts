import type { Database, Statement } from '../clickhouse/database.ts';
import { parseType } from '../clickhouse/values/types.ts';
import { splitSettings } from '../sql/statements.ts';
import type { QueryPlan } from './plan.ts';

/** Asks for a query's columns. The query starts on the first line, so errors give its own line numbers. */
export async function describeColumns(
  database: Database,
  statement: Statement,
): Promise<QueryPlan['columns']> {
  const sql = `DESCRIBE (${statement.sql}) ${splitSettings(statement.sql).settings}`;
  const rows = await database.rows<[string, string]>({ ...statement, sql, maxBytes: undefined });
  return rows.map(([name, type]) => ({ name, type: parseType(type).text }));
}
