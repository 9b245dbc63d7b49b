import type { DocumentNode, GraphQLArgument, GraphQLField, GraphQLObjectType, GraphQLSchema } from 'graphql';
import type { Fragments } from './fragments.ts';
import type { Place } from './problems.ts';
import type { Written } from './written.ts';

/** A field that one of our directives is on. */
export interface Definition {
  /** The field's name; for a lookup, `Type.field`; for a panel, `board.field`. */
  readonly name: string;
  /** The field as declared, with its `@claim` arguments. */
  readonly field: GraphQLField<unknown, unknown>;
  readonly place: Place;
  /** The column of `@tenant`, unless there is none or the field is exempt. */
  readonly tenantColumn: string | undefined;
}

export interface SqlDefinition extends Definition, Written {
  /** The field's own, after those of its board. */
  readonly args: readonly GraphQLArgument[];
  /** What each `{name:SQL}` stands for, also within another. */
  readonly fragments: Fragments;
}

export interface Pace {
  readonly throttleMs: number;
  readonly everyMs: number | undefined;
  /** It has a twin on `Query`. */
  readonly query: boolean;
}

export interface ViewDefinition extends SqlDefinition, Pace {
  readonly key: readonly string[] | undefined;
  readonly batchBy: string | undefined;
  readonly tables: readonly string[];
  readonly incremental: boolean;
}

export interface BoardDefinition extends Definition, Pace {
  readonly panels: readonly ViewDefinition[];
}

export interface FeedDefinition extends SqlDefinition {
  readonly cursor: readonly string[];
  readonly graceMs: number;
}

export interface LookupDefinition extends SqlDefinition {
  readonly parent: GraphQLObjectType;
  readonly from: string;
  readonly to: string;
}

export interface InsertDefinition extends Definition {
  readonly table: string;
  readonly rowId: string | undefined;
}

export interface Declarations {
  /** The schema as declared, with our directives and without generated fields. */
  readonly declared: GraphQLSchema;
  readonly tenant: { readonly column: string; readonly place: Place } | undefined;
  readonly views: readonly ViewDefinition[];
  readonly boards: readonly BoardDefinition[];
  readonly feeds: readonly FeedDefinition[];
  readonly lookups: readonly LookupDefinition[];
  readonly inserts: readonly InsertDefinition[];
}

/** All that a schema folder declares. No database has seen it yet. */
export interface Catalog extends Declarations {
  /** The declared SDL with the generated fields and types added. It still holds our directives, and so SQL. */
  readonly expanded: DocumentNode;
  /** The SDL that clients may see. */
  readonly published: DocumentNode;
}
