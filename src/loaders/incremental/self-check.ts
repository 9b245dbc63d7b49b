import type { Database, Statement } from '../../clickhouse/database.ts';
import type { Precision } from './aggregates.ts';
import { bodyOf, type Clause, printClauses } from './expressions.ts';
import type { Split } from './split-query.ts';

/** The kept states do not give what the full query gives. */
export class Mismatch extends Error {}

/** A hash of a row's exact columns, and its columns that are sums of floats. */
type Digest = [hash: string, ...floats: (number | null)[]];

const RELATIVE_ERROR = 1e-9;
const ABSOLUTE_ERROR = 1e-6;

/** Which of several tied rows pass a LIMIT is chance, so results are compared whole. */
export function withoutLimits(clauses: readonly Clause[]): Clause[] {
  return clauses.filter(({ keyword }) => keyword !== 'LIMIT' && keyword !== 'OFFSET');
}

/** The query as its author wrote it, with one more condition. It owes nothing to the canonical form. */
export function referenceSql({ written }: Split, condition: string): string {
  const where = { keyword: 'WHERE', body: `(${bodyOf(written, 'WHERE') || 1}) AND ${condition}` };
  const others = withoutLimits(written).filter(({ keyword }) => keyword !== 'WHERE');
  const at = others.findLastIndex(({ keyword }) => keyword === 'FROM' || keyword === 'PREWHERE');
  return printClauses(others.toSpliced(at + 1, 0, where));
}

export function digestsOf(
  database: Database,
  { precisions }: Split,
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
    throw new Mismatch(`the states give ${merged.length} rows, and the full query ${full.length}`);
  }
  if (!full.every((row, at) => row.every((value, column) => isClose(value, merged[at]?.[column])))) {
    throw new Mismatch('the states give other values than the full query');
  }
}

function isClose(a: unknown, b: unknown): boolean {
  if (typeof a !== 'number' || typeof b !== 'number') return a === b;
  return Math.abs(a - b) <= Math.abs(a) * RELATIVE_ERROR + ABSOLUTE_ERROR;
}
