import type { Bound, Database, Params } from '../clickhouse/database.ts';
import { type ClickHouseType, parseType } from '../clickhouse/values/types.ts';
import { isDataError, partsOf } from '../loaders/read-batch.ts';
import type { FeedPlan, Row } from '../plans/plan.ts';
import { quoteIdentifier, quoteString } from '../sql/quote.ts';
import { splitSettings } from '../sql/statements.ts';
import type { Floor } from './position.ts';

/** How far before the grace period a survey looks. Rows older than that are simply read. */
const SURVEY_MARGIN_MS = 120_000;
/** The margin and the grace period take at most 2,200 buckets. The rest are for rows dated in the future. */
export const MAX_BUCKETS = 5000;
const SURVEY_BYTES = 100 * MAX_BUCKETS;

/** What the recent part of a feed holds, without its rows. */
export interface Survey {
  /** A time on ClickHouse's clock from before the survey saw the table. */
  readonly clockMs: number;
  /** Rows before this time were not surveyed. */
  readonly fromMs: number;
  /** In order of time. A bucket goes by its start. The digest changes with the set of rows. */
  readonly buckets: readonly (readonly [atMs: number, rows: number, digest: string])[];
}

/** Of the rows above a floor, those before a time and those in certain buckets. */
export interface Range {
  readonly floor: Floor;
  readonly beforeMs: number;
  readonly buckets: readonly number[];
}

/** Some of a feed's rows. */
interface Selection {
  /** Default: all, as they are. */
  readonly columns?: string;
  readonly where: string;
  readonly params: Params;
  readonly limit: number;
  /** The limit counts from the last row. */
  readonly isFromEnd?: boolean;
  readonly maxBytes?: number;
}

/** The statements that read one feed with its arguments bound. Each has the feed's SQL as a subquery. */
export class FeedQueries {
  /** Never less than the time column's own step, so that rounding does not make a row late. */
  readonly #bucketMs: number;
  readonly #query: string;
  readonly #settings: string;
  readonly #columns: readonly string[];
  readonly #keyTypes: readonly ClickHouseType[];
  readonly #time: string;
  readonly #bucket: string;

  constructor(
    private readonly plan: FeedPlan,
    private readonly params: Params,
  ) {
    const types = plan.keyColumns.map((key) => plan.columns.find(({ name }) => name === key)?.type ?? '');
    const stepMs = /DateTime64\([1-9]/.test(types[0] ?? '') ? 100 : 1000;
    this.#bucketMs = Math.max(Math.ceil(plan.definition.graceMs / 1000 / stepMs), 1) * stepMs;
    ({ query: this.#query, settings: this.#settings } = splitSettings(plan.sql));
    this.#columns = plan.keyColumns.map(quoteIdentifier);
    this.#keyTypes = types.map(parseType);
    this.#time = this.#columns[0] as string;
    this.#bucket = `intDiv(toUnixTimestamp64Milli(toDateTime64(${this.#time}, 3)), ${this.#bucketMs}) * ${this.#bucketMs}`;
  }

  /** The start of the bucket that a time is in. */
  readonly align = (atMs: number): number => Math.floor(atMs / this.#bucketMs) * this.#bucketMs;

  async survey(database: Database, floor: Floor): Promise<Survey> {
    const startMs = performance.now();
    const backMs = this.plan.definition.graceMs + SURVEY_MARGIN_MS;
    const hash = `cityHash64(${this.#columns.map((column) => `toString(${column})`).join(', ')})`;
    const sql = `
      WITH toUnixTimestamp64Milli(now64(3)) AS livehouse_clock,
        intDiv(greatest(livehouse_clock - ${backMs}, {livehouse_floor:Int64}), ${this.#bucketMs}) * ${this.#bucketMs} AS livehouse_from
      SELECT livehouse_clock, livehouse_from, groupArray([toString(livehouse_bucket), toString(livehouse_rows), livehouse_digest]), '' FROM (
        SELECT ${this.#bucket} AS livehouse_bucket, uniqExact(${hash}) AS livehouse_rows, toString(sum(${hash})) AS livehouse_digest
        FROM (${this.#query}) WHERE ${this.#time} >= ${timeAt('livehouse_from')}
        GROUP BY livehouse_bucket ORDER BY livehouse_bucket LIMIT ${MAX_BUCKETS}) ${this.#settings}`;
    const params = { ...this.params, livehouse_floor: String(Math.max(floor.atMs, 0)) };
    // Some servers quote 64-bit numbers and some do not.
    type Whole = number | string;
    const [row] = await database.rows<[Whole, Whole, [atMs: string, rows: string, digest: string][], '']>({
      sql,
      params,
      maxBytes: SURVEY_BYTES,
      blankRow: 'toInt64(0), toInt64(0), []',
    });
    const [clockMs, fromMs, buckets] = row as NonNullable<typeof row>;
    return {
      clockMs: Number(clockMs) - Math.ceil(performance.now() - startMs),
      fromMs: Number(fromMs),
      buckets: buckets.map(([atMs, rows, digest]) => [Number(atMs), Number(rows), digest]),
    };
  }

  /** The first rows of a range, in cursor order. */
  page(database: Database, range: Range, limit: number, maxBytes?: number): Promise<Row[]> {
    return this.#readEach(database, { ...this.#within(range), limit, maxBytes });
  }

  /** The first row of a range, as one that is too large to serve. */
  async oversized(database: Database, range: Range): Promise<Row[]> {
    const rows = await this.#read(database, { ...this.#within(range), limit: 1, columns: this.#keysOnly });
    return rows.map(({ keys }) => ({ item: undefined, keys, unfit: 'it is larger than a result may be' }));
  }

  /** The last rows of the whole feed, in cursor order. */
  newest(database: Database, count: number): Promise<Row[]> {
    return this.#readEach(database, { where: '1', params: {}, limit: count, isFromEnd: true });
  }

  #within({ floor, beforeMs, buckets }: Range): Pick<Selection, 'where' | 'params'> {
    return {
      where: `${this.#time} >= ${timeAt('{livehouse_floor:Int64}')}
        ${floor.after ? `AND ${this.#key} > {livehouse_after:${this.#typeOf(floor.after)}}` : ''}
        AND (${this.#time} < ${timeAt('{livehouse_before:Int64}')} OR ${this.#bucket} IN {livehouse_buckets:Array(Int64)})`,
      params: {
        ...(floor.after && { livehouse_after: `(${floor.after.join(',')})` }),
        livehouse_floor: String(floor.atMs),
        livehouse_before: String(beforeMs),
        livehouse_buckets: `[${buckets.join(',')}]`,
      },
    };
  }

  /** If a row's values make the query fail, this finds the row by halving, and gives it as unfit. */
  async #readEach(database: Database, selection: Selection): Promise<Row[]> {
    const orElse = (recover: () => Promise<Row[]>) => (error: unknown) =>
      isDataError(error) ? recover() : Promise.reject(error);
    const readSpan = (rows: readonly Row[]): Promise<Row[]> => {
      const [first, last] = [rows[0]?.keys ?? [], rows.at(-1)?.keys ?? []];
      const where = `${selection.where}
        AND ${this.#key} BETWEEN {livehouse_first:${this.#typeOf(first)}} AND {livehouse_last:${this.#typeOf(last)}}`;
      const params = { ...selection.params, livehouse_first: `(${first})`, livehouse_last: `(${last})` };
      return this.#read(database, { ...selection, where, params }).catch(orElse(() => readHalves(rows)));
    };
    const readHalves = async (rows: readonly Row[]): Promise<Row[]> => {
      if (rows.length === 1)
        return rows.map(({ keys }) => ({ item: undefined, keys, unfit: 'the SQL fails on its values' }));
      const found: Row[][] = [];
      for (const half of partsOf(rows, 2)) found.push(await readSpan(half));
      return found.flat();
    };
    const recover = async (): Promise<Row[]> => {
      const rows = await this.#read(database, { ...selection, columns: this.#keysOnly });
      return rows.length > 0 ? (await readSpan(rows)).slice(0, selection.limit) : [];
    };
    return this.#read(database, selection).catch(orElse(recover));
  }

  async #read(database: Database, selection: Selection): Promise<Row[]> {
    const { columns = '*', where, params, limit, isFromEnd, maxBytes } = selection;
    const order = this.#columns.map((column) => (isFromEnd ? `${column} DESC` : column)).join(', ');
    const sql = `SELECT ${columns} FROM (${this.#query}) WHERE ${where} ORDER BY ${order} LIMIT ${limit} ${this.#settings}`;
    const rows = await this.plan.read(database, { sql, params: { ...this.params, ...params }, maxBytes });
    return isFromEnd ? rows.reverse() : rows;
  }

  #typeOf(keys: readonly Bound[]): string {
    return `Tuple(${this.#keyTypes.map((type, at) => typeHolding(type, keys[at] ?? '')).join(', ')})`;
  }

  get #key(): string {
    return `tuple(${this.#columns.join(', ')})`;
  }

  /** The feed's columns, with a constant for each that is not in the cursor. ClickHouse then does not compute it. */
  get #keysOnly(): string {
    const { columns, keyColumns } = this.plan;
    const constant = (type: string): string => `defaultValueOfTypeName(${quoteString(type)}) AS `;
    return columns
      .map(({ name, type }) => (keyColumns.includes(name) ? '' : constant(type)) + quoteIdentifier(name))
      .join(', ');
  }
}

/** A column may have been widened since it was described. Its old type would refuse, wrap or cut the new values. */
function typeHolding(type: ClickHouseType, key: Bound): string {
  const decimals = /\.(\d+)/.exec(key)?.[1]?.length ?? 0;
  switch (type.kind) {
    case 'integer':
      return key.startsWith('-') ? 'Int256' : 'UInt256';
    case 'decimal':
      return `Decimal256(${decimals})`;
    case 'string':
    case 'enum':
      return 'String';
    case 'date':
      return 'Date32';
    case 'time':
      return decimals > type.precision ? `DateTime64(${decimals})` : type.text;
    default:
      return type.text;
  }
}

function timeAt(epochMs: string): string {
  return `fromUnixTimestamp64Milli(toInt64(${epochMs}))`;
}
