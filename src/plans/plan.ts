import type { Sources } from '../analysis/sources.ts';
import type {
  BoardDefinition,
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
  /** With its `{name:SQL}` written out. */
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
   * Checks the arguments, after `applyClaims`, and gives the parameters in a fixed order.
   * A `batchBy` argument is bound as one element of its array; a lookup's `to` is left out.
   * Throws `BAD_USER_INPUT`, or `FORBIDDEN` for a claim.
   */
  bind(args: Args, applyClaims?: (args: Args) => Args): Params;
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

export interface PanelPlan extends QueryPlan<ViewDefinition> {
  /** The same rows in another order are a new result, because the SQL sorts by something that they do not show. */
  readonly orderMatters: boolean;
}

export interface ViewPlan extends PanelPlan {
  /** Covers this query's sources, `tables`, and the sources of every lookup that its type can reach. */
  readonly followed: Sources;
}

/** The plan for a field's default choices, and the way to those for its other statements. See `variants.ts`. */
export type Varied<Plan> = Plan & {
  readonly variants: {
    /** Those that were checked at the start, the default first. */
    readonly checked: readonly Plan[];
    /** The paths of the arguments that any of them reads. */
    readonly used: readonly string[];
    /** Names the variant that bound parameters choose. Empty for the default. */
    keyOf(params: Params): string;
    /** Rejects with `QUERY_FAILED` if the statement fails its checks. */
    planFor(params: Params): Promise<Plan>;
  };
};

/** By `Type.field`. */
export type Lookups = ReadonlyMap<string, Varied<LookupPlan>>;

export interface UsedLookup {
  readonly lookup: string;
  readonly params: Params;
}

/** What an operation's choices make of a field. Operations with the same key are served by one stream. */
export interface Variation<Plan> {
  readonly key: string;
  /** The plan has a fingerprint of its own, and its sources as they are now. */
  plan(): Promise<Plan>;
}

/** A view or a feed. The key of a variation is empty if this plan itself serves it. */
export type Streamed<Plan> = Varied<Plan> & {
  vary(params: Params, lookups: readonly UsedLookup[]): Variation<Plan>;
};

export interface BoardPlan {
  readonly definition: BoardDefinition;
  readonly fingerprint: string;
  /** By the name of the field. */
  readonly panels: ReadonlyMap<string, Varied<PanelPlan>>;
  /** Throws `BAD_USER_INPUT` for too many panels. */
  select(
    panels: readonly { readonly panel: string; readonly params: Params }[],
    lookups: readonly UsedLookup[],
  ): {
    /** Those of all the panels, each under its prefix. */
    readonly params: Params;
    /** Where each of the given panels is among the variation's. Equal ones run once. */
    readonly positions: readonly number[];
    readonly variation: Variation<SelectedBoard>;
  };
}

/** Some panels of a board, as one statement. */
export interface SelectedBoard extends Pick<ViewPlan, 'fingerprint' | 'followed' | 'orderMatters'> {
  readonly definition: BoardDefinition;
  readonly panels: readonly SelectedPanel[];
  /** What makes the statement read one snapshot. */
  readonly settings: NonNullable<Statement['settings']>;
}

export interface SelectedPanel {
  readonly plan: PanelPlan;
  readonly prefix: string;
  /** The plan's SQL, with the prefix before the name of each parameter. */
  readonly sql: string;
}
