import type { Database } from '../clickhouse/database.ts';
import { isFault } from '../clickhouse/failures.ts';
import { quoteString } from '../sql/quote.ts';
import { nameOf, splitAt, type Token, tokenize } from '../sql/tokens.ts';

/** Listing a database of any other engine would call out to MySQL, a data lake or the like. */
export const IN_LOCAL_DATABASE = `database IN (SELECT name FROM system.databases
  WHERE engine IN ('Atomic', 'Ordinary', 'Replicated', 'Shared', 'Overlay', 'Memory')
    AND lower(name) NOT IN ('system', 'information_schema'))`;

/** Rows written to a table of these engines end up in another. */
export const FORWARDING_ENGINES = "'MaterializedView', 'Distributed', 'Buffer', 'Alias'";
/** The watcher tells a change in these by their row and byte counts. */
export const COUNTED_ENGINES = ['Log', 'TinyLog', 'StripeLog', 'Memory', 'Join', 'Set', 'Buffer'];

export interface TableDefinition {
  /** `database.table` */
  readonly id: string;
  readonly database: string;
  readonly name: string;
  readonly engine: string;
  /** The rest is filled in only for engines that lean on other tables. */
  readonly engineArguments: readonly Token[][];
  readonly create: string;
  readonly select: string;
  /** The `database.table` of each table that a dictionary loads from. */
  readonly loadsFrom: readonly string[];
  /** The `database.table` where a materialized view keeps its rows. */
  readonly storage: string | undefined;
}

type Details = [
  id: string,
  uuid: string,
  engine: string,
  create: string,
  select: string,
  loadsFrom: string[],
];

/** The tables that this user can see, by `database.table`. `system.tables` needs no grant. */
export async function readTables(database: Database): Promise<Map<string, TableDefinition>> {
  const all = await database.rows<[string, string, string]>({
    sql: `SELECT database, name, engine FROM system.tables WHERE ${IN_LOCAL_DATABASE}`,
  });
  // COLUMNS() matches nothing on servers that do not have the target columns yet.
  const detailed = await database.rows<[...Details, ...target: string[]]>({
    sql: `SELECT concat(database, '.', name), toString(uuid), engine_full, create_table_query, as_select,
        arrayMap((d, t) -> concat(d, '.', t), loading_dependencies_database, loading_dependencies_table),
        COLUMNS('^target_(database|table)$')
      FROM system.tables
      WHERE ${IN_LOCAL_DATABASE} AND engine IN (${FORWARDING_ENGINES}, 'View', 'Merge', 'Dictionary')`,
  });
  const details = new Map(detailed.map((row) => [row[0], row]));
  return new Map(
    all.map(([database, name, engine]) => {
      const id = `${database}.${name}`;
      const [, uuid, engineFull = '', create = '', select = '', loadsFrom = [], ...target] =
        details.get(id) ?? [];
      const engineArguments = splitAt(
        tokenize(engineFull).filter(({ depth }) => depth > 0),
        ',',
      );
      const storage =
        engine === 'MaterializedView'
          ? target.join('.') || targetOf(create) || `${database}..inner_id.${uuid}`
          : undefined;
      return [id, { id, database, name, engine, engineArguments, create, select, loadsFrom, storage }];
    }),
  );
}

function targetOf(create: string): string | undefined {
  const tokens = tokenize(create);
  const index = tokens.findIndex(({ text }) => text === 'TO' || text === 'AS');
  return tokens[index]?.text === 'TO' ? qualifiedNames(tokens.slice(index))[0] : undefined;
}

/** Every `a.b`. ClickHouse stores definitions with each table's database spelled out. */
export function qualifiedNames(tokens: readonly Token[]): string[] {
  return tokens.flatMap(({ text }, index) =>
    text === '.' ? `${nameOf(tokens[index - 1])}.${nameOf(tokens[index + 1])}` : [],
  );
}

export async function readTimeZones(database: Database): Promise<ReadonlySet<string>> {
  return new Set((await database.rows<[string]>({ sql: 'SELECT time_zone FROM system.time_zones' })).flat());
}

/** The system tables that need a grant. */
export type GuardedTable = 'parts' | 'parts_columns' | 'dictionaries' | 'clusters' | 'row_policies';

export async function mayRead(database: Database, table: GuardedTable): Promise<boolean> {
  try {
    await database.rows({ sql: `SELECT 1 FROM system.${table} WHERE 0` });
    return true;
  } catch (error) {
    if (isFault(error, 'statement')) return false;
    throw error;
  }
}

/**
 * A condition on a system table for some `database.table`s, whose name is in `column`. It may pick others too.
 * ClickHouse skips other tables only if each column has a filter of its own. Either name may hold a dot.
 */
export function among(tables: readonly string[], column: string): string {
  const halves = tables.flatMap((id) =>
    [...id.matchAll(/\./g)].map(({ index }) => ({ database: id.slice(0, index), name: id.slice(index + 1) })),
  );
  const databases = sqlList(halves.map(({ database }) => database));
  return `database IN (${databases}) AND ${column} IN (${sqlList(halves.map(({ name }) => name))})`;
}

export function sqlList(names: readonly string[]): string {
  return [...new Set(names)].map(quoteString).join(', ') || "''";
}
