import type { Database } from '../clickhouse/database.ts';
import { isFault, Refusal } from '../clickhouse/failures.ts';
import { DEFAULT } from '../plans/inserts/cells.ts';
import { forwardsOf } from '../plans/inserts/routes.ts';
import { quoteIdentifier } from '../sql/quote.ts';
import { type Batch, LITERALS_ONLY } from './batch.ts';

/** Rows of a batch that look alike, and how many like them the table holds. */
export interface Copies {
  readonly indexes: readonly number[];
  readonly stored: number;
}

/**
 * Looks for a batch's rows in its table, by the columns that all of them fill. Undefined where that has no clear
 * answer: the engine merges rows, there is nothing to compare, or the table cannot be read in time or at all.
 */
export async function countCopies(database: Database, { plan, rows }: Batch): Promise<Copies[] | undefined> {
  const { target, cells } = plan;
  const compared = cells
    .map(({ column }, at) => ({ ...column, at }))
    .filter(({ type, defaultKind }) => defaultKind !== 'EPHEMERAL' && !/\bJSON\b/.test(type))
    .filter(({ at }) => rows.every((row) => row[at] !== DEFAULT));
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
