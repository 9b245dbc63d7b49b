import type { Precision } from '../../analysis/aggregates.ts';
import type { Database, Statement } from '../../clickhouse/database.ts';
import { quoteString } from '../../sql/quote.ts';
import { pinClock } from './stages.ts';

/** The kept states do not give what the full query gives. */
export class WrongStates extends Error {}

/** A hash of a row's exact columns, and its columns that are sums of floats. */
type Digest = [hash: string, ...floats: (number | null)[]];

const RELATIVE_ERROR = 1e-9;
const ABSOLUTE_ERROR = 1e-6;

/** The query as its author wrote it, clause by clause: ClickHouse starts a line for each. It owes nothing to the tree. */
export async function readClauses(database: Database, sql: string): Promise<string[]> {
  const [row] = await database.rows<[string]>({ sql: `SELECT formatQuery(${quoteString(pinClock(sql))})` });
  return String(row).split(/\n(?=[A-Z])/);
}

/** The written query with one more condition. It has no LIMIT, since which of several tied rows pass that is chance. */
export function referenceSql(written: readonly string[], condition: string): string {
  const where = written.find((clause) => clause.startsWith('WHERE'))?.slice('WHERE'.length) ?? 1;
  const others = written.filter((clause) => !/^(WHERE|LIMIT|OFFSET)\b/.test(clause));
  const at = others.findLastIndex((clause) => /^(FROM|PREWHERE)\b/.test(clause));
  return others.toSpliced(at + 1, 0, `WHERE (${where}) AND ${condition}`).join('\n');
}

export function digestsOf(
  database: Database,
  precisions: readonly Precision[],
  statement: Statement,
): Promise<Digest[]> {
  const columns = (wanted: Precision): string[] =>
    precisions.flatMap((precision, at) => (precision === wanted ? `__row.${at + 1}` : []));
  const digest = [
    `toString(cityHash64(toString(tuple(${['0', ...columns('exact')]}))))`,
    ...columns('rounded'),
  ];
  return database.rows<Digest>({
    ...statement,
    sql: `SELECT ${digest} FROM (SELECT tuple(*) AS __row FROM (${statement.sql})) ORDER BY ALL`,
  });
}

export function expectSame(merged: readonly Digest[], full: readonly Digest[]): void {
  if (merged.length !== full.length) {
    throw new WrongStates(`the states give ${merged.length} rows, and the full query ${full.length}`);
  }
  if (!full.every((row, at) => row.every((value, column) => isClose(value, merged[at]?.[column])))) {
    throw new WrongStates('the states give other values than the full query');
  }
}

function isClose(a: unknown, b: unknown): boolean {
  if (typeof a !== 'number' || typeof b !== 'number') return a === b;
  return Math.abs(a - b) <= Math.abs(a) * RELATIVE_ERROR + ABSOLUTE_ERROR;
}
