import type { Database } from '../clickhouse/database.ts';
import { quoteIdentifier } from '../sql/quote.ts';
import { type Batch, LITERALS_ONLY, valuesOf } from './batch.ts';
import type { BoundRow } from './plan-insert.ts';
import { DEFAULT } from './target.ts';

/**
 * The rows of a batch that its table lacks. It looks only where that has a clear answer and writing them
 * again is harmless: in a plain MergeTree that feeds no view.
 */
export async function findMissingRows(database: Database, { plan, rows }: Batch): Promise<BoundRow[]> {
  const { target, columns } = plan;
  const isCompared = columns.map(
    ({ type, defaultKind }, at) =>
      defaultKind !== 'EPHEMERAL' && !/\bJSON\b/.test(type) && rows.every((row) => row[at] !== DEFAULT),
  );
  const compared = columns.filter((_, at) => isCompared[at]);
  if (target.table.engine !== 'MergeTree' || !target.isAlone || compared.length === 0) return [];

  const stored = compared.map(({ name }) => quoteIdentifier(name)).join(', ');
  const sent = compared.map((_, at) => `c${at}`).join(', ');
  const missing = await database.rows<[index: number]>({
    sql: `SELECT index FROM livehouse_sent WHERE (${sent}) NOT IN (
      SELECT ${stored} FROM ${target.sql} WHERE (${stored}) IN (SELECT ${sent} FROM livehouse_sent)) ORDER BY index`,
    settings: { ...LITERALS_ONLY, transform_null_in: 1 },
    externalTables: [
      {
        name: 'livehouse_sent',
        structure: ['index UInt32', ...compared.map(({ type }, at) => `c${at} ${type}`)].join(', '),
        data: valuesOf(rows.map((row, index) => [String(index), ...row.filter((_, at) => isCompared[at])])),
      },
    ],
  });
  return missing.map(([index]) => rows[index] as BoundRow);
}
