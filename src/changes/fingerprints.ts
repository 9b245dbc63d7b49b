import {
  COUNTED_ENGINES,
  FORWARDING_ENGINES,
  IN_LOCAL_DATABASE,
  mayRead,
} from '../analysis/system-tables.ts';
import type { Database } from '../clickhouse/database.ts';
import { quoteString } from '../sql/quote.ts';

/** What one poll saw. Equal fingerprints mean that nothing has changed. Plain JSON. */
export interface Snapshot {
  /** Covers which tables exist on the server. */
  readonly layout: string;
  /** Every table that was asked about. One that does not exist has empty fingerprints. */
  readonly tables: readonly (readonly [table: string, definition: string, contents: string])[];
}

/** The system tables that need a grant, and whether the user has it. */
export interface Grants {
  readonly parts: boolean;
  readonly dictionaries: boolean;
}

export async function readGrants(database: Database): Promise<Grants> {
  return { parts: await mayRead(database, 'parts'), dictionaries: await mayRead(database, 'dictionaries') };
}

/** Fingerprints all the tables in one request, which reads nothing but what ClickHouse keeps in memory. */
export async function takeSnapshot(
  database: Database,
  tables: readonly string[],
  grants: Grants,
): Promise<Snapshot> {
  const id = "concat(database, '.', name)";
  // Each branch gives a table, a hash of its definition and a hash of its contents. The layout has no name.
  const branches = [
    `SELECT '' AS id, toUInt64(0) AS definition, cityHash64(database, name) AS contents
      FROM system.tables WHERE ${IN_LOCAL_DATABASE} AND NOT startsWith(name, '.tmp')`,
    `SELECT '', 0, cityHash64(name, toString(uuid))
      FROM system.tables WHERE ${IN_LOCAL_DATABASE} AND engine IN (${FORWARDING_ENGINES})`,
    // Some databases show no UUIDs. A part's path then still has one.
    `SELECT ${id}, cityHash64(create_table_query),
        cityHash64(if(empty(uuid), toString(metadata_modification_time), toString(uuid)))
      FROM system.tables WHERE ${among(tables, 'name')} AND ${IN_LOCAL_DATABASE}`,
    `SELECT ${id}, 0, cityHash64(ifNull(total_rows, 0), ifNull(total_bytes, 0))
      FROM system.tables
      WHERE ${among(tables, 'name')} AND ${IN_LOCAL_DATABASE} AND engine IN (${list(COUNTED_ENGINES)})`,
    grants.parts &&
      `SELECT concat(database, '.', table), 0, cityHash64(path, bytes_on_disk)
        FROM system.parts WHERE ${among(tables, 'table')} AND active`,
    // The time is in whole seconds, and another load may follow within one. So its passing is a change too.
    grants.dictionaries &&
      `SELECT ${id}, 0, cityHash64(last_successful_update_time, last_successful_update_time < now())
        FROM system.dictionaries WHERE ${among(tables, 'name')}`,
  ];
  const rows = await database.rows<[string, string, string]>({
    sql: `SELECT id, hex(sum(definition)), hex(sum(contents))
      FROM (${branches.filter(Boolean).join(' UNION ALL ')}) GROUP BY id`,
  });
  const found = new Map(rows.map((row) => [row[0], row]));
  return {
    layout: found.get('')?.[2] ?? '',
    tables: tables.map((table) => found.get(table) ?? [table, '', '']),
  };
}

/** ClickHouse skips other tables only if each column has a filter of its own. Either name may hold a dot. */
function among(tables: readonly string[], column: string): string {
  const halves = tables.flatMap((id) =>
    [...id.matchAll(/\./g)].map(({ index }) => ({ database: id.slice(0, index), name: id.slice(index + 1) })),
  );
  const databases = list(halves.map(({ database }) => database));
  return `database IN (${databases}) AND ${column} IN (${list(halves.map(({ name }) => name))})`;
}

function list(names: readonly string[]): string {
  return [...new Set(names)].map(quoteString).join(', ') || "''";
}
