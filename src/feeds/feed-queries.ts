import type { Database, Params } from '../clickhouse/database.ts';
import type { FeedPlan, Row } from '../plans/plan.ts';
import { quoteIdentifier } from '../sql/quote.ts';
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

/** The statements that read one feed with its arguments bound. Each has the feed's SQL as a subquery. */
export class FeedQueries {
  /** Never less than the time column's own step, so that rounding does not make a row late. */
  readonly #bucketMs: number;
  readonly #query: string;
  readonly #settings: string;
  readonly #columns: readonly string[];
  readonly #keyType: string;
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
    this.#keyType = `Tuple(${types.join(', ')})`;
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
      SELECT livehouse_clock, livehouse_from, groupArray((livehouse_bucket, livehouse_rows, livehouse_digest)) FROM (
        SELECT ${this.#bucket} AS livehouse_bucket, uniqExact(${hash}) AS livehouse_rows, toString(sum(${hash})) AS livehouse_digest
        FROM (${this.#query}) WHERE ${this.#time} >= ${timeAt('livehouse_from')}
        GROUP BY livehouse_bucket ORDER BY livehouse_bucket LIMIT ${MAX_BUCKETS}) ${this.#settings}`;
    const params = { ...this.params, livehouse_floor: String(Math.max(floor.atMs, 0)) };
    // Some servers quote 64-bit numbers and some do not.
    type Whole = number | string;
    const [row] = await database.rows<[Whole, Whole, [Whole, Whole, string][]]>({
      sql,
      params,
      maxBytes: SURVEY_BYTES,
    });
    const [clockMs, fromMs, buckets] = row as NonNullable<typeof row>;
    return {
      clockMs: Number(clockMs) - Math.ceil(performance.now() - startMs),
      fromMs: Number(fromMs),
      buckets: buckets.map(([atMs, rows, digest]) => [Number(atMs), Number(rows), digest]),
    };
  }

  /** The first rows of a range, in cursor order. */
  page(database: Database, { floor, beforeMs, buckets }: Range, limit: number): Promise<Row[]> {
    const key = this.#columns.join(', ');
    const sql = `
      SELECT * FROM (${this.#query})
      WHERE ${this.#time} >= ${timeAt('{livehouse_floor:Int64}')}
        ${floor.after ? `AND tuple(${key}) > {livehouse_after:${this.#keyType}}` : ''}
        AND (${this.#time} < ${timeAt('{livehouse_before:Int64}')} OR ${this.#bucket} IN {livehouse_buckets:Array(Int64)})
      ORDER BY ${key} LIMIT ${limit} ${this.#settings}`;
    const params = {
      ...this.params,
      ...(floor.after && { livehouse_after: `(${floor.after.join(',')})` }),
      livehouse_floor: String(floor.atMs),
      livehouse_before: String(beforeMs),
      livehouse_buckets: `[${buckets.join(',')}]`,
    };
    return this.plan.read(database, { sql, params });
  }

  /** The last rows of the whole feed, in cursor order. */
  async newest(database: Database, count: number): Promise<Row[]> {
    const order = this.#columns.map((column) => `${column} DESC`).join(', ');
    const sql = `SELECT * FROM (${this.#query}) ORDER BY ${order} LIMIT ${count} ${this.#settings}`;
    return (await this.plan.read(database, { sql, params: this.params })).reverse();
  }
}

function timeAt(epochMs: string): string {
  return `fromUnixTimestamp64Milli(toInt64(${epochMs}))`;
}
