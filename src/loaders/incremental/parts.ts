import { withClockAt } from '../../analysis/clock.ts';
import { about, type TableName } from '../../analysis/defaults.ts';
import type { Database, Params } from '../../clickhouse/database.ts';
import { isFault } from '../../clickhouse/failures.ts';
import { quoteIdentifier, quoteString } from '../../sql/quote.ts';
import { Ineligible } from './ineligible.ts';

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
  /** Epoch seconds by the server's clock, to the microsecond. */
  readonly now: string;
  /** The values at that time of the expressions that were asked for. */
  readonly values: readonly string[];
}

const MOST_PARTS = 2000;
/** Only these are read to see that a part can be. If all of them are deleted, the view runs in full. */
const FIRST_ROWS = 8192;
const MOVED = 'the listed parts have changed';

type Fact = [kind: 'table' | 'part' | 'pending' | 'policy', stamp: string, details: string[], blank: ''];

/** All that bears on a table's rows. One UNION costs ClickHouse half as much as a subquery for each. */
function factsSql(table: TableName, partDetails = '', tableDetails = ''): string {
  const [database, name] = [table.database, table.name].map(quoteString);
  const none = partDetails && ", [], ''";
  return `SELECT if(name LIKE 'patch-%', 'pending', 'part') AS kind,
      toString(cityHash64(name, hash_of_all_files)) AS stamp ${partDetails}
      FROM system.parts WHERE ${about(table)} AND active AND rows > 0
    UNION ALL SELECT 'table', toString(cityHash64(uuid, create_table_query, hostName(), serverUUID())) ${tableDetails}
      FROM system.tables WHERE database = ${database} AND name = ${name}
    UNION ALL SELECT 'pending', '' ${none} FROM system.mutations WHERE ${about(table)} AND NOT is_done
    UNION ALL SELECT 'policy', '' ${none} FROM system.row_policies WHERE database = ${database} AND table IN (${name}, '')`;
}

/** Rejects with `Ineligible` if the table is not one whose parts say all about its rows. */
export async function listParts(
  database: Database,
  table: TableName,
  clocked: readonly string[] = [],
  params?: Params,
): Promise<Listing> {
  const values = clocked.map((expression) => `, toString(${withClockAt('__now', expression)})`).join('');
  const facts = await database.rows<Fact>({
    params,
    blankRow: "'', '', []",
    sql: factsSql(
      table,
      ", [name, hash_of_all_files, toString(rows), toString(now() - modification_time)], ''",
      `, [engine, concat(uuid, timezone(), create_table_query), toString(toDecimal64(now64(6) AS __now, 6)) ${values}], ''`,
    ),
  });
  const all = (wanted: Fact[0]): Fact[] => facts.filter(([kind]) => kind === wanted);
  const [, stamp = '', [engine = 'unknown', definition = '', now = '', ...rest] = []] = all('table')[0] ?? [];
  const parts = all('part').map(([, stamp, [name = '', content, rows, ageSeconds]]) => {
    const [partition, firstBlock] = name.split('_');
    const id = `${partition} ${firstBlock} ${content}`;
    return { id, name, stamp, rows: Number(rows), ageSeconds: Number(ageSeconds) };
  });
  if (!/^(Replicated)?MergeTree$/.test(engine)) throw new Ineligible(`its table's engine is ${engine}`);
  if (/\bUNIQUE KEY\b/.test(definition)) throw new Ineligible('its table has a unique key');
  if (all('policy').length > 0) throw new Ineligible('its table has a row policy');
  if (parts.length > MOST_PARTS) throw new Ineligible(`its table has more than ${MOST_PARTS} parts`);
  return { table, definition, stamp, hasPendingChange: all('pending').length > 0, parts, now, values: rest };
}

/**
 * A condition that keeps only the rows of some listed parts, and fails the query unless it has them all:
 * ClickHouse itself says nothing of a part that is gone.
 *
 * A query takes hold of its table's parts before it evaluates subqueries. So a part that this server listed before
 * the query, and still lists in the subquery, is among them. Only the same server will do: another replica could
 * have fetched the part in between.
 */
export function onlyParts(listing: Listing, parts: readonly Part[]): string {
  const stamps = [listing, ...parts].map(({ stamp }) => quoteString(stamp));
  const names = parts.map(({ name }) => quoteString(name));
  return `_part IN (${names.join() || "''"}) AND NOT (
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
