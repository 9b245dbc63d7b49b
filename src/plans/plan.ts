import type { Sources } from '../analysis/sources.ts';
import type {
  FeedDefinition,
  LookupDefinition,
  SqlDefinition,
  ViewDefinition,
} from '../catalog/definitions.ts';
import type { Bound, Database, Params, Statement } from '../clickhouse/database.ts';

export type Args = Readonly<Record<string, unknown>>;

export interface Row {
  /** The row as GraphQL serves it: an object by field name, or a lone value. Plain JSON throughout. */
  readonly item: unknown;
  /** The values of the plan's key columns. */
  readonly keys: readonly Bound[];
  /** Why the row cannot be served exactly, in words that name no data. Then it has no `item`. */
  readonly unfit?: string;
}

/** How large a result may be. */
export interface ReadLimits {
  readonly maxBytes?: number;
  readonly maxRows?: number;
}

/** A field's SQL once ClickHouse has accepted it: how arguments go in, and how rows come out. */
export interface QueryPlan<Definition extends SqlDefinition = SqlDefinition> {
  readonly definition: Definition;
  /** The SQL without trailing semicolon or FORMAT, safe to put between brackets. */
  readonly sql: string;
  /** Plausible values for every parameter, for DESCRIBE and EXPLAIN. */
  readonly sampleParams: Params;
  /** The result's columns, with their ClickHouse types. */
  readonly columns: readonly { readonly name: string; readonly type: string }[];
  /** The columns behind `Row.keys`: the `batchBy` column, a lookup's `to`, or a feed's cursor. */
  readonly keyColumns: readonly string[];
  readonly sources: Sources;
  /** Changes whenever anything that shapes the results does: SQL, directive arguments, types, lookups. */
  readonly fingerprint: string;
  /**
   * Checks the arguments, with claims filled in, and gives the parameters in a fixed order.
   * A `batchBy` argument is bound as one element of its array; a lookup's `to` is left out.
   * Throws `BAD_USER_INPUT`, or `FORBIDDEN` for a claim.
   */
  bind(args: Args): Params;
  /** Runs `sql`, or any statement with the same columns, and reads its rows exactly and in order. */
  read(database: Database, statement: Statement & ReadLimits): Promise<Row[]>;
  /** The field's value: all the items, or the only one. Throws if a single value has several rows. */
  shape(rows: readonly Row[]): unknown;
}

export type FeedPlan = QueryPlan<FeedDefinition>;

export interface LookupPlan extends QueryPlan<LookupDefinition> {
  /** A parent's `from` value as an element of the `to` array, or undefined if no row can match it. */
  bindKey(value: unknown): Bound | undefined;
}

export interface ViewPlan extends QueryPlan<ViewDefinition> {
  /** Covers this query's sources, `tables`, and the sources of every lookup that its type can reach. */
  readonly followed: Sources;
  /** The same rows in another order are a new result, because the SQL sorts by something that they do not show. */
  readonly orderMatters: boolean;
}
