import type { Database } from '../clickhouse/database.ts';
import { isFault, Refusal } from '../clickhouse/failures.ts';
import { DEFAULT } from '../plans/inserts/cells.ts';
import { type Column, forwardsOf } from '../plans/inserts/routes.ts';
import { quoteIdentifier } from '../sql/quote.ts';
import { type Batch, LITERALS_ONLY } from './batch.ts';

/** So many of a table's rows show whether its rows tend to differ. */
const SAMPLE_ROWS = 100_000;

/** Rows of a batch that look alike, and how many like them the table holds. */
export interface Copies {
  readonly indexes: readonly number[];
  readonly stored: number;
}

/**
 * Looks for a batch's rows in its table, by the columns that all of them fill. Undefined where that has no clear
 * answer: the engine merges rows, there is nothing to compare, or the table cannot be read in time or at all.
 */
export async function countCopies(database: Database, batch: Batch): Promise<Copies[] | undefined> {
  const [{ target }, rows, compared] = [batch.plan, batch.rows, comparedIn(batch)];
  if (forwardsOf(target.route).at(-1)?.table.engine !== 'MergeTree' || compared.length === 0)
    return undefined;

  const stored = compared.map(({ name }) => quoteIdentifier(name)).join(', ');
  const sent = compared.map(({ at }) => `c${at}`).join(', ');
  try {
    const groups = await database.rows<[indexes: number[], stored: number]>({
      sql: `SELECT groupArrayIf(index, index >= 0), toUInt32(countIf(index < 0)) FROM (
          SELECT index, ${sent} FROM livehouse_sent UNION ALL
          SELECT -1, ${stored} FROM ${target.sql} WHERE (${stored}) GLOBAL IN (SELECT ${sent} FROM livehouse_sent))
        GROUP BY ${sent}`,
      settings: { ...LITERALS_ONLY, input_format_values_interpret_expressions: 0, transform_null_in: 1 },
      externalTables: [
        {
          name: 'livehouse_sent',
          structure: ['index Int32', ...compared.map(({ type, at }) => `c${at} ${type}`)].join(', '),
          data: rows.map((row, index) => `(${index},${compared.map(({ at }) => row[at])})`).join(','),
        },
      ],
    });
    return groups.map(([indexes, count]) => ({ indexes, stored: count }));
  } catch (error) {
    if (error instanceof Refusal || !isFault(error, 'statement', 'view')) throw error;
    return undefined;
  }
}

/** Whether the columns that a batch is searched by fail to tell the rows of different inserts apart. */
export async function hasLookAlikes(database: Database, batch: Batch, ownRepeats: number): Promise<boolean> {
  const columns = comparedIn(batch).map(({ name }) => quoteIdentifier(name));
  const [[repeats] = []] = await database.rows({
    sql: `SELECT count() - uniqExact(tuple(*)) FROM (SELECT ${columns} FROM ${batch.plan.target.sql} LIMIT ${SAMPLE_ROWS})`,
  });
  return Number(repeats) > ownRepeats;
}

function comparedIn({ plan, rows }: Batch): (Column & { at: number })[] {
  return plan.cells
    .map(({ column }, at) => ({ ...column, at }))
    .filter(({ type, defaultKind }) => defaultKind !== 'EPHEMERAL' && !/\bJSON\b/.test(type))
    .filter(({ at }) => rows.every((row) => row[at] !== DEFAULT));
}
