import type { Database } from '../../clickhouse/database.ts';
import { isFault } from '../../clickhouse/failures.ts';
import { quoteString } from '../../sql/quote.ts';
import { pinClock } from './clock.ts';

export interface Table {
  readonly database: string;
  readonly name: string;
}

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
  readonly table: Table;
  readonly server: string;
  /** Epoch seconds by the server's clock, to the microsecond. */
  readonly now: string;
  readonly engine: string;
  /** A hash of the table's UUID and definition, and the time zone. */
  readonly definition: string;
  readonly hasRowPolicy: boolean;
  /** A mutation or a patch part may change what a part gives, while the part itself stays as it is. */
  readonly isInFlux: boolean;
  readonly parts: readonly Part[];
  /** The values of the clock expressions that were asked for. */
  readonly values: readonly string[];
}

const SERVER = 'concat(hostName(), serverUUID())';
const DEFINITION = 'toString(cityHash64(uuid, create_table_query, timezone()))';
const MUTATIONS =
  'active_on_fly_data_mutations + active_on_fly_alter_mutations + active_on_fly_metadata_mutations';
const IS_PATCH = "startsWith(partition_id, 'patch-')";
const STAMP = 'cityHash64(name, hash_of_all_files)';
const MOVED = 'the listed parts have changed';

export function partsOf({ database, name }: Table): string {
  return `database = ${quoteString(database)} AND table = ${quoteString(name)} AND active`;
}

function fromTables({ database, name }: Table): string {
  return `FROM system.tables WHERE database = ${quoteString(database)} AND name = ${quoteString(name)}`;
}

type Answer = [
  server: string,
  now: string,
  table: [engine: string, definition: string, mutations: number],
  policies: number,
  parts: [id: string, name: string, stamp: string, rows: number, ageSeconds: number, isPatch: number][],
  values: string[],
];

export async function listParts(
  database: Database,
  table: Table,
  clocked: readonly string[],
): Promise<Listing> {
  const [answer] = await database.rows<Answer>({
    sql: `WITH now64(6) AS __now SELECT ${SERVER}, toString(toDecimal64(__now, 6)),
      (SELECT (any(engine), any(${DEFINITION}), toUInt32(sum(${MUTATIONS}))) ${fromTables(table)}),
      (SELECT toUInt32(count()) FROM system.row_policies
        WHERE database = ${quoteString(table.database)} AND table IN (${quoteString(table.name)}, '')),
      (SELECT groupArray((concat(partition_id, '_', min_block_number, '_', hash_of_all_files), name,
        toString(${STAMP}), toFloat64(rows), now() - modification_time, ${IS_PATCH}))
        FROM system.parts WHERE ${partsOf(table)} AND rows > 0),
      [${clocked.map((expression) => `toString(${pinClock(expression, '__now')})`)}]`,
  });
  const [server, now, [engine, definition, mutations], policies, parts, values] = answer as Answer;
  return {
    table,
    server,
    now,
    engine,
    definition,
    hasRowPolicy: policies > 0,
    isInFlux: mutations > 0 || parts.some(([, , , , , isPatch]) => isPatch),
    parts: parts.map(([id, name, stamp, rows, ageSeconds]) => ({ id, name, stamp, rows, ageSeconds })),
    values,
  };
}

/**
 * A condition that keeps only the rows of some listed parts, and fails the query unless it has them all:
 * ClickHouse itself says nothing of a part that is gone.
 *
 * A query takes hold of its table's parts before it evaluates subqueries. So a part that this server listed
 * before the query, and still lists in a subquery, is among them. Another replica could have fetched it in between.
 */
export function onlyParts({ table, server, definition }: Listing, parts: readonly Part[]): string {
  const isSame = `${SERVER} = ${quoteString(server)}
    AND (SELECT countIf(${DEFINITION} = ${quoteString(definition)} AND ${MUTATIONS} = 0) ${fromTables(table)}) = 1
    AND (SELECT countIf(has([${parts.map(({ stamp }) => stamp)}], ${STAMP})) = ${parts.length} AND NOT countIf(${IS_PATCH})
      FROM system.parts WHERE ${partsOf(table)})`;
  const names = parts.map(({ name }) => quoteString(name));
  return `_part IN (${names.join() || "''"}) AND NOT throwIf(NOT (${isSame}), '${MOVED}')`;
}

/** Whether a statement failed because of `onlyParts`. */
export function hasMoved(error: unknown): boolean {
  return isFault(error, 'statement') && error.detail.includes(`Exception: ${MOVED}`);
}
