import { withClockAt } from '../../analysis/clock.ts';
import { about, type TableName } from '../../analysis/defaults.ts';
import type { Database, Params } from '../../clickhouse/database.ts';
import { isFault } from '../../clickhouse/failures.ts';
import { quoteIdentifier, quoteString } from '../../sql/quote.ts';
import { refuseIf } from './ineligible.ts';

export interface Part {
  /** Follows the content: it outlasts a mutation that only renames the part, but not the reuse of a name. */
  readonly id: string;
  readonly name: string;
  /** A hash of name and content. */
  readonly stamp: string;
  readonly rows: number;
  readonly ageSeconds: number;
}

/** A table at one moment, on one server. */
export interface Listing {
  readonly table: TableName;
  /** The table's UUID and CREATE statement, and the time zone. */
  readonly definition: string;
  /** A hash of the definition and the server. */
  readonly stamp: string;
  /** A mutation or a patch part may change what a part gives, while the part itself stays as it is. */
  readonly hasPendingChange: boolean;
  readonly parts: readonly Part[];
}

/** Some tables, as one statement saw them. */
export interface Moment {
  /** By `database.table`. */
  readonly listings: ReadonlyMap<string, Listing>;
  /** Epoch seconds by the server's clock, to the microsecond. */
  readonly now: string;
  /** The values at that time of the expressions that were asked for. */
  readonly values: readonly string[];
}

/** On `system.tables`. */
export const DEFINITION_SQL = 'concat(uuid, timezone(), create_table_query)';

const MOST_PARTS = 2000;
/** Only these are read to see that a part can be. If all of them are deleted, the view runs in full. */
const FIRST_ROWS = 8192;
const MOVED = 'the listed parts have changed';

type Fact = [
  kind: 'table' | 'part' | 'pending' | 'policy' | 'clock',
  stamp: string,
  table: number,
  details: string[],
  blank: '',
];

/**
 * All that bears on a table's rows. One UNION costs ClickHouse half as much as a subquery for each.
 * With the table's `position`, it gives whole facts. Otherwise it gives only kinds and stamps.
 */
function factsSql(table: TableName, position?: number): string {
  const [database, name] = [table.database, table.name].map(quoteString);
  const details = (list: string): string => (position === undefined ? '' : `, ${position}, [${list}], ''`);
  return `SELECT if(name LIKE 'patch-%', 'pending', 'part') AS kind, toString(cityHash64(name, hash_of_all_files)) AS stamp
      ${details('name, hash_of_all_files, toString(rows), toString(now() - modification_time)')}
      FROM system.parts WHERE ${about(table)} AND active AND rows > 0
    UNION ALL SELECT 'table', toString(cityHash64(uuid, create_table_query, hostName(), serverUUID())) ${details(DEFINITION_SQL)}
      FROM system.tables WHERE database = ${database} AND name = ${name}
    UNION ALL SELECT 'pending', '' ${details('')} FROM system.mutations WHERE ${about(table)} AND NOT is_done
    UNION ALL SELECT 'policy', '' ${details('')} FROM system.row_policies WHERE database = ${database} AND table IN (${name}, '')`;
}

/** Rejects with `Ineligible` if some table's parts do not say all about its rows. */
export async function listTables(
  database: Database,
  tables: readonly TableName[],
  clocked: readonly string[] = [],
  params?: Params,
): Promise<Moment> {
  const values = clocked.map((expression) => `, toString(${withClockAt('__now', expression)})`).join('');
  const clock = `SELECT 'clock', '', 0, [toString(toDecimal64(now64(6) AS __now, 6)) ${values}], ''`;
  const facts = await database.rows<Fact>({
    params,
    blankRow: "'', '', 0, []",
    sql: [...tables.map(factsSql), clock].join(' UNION ALL '),
  });
  const [now = '', ...rest] = facts.find(([kind]) => kind === 'clock')?.[3] ?? [];
  const listings = tables.map((table, position) =>
    listingOf(
      table,
      facts.filter((fact) => fact[2] === position),
    ),
  );
  return {
    listings: new Map(listings.map((one) => [`${one.table.database}.${one.table.name}`, one])),
    now,
    values: rest,
  };
}

function listingOf(table: TableName, facts: readonly Fact[]): Listing {
  const all = (wanted: Fact[0]): Fact[] => facts.filter(([kind]) => kind === wanted);
  const [, stamp = '', , [definition = ''] = []] = all('table')[0] ?? [];
  const parts = all('part').map(([, stamp, , [name = '', content, rows, ageSeconds]]) => {
    const [partition, firstBlock] = name.split('_');
    const id = `${partition} ${firstBlock} ${content}`;
    return { id, name, stamp, rows: Number(rows), ageSeconds: Number(ageSeconds) };
  });
  refuseIf(all('policy').length > 0, `${table.name} has a row policy`);
  refuseIf(parts.length > MOST_PARTS, `${table.name} has more than ${MOST_PARTS} parts`);
  return { table, definition, stamp, hasPendingChange: all('pending').length > 0, parts };
}

/**
 * A condition that keeps only the rows of some listed parts, and fails the query unless it has them all:
 * ClickHouse itself says nothing of a part that is gone.
 *
 * A query takes hold of its table's parts before it evaluates subqueries. So a part that this server listed before
 * the query, and still lists in the subquery, is among them. Only the same server will do: another replica could
 * have fetched the part in between.
 */
export function onlyParts(listing: Listing, parts: readonly Part[], partColumn: string): string {
  const stamps = [listing, ...parts].map(({ stamp }) => quoteString(stamp));
  const names = parts.map(({ name }) => quoteString(name));
  return `${partColumn} IN (${names.join() || "''"}) AND NOT (
    SELECT throwIf(countIf(has([${stamps}], stamp)) != ${stamps.length} OR countIf(kind IN ('pending', 'policy')) > 0, '${MOVED}')
    FROM (${factsSql(listing.table)}))`;
}

/**
 * A condition that fails the query unless each of these parts shows it a row. A part can be listed before it can be
 * read, as while it waits for its quorum, and its states would then be kept empty.
 */
export function allReadable({ table }: Listing, parts: readonly Part[]): string {
  return `NOT (SELECT throwIf(uniqExact(_part) != ${parts.length}, '${MOVED}')
    FROM ${quoteIdentifier(table.database)}.${quoteIdentifier(table.name)}
    WHERE _part IN (${parts.map(({ name }) => quoteString(name))}) AND _part_offset < ${FIRST_ROWS})`;
}

/** Whether a statement failed because of `onlyParts` or `allReadable`. */
export function hasMoved(error: unknown): boolean {
  return isFault(error, 'statement') && error.detail.includes(`Exception: ${MOVED}`);
}
