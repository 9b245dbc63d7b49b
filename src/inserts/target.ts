import { Lineage } from '../analysis/lineage.ts';
import type { Table } from '../analysis/system-tables.ts';
import { readTableName } from '../analysis/table-names.ts';
import { nearMiss } from '../catalog/problems.ts';
import type { Bound, Database, Params } from '../clickhouse/database.ts';
import { Mismatch } from '../clickhouse/values/mismatch.ts';
import { quoteIdentifier, quoteString } from '../sql/quote.ts';
import { findDisabled, findDuplicates, unseen } from './deduplication.ts';

export interface Column {
  readonly name: string;
  readonly type: string;
  /** MATERIALIZED, ALIAS, EPHEMERAL, DEFAULT or empty. */
  readonly defaultKind: string;
  /** What is sent for a value that was left out. */
  readonly omitted: Bound;
}

export const DEFAULT = 'DEFAULT';

/** A table that can be written to, and what becomes of the rows. */
export interface Target {
  readonly table: Table;
  /** Quoted, for SQL. */
  readonly sql: string;
  readonly columns: readonly Column[];
  /** The `database.table` of the table and of those that it forwards to. */
  readonly names: readonly string[];
  /** Rows go to this table alone, so an insert that it refuses has stored nothing anywhere. */
  readonly isAlone: boolean;
  /** Why a repeated insert could be stored twice, here or further on. Undefined if it could not. */
  readonly duplicates: Mismatch | undefined;
}

const UNWRITABLE_ENGINES = ['View', 'Merge', 'Dictionary'];

/** Throws a `Mismatch` if the table is missing or cannot keep what is written to it. */
export async function inspectTarget(database: Database, name: string): Promise<Target> {
  const lineage = await Lineage.read(database);
  const table = lineage.find(readTableName(name) ?? '');
  if (!table) {
    const known = [...lineage.tables.values()].map((other) => (name.includes('.') ? other.id : other.name));
    throw new Mismatch(`There is no table "${name}" that this user can see.`, nearMiss(name, known));
  }

  // A set's iterator also visits what is added on the way.
  const forwarded = new Set([table.id]);
  for (const id of forwarded) {
    const next = lineage.find(id);
    if (next) checkWritable(next, lineage.targetOf(next));
    forwarded.add((next && lineage.targetOf(next)) ?? id);
  }

  const reached = new Set(forwarded);
  let duplicates = await findDisabled(database);
  for (const id of reached) {
    const next = lineage.find(id);
    if (!next) {
      duplicates ??= unseen(id);
      continue;
    }
    const [[definition, views] = ['', []]] = await database.rows<[string, string[]]>({
      sql: `SELECT engine_full, arrayMap((d, t) -> concat(d, '.', t), dependencies_database, dependencies_table)
        FROM system.tables WHERE database = {database:String} AND name = {table:String}`,
      params: paramsOf(next),
    });
    for (const onward of [...views, lineage.targetOf(next) ?? id]) reached.add(onward);
    duplicates ??= await findDuplicates(database, next, definition);
  }

  return {
    sql: `${quoteIdentifier(table.database)}.${quoteIdentifier(table.name)}`,
    table,
    columns: await readColumns(database, table),
    names: [...forwarded],
    isAlone: reached.size === 1,
    duplicates,
  };
}

export async function readColumns(database: Database, table: Table): Promise<Column[]> {
  const rows = await database.rows<[string, string, string]>({
    sql: `SELECT name, type, default_kind FROM system.columns
      WHERE database = {database:String} AND table = {table:String}`,
    params: paramsOf(table),
  });
  const columns: Column[] = [];
  for (const [name, type, defaultKind] of rows) {
    // For an enum, the DEFAULT keyword stores 0 even if that is no member. Then the table cannot be read.
    const needsLiteral = defaultKind === '' && /^(?!Aggregate).*\bEnum\d/.test(type);
    const omitted = needsLiteral ? await defaultOf(database, type) : DEFAULT;
    columns.push({ name, type, defaultKind, omitted });
  }
  return columns;
}

/** Within an array, ClickHouse prints any value as a literal. */
async function defaultOf(database: Database, type: string): Promise<Bound> {
  const rows = await database.rows({
    sql: `SELECT toString([defaultValueOfTypeName(${quoteString(type)})])`,
  });
  return String(rows).slice(1, -1);
}

function paramsOf({ database, name }: Table): Params {
  return { database: quoteString(database), table: quoteString(name) };
}

function checkWritable({ id, engine }: Table, destination: string | undefined): void {
  if (UNWRITABLE_ENGINES.includes(engine)) {
    throw new Mismatch(`${id} is a ${engine}, which takes no inserts.`, 'Name the table that it reads.');
  }
  if (engine === 'Buffer') {
    throw new Mismatch(
      `${id} is a Buffer, which would lose acknowledged rows in a crash.`,
      `Write to ${destination ?? 'a MergeTree table'} instead: the gateway gathers small inserts itself.`,
    );
  }
}
