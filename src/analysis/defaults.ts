import type { Database } from '../clickhouse/database.ts';
import { quoteString } from '../sql/quote.ts';
import { nameOf, tokenize } from '../sql/tokens.ts';

/** A column, with the expression of its DEFAULT, MATERIALIZED or ALIAS if it has one. */
export interface ColumnDefault {
  readonly name: string;
  readonly type: string;
  readonly isAlias: boolean;
  readonly expression: string;
}

export interface TableName {
  readonly database: string;
  readonly name: string;
}

/** Picks a table's rows in a system table. */
export function about({ database, name }: TableName): string {
  return `database = ${quoteString(database)} AND table = ${quoteString(name)}`;
}

/** The columns that meet a condition on `system.columns`, by `database.table`. */
export async function readColumns(
  database: Database,
  condition: string,
): Promise<Map<string, ColumnDefault[]>> {
  const rows = await database.rows<[table: string, columns: [string, string, string, string][]]>({
    sql: `SELECT concat(database, '.', table) AS id, groupArray([name, type, toString(default_kind), default_expression])
      FROM system.columns WHERE ${condition} GROUP BY id`,
  });
  return new Map(
    rows.map(([table, columns]) => [
      table,
      columns.map(([name, type, kind, expression]) => ({
        name,
        type,
        isAlias: kind === 'ALIAS',
        expression,
      })),
    ]),
  );
}

/** The columns of these names or with these subcolumns, and those that their defaults are worked out from. */
export function columnsReached(columns: readonly ColumnDefault[], names: readonly string[]): ColumnDefault[] {
  const named = (name: string | undefined): ColumnDefault[] =>
    columns.filter((column) => name === column.name || name?.startsWith(`${column.name}.`));
  const reached = new Set(names.flatMap(named));
  // A set's iterator also visits what is added on the way.
  for (const { expression } of reached) {
    for (const column of tokenize(expression).map(nameOf).flatMap(named)) reached.add(column);
  }
  return [...reached];
}

/** A column that was added later is missing from older parts, where its default is evaluated on each read. */
export async function isInEveryPart(database: Database, table: TableName, column: string): Promise<boolean> {
  const lacking = await database.rows({
    sql: `SELECT name FROM system.parts_columns WHERE ${about(table)} AND active AND rows > 0
      GROUP BY name HAVING NOT countIf(column = ${quoteString(column)}) LIMIT 1`,
  });
  return lacking.length === 0;
}
