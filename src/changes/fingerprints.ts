import {
  among,
  COUNTED_ENGINES,
  FORWARDING_ENGINES,
  IN_LOCAL_DATABASE,
  mayRead,
  sqlList,
} from '../analysis/system-tables.ts';
import type { Database } from '../clickhouse/database.ts';
import { PART_SQL } from './parts.ts';
import type { Summary } from './summaries.ts';

/** Tells one replica from another. */
export const SERVER_SQL = 'hex(cityHash64(hostName(), serverUUID(), displayName()))';

/** What one server showed of some tables. Equal fingerprints mean that nothing has changed. Plain JSON. */
export interface Snapshot {
  readonly server: string;
  /** By the server's clock. */
  readonly atSeconds: number;
  /** Covers which tables and row policies exist on the server. Undefined if only parts were asked for. */
  readonly layout: string | undefined;
  /** Every table that was asked about. One that does not exist has empty fingerprints. */
  readonly listings: readonly Listing[];
  /** Of the parts that the sender found new. */
  readonly summaries: readonly Summary[];
}

export interface Listing {
  readonly table: string;
  /** Like `contents`, it is empty if only parts were asked for. */
  readonly definition: string;
  /** Covers all that is not in parts. */
  readonly contents: string;
  /** Covers the parts. */
  readonly hash: string;
  /** The table's UUID, as its parts' paths show it. Some databases show it nowhere else. */
  readonly uuid: string;
  /** One part on each line. Null if they were not asked for, or the sender knew them by their hash. */
  readonly parts: string | null;
}

/** The system tables that need a grant, and whether the user has it. */
export interface Grants {
  readonly parts: boolean;
  readonly dictionaries: boolean;
  readonly policies: boolean;
}

export interface SnapshotRequest {
  readonly tables: readonly string[];
  readonly grants: Grants;
  readonly isPartsOnly: boolean;
  /** The tables whose parts are wanted, each with the hash for which they are known already. */
  readonly listed: ReadonlyMap<string, string | undefined>;
}

export async function readGrants(database: Database): Promise<Grants> {
  return {
    parts: await mayRead(database, 'parts'),
    dictionaries: await mayRead(database, 'dictionaries'),
    policies: await mayRead(database, 'row_policies'),
  };
}

/** Fingerprints the tables in one request, which reads nothing but what ClickHouse keeps in memory. */
export async function takeSnapshot(database: Database, request: SnapshotRequest): Promise<Snapshot> {
  const { tables, grants, isPartsOnly, listed } = request;
  const known = [...listed].flatMap(([table, hash]) => (hash === undefined ? [] : `${table} ${hash}`));
  const selects = [
    `SELECT '' AS id, ${SERVER_SQL}, toString(toUnixTimestamp64Micro(now64(6))), NULL, 'server'`,
    grants.parts &&
      `SELECT concat(database, '.', table) AS id, hex(sum(cityHash64(path, bytes_on_disk))) AS hash,
          max(extract(path, '/([0-9a-f-]{36})/')),
          if(id IN (${sqlList([...listed.keys()])}) AND concat(id, ' ', hash) NOT IN (${sqlList(known)}),
            arrayStringConcat(groupArray(${PART_SQL}), '\\n'), NULL), 'parts'
        FROM system.parts WHERE ${activeAmong(tables)} GROUP BY id`,
    !isPartsOnly &&
      `SELECT id, hex(sum(definition)), hex(sum(contents)), NULL, 'table'
        FROM (${fingerprintsSql(tables, grants)}) GROUP BY id`,
  ];
  const rows = await database.rows<[id: string, string, string, string | null, kind: string]>({
    sql: selects.filter(Boolean).join(' UNION ALL '),
  });
  const found = new Map(
    rows.map(([id, first, second, parts, kind]) => [kind + id, { first, second, parts }]),
  );
  return {
    server: found.get('server')?.first ?? '',
    atSeconds: Number(found.get('server')?.second) / 1e6,
    layout: isPartsOnly ? undefined : (found.get('table')?.second ?? ''),
    listings: tables.map((table) => {
      const { first: definition = '', second: contents = '' } = found.get(`table${table}`) ?? {};
      const { first: hash = '', second: uuid = '', parts = '' } = found.get(`parts${table}`) ?? {};
      return { table, definition, contents, hash, uuid, parts };
    }),
    summaries: [],
  };
}

/** Each branch gives a table, a hash of its definition and a hash of its contents. The layout has no name. */
function fingerprintsSql(tables: readonly string[], grants: Grants): string {
  const id = "concat(database, '.', name)";
  const branches = [
    `SELECT '' AS id, toUInt64(0) AS definition, cityHash64(database, name) AS contents
      FROM system.tables WHERE ${IN_LOCAL_DATABASE} AND NOT startsWith(name, '.tmp')`,
    `SELECT '', 0, cityHash64(name, toString(uuid))
      FROM system.tables WHERE ${IN_LOCAL_DATABASE} AND engine IN (${FORWARDING_ENGINES})`,
    `SELECT ${id}, cityHash64(create_table_query),
        cityHash64(if(empty(uuid), toString(metadata_modification_time), toString(uuid)))
      FROM system.tables WHERE ${among(tables, 'name')} AND ${IN_LOCAL_DATABASE}`,
    `SELECT ${id}, 0, cityHash64(ifNull(total_rows, 0), ifNull(total_bytes, 0))
      FROM system.tables
      WHERE ${among(tables, 'name')} AND ${IN_LOCAL_DATABASE} AND engine IN (${sqlList(COUNTED_ENGINES)})`,
    grants.policies && "SELECT '', 0, cityHash64(name) FROM system.row_policies",
    // The time is in whole seconds, and another load may follow within one. So its passing is a change too.
    grants.dictionaries &&
      `SELECT ${id}, 0, cityHash64(last_successful_update_time, last_successful_update_time < now())
        FROM system.dictionaries WHERE ${among(tables, 'name')}`,
  ];
  return branches.filter(Boolean).join(' UNION ALL ');
}

/** Picks, in `system.parts`, the parts that hold these tables' rows. It may pick other tables' too. */
export function activeAmong(tables: readonly string[]): string {
  return `${among(tables, 'table')} AND active AND rows > 0`;
}
