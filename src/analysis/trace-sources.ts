import { Lineage } from '../analysis/lineage.ts';
import type { Sources } from '../analysis/sources.ts';
import { readTableName } from '../analysis/table-names.ts';
import { nearMiss } from '../catalog/problems.ts';
import type { Database, Statement } from '../clickhouse/database.ts';
import { OperatorError } from '../errors.ts';
import { quoteIdentifier } from '../sql/quote.ts';

/**
 * Finds all that the statements read. What cannot be traced or watched is reported as polled.
 * Rejects with an `OperatorError` if one of `extraTables` does not exist.
 */
export async function traceSources(
  database: Database,
  statements: readonly Statement[],
  extraTables: readonly string[] = [],
): Promise<Sources> {
  const lineage = await Lineage.read(database);
  const extras = extraTables.map((text): Statement => {
    const table = lineage.find(readTableName(text) ?? '');
    if (table)
      return { sql: `SELECT 1 FROM ${quoteIdentifier(table.database)}.${quoteIdentifier(table.name)}` };
    const names = [...lineage.tables.values()].map(({ id, name }) => (text.includes('.') ? id : name));
    throw new OperatorError(
      `There is no table "${text}" that this user can see. ${nearMiss(text, names) ?? ''}`.trim(),
    );
  });
  return lineage.trace([...statements, ...extras]);
}

export function mergeSources(...all: readonly Sources[]): Sources {
  return {
    statements: [...new Set(all.flatMap(({ statements }) => statements))],
    tables: [...new Set(all.flatMap(({ tables }) => tables))].sort(),
    polled: [
      ...new Map(all.flatMap(({ polled }) => polled.map((entry) => [entry.source, entry] as const))).values(),
    ],
    readsClock: all.some(({ readsClock }) => readsClock),
  };
}
