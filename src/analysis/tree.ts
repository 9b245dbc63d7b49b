import type { Bound, Statement } from '../clickhouse/database.ts';
import type { Setting } from './settings.ts';
import type { TableDefinition } from './system-tables.ts';

// A statement as ClickHouse understands it before any optimising: names, aliases, positions and `*` are resolved,
// WITH is written out at each use, operators are calls, and views are opened. Every proof is a function over it.

export type Node = Tree | Source | Expression;

/** One statement: a field's SQL, or the query of a view that it reads. */
export interface Tree {
  readonly kind: 'statement';
  readonly statement: Statement;
  /** From all of its own SETTINGS clauses, however deep in subqueries. */
  readonly settings: readonly Setting[];
  readonly root: Source;
}

/** Whatever gives rows. */
export type Source = Query | Union | Join | ArrayJoin | Table | View | Generated | Opaque | Unknown;

/** A source is an expression where it is a subquery or the right side of IN. */
export type Expression = Column | Variable | Constant | Parameter | Call | Lambda | Source;

interface BaseSource {
  /** What its columns call it. Unique within one statement. */
  readonly id: string;
  readonly isFinal?: boolean;
  /** The fraction of the rows, or above 1 their number. */
  readonly sample?: number;
}

export interface Query extends BaseSource {
  readonly kind: 'query';
  readonly isDistinct: boolean;
  readonly columns: readonly { readonly name: string; readonly value: Expression }[];
  readonly from: Source;
  /** Like `where`, `having` and `qualify`, the conditions that must all hold. */
  readonly prewhere: readonly Expression[];
  readonly where: readonly Expression[];
  readonly groupBy: readonly Expression[];
  /** The SQL of what adds rows for several groups together, such as `WITH ROLLUP`. */
  readonly totals: string | undefined;
  readonly having: readonly Expression[];
  readonly qualify: readonly Expression[];
  readonly orderBy: readonly Sort[];
  readonly interpolate: readonly Expression[];
  readonly limitBy: Limit & { readonly keys: readonly Expression[] };
  readonly limit: Limit & { readonly withTies: boolean };
}

export interface Limit {
  readonly count: Expression | undefined;
  readonly offset: Expression | undefined;
}

export interface Sort {
  readonly value: Expression;
  /** As SQL, such as `DESC NULLS FIRST`. */
  readonly order: string;
  /** What follows WITH FILL, by keyword: FROM, TO, STEP or STALENESS. Undefined without WITH FILL. */
  readonly fill: ReadonlyMap<string, Expression> | undefined;
}

/** UNION, INTERSECT or EXCEPT. */
export interface Union extends BaseSource {
  readonly kind: 'union';
  readonly parts: readonly Source[];
  readonly isRecursive: boolean;
}

export interface Join extends BaseSource {
  readonly kind: 'join';
  /** Such as INNER, LEFT or CROSS. */
  readonly type: string;
  /** Such as ALL, ANY or ASOF. */
  readonly strictness: string;
  readonly left: Source;
  readonly right: Source;
  /** The conditions that must all hold. USING is written out as comparisons. */
  readonly on: readonly Expression[];
}

export interface ArrayJoin extends BaseSource {
  readonly kind: 'arrayJoin';
  readonly from: Source;
  readonly arrays: readonly Expression[];
  /** A row with an empty array stays. */
  readonly isLeft: boolean;
}

export interface Table extends BaseSource {
  readonly kind: 'table';
  /** `database.table` */
  readonly name: string;
  /** Undefined if it is not a local table that the user can see. */
  readonly definition: TableDefinition | undefined;
  /** What a Merge, Distributed, Buffer or Alias table, or a materialized view, reads in turn. */
  readonly behind: readonly Source[];
}

export interface View extends BaseSource {
  readonly kind: 'view';
  /** `database.view` */
  readonly name: string;
  /** Those of a parameterised view. They also stand in the body, wherever that names the parameter. */
  readonly args: readonly Expression[];
  readonly body: Tree;
}

/** Its rows follow from its arguments and the tables behind it, as those of `numbers()` and `merge()` do. */
export interface Generated extends BaseSource {
  readonly kind: 'generated';
  readonly args: readonly Expression[];
  readonly behind: readonly Source[];
}

/** A function that reads from somewhere that cannot be seen, such as `s3()`. */
export interface Opaque extends BaseSource {
  readonly kind: 'opaque';
  readonly name: string;
  readonly args: readonly Expression[];
}

/** What could not be read. It may hide anything, so no proof accepts it. */
export interface Unknown extends BaseSource {
  readonly kind: 'unknown';
  /** "the query", or the view that it is in. */
  readonly within: string;
  readonly reason: string;
  /** Whatever could still be made out. */
  readonly children: readonly Expression[];
}

export interface Column {
  readonly kind: 'column';
  readonly name: string;
  readonly type: string;
  /** The `id` of its source. */
  readonly source: string;
  /** What an ALIAS column, or a column that a join makes, is worked out from. */
  readonly definition: readonly Expression[];
}

/** An argument of a lambda, under a name that no enclosing lambda uses. */
export interface Variable {
  readonly kind: 'variable';
  readonly name: string;
}

export interface Constant {
  readonly kind: 'constant';
  readonly type: string;
  /** Undefined if it cannot be written back exactly. */
  readonly value: Bound | undefined;
}

/** One use of `{name:Type}`, or of an alias for it. An Identifier shows as what it names instead. */
export interface Parameter {
  readonly kind: 'parameter';
  readonly name: string;
  /** The type as the SQL spells it. */
  readonly type: string;
  /** Where it is written in the statement's SQL. */
  readonly offset: number;
  readonly value: Bound | undefined;
}

export interface Call {
  readonly kind: 'call';
  readonly name: string;
  readonly role: 'ordinary' | 'aggregate' | 'window';
  readonly type: string;
  /** The first brackets of `quantile(0.9)(x)`. */
  readonly parameters: readonly Expression[];
  readonly args: readonly Expression[];
  readonly partitionBy: readonly Expression[];
  /** The rest of a window: its order and its bounds. */
  readonly frame: readonly Expression[];
  /** That rest as SQL, with a `?` for each of `frame`. */
  readonly frameSql?: string;
  /** The table that `dictGet`, `joinGet` and the like look into. */
  readonly reads?: Source;
  /** Its value, if ClickHouse worked that out while it read the statement. */
  readonly value?: Bound;
}

export interface Lambda {
  readonly kind: 'lambda';
  readonly variables: readonly string[];
  readonly body: Expression;
}
