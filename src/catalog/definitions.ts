import type { DocumentNode, GraphQLField, GraphQLObjectType, GraphQLSchema } from 'graphql';
import type { Place } from './problems.ts';

/** A field that one of our directives is on. */
export interface Definition {
  /** The field's name; for a lookup, `Type.field`. */
  readonly name: string;
  /** The field as declared, with its `@claim` arguments. */
  readonly field: GraphQLField<unknown, unknown>;
  readonly place: Place;
}

export interface SqlDefinition extends Definition {
  /** As written, with LF line ends. It may still end in a comment or a semicolon. */
  readonly sql: string;
  /** Where the SQL's first line is: in the schema file, or in its own. */
  readonly sqlPlace: Place;
}

export interface ViewDefinition extends SqlDefinition {
  readonly key: readonly string[] | undefined;
  readonly batchBy: string | undefined;
  readonly throttleMs: number;
  readonly everyMs: number | undefined;
  readonly tables: readonly string[];
  readonly incremental: boolean;
  readonly query: boolean;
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
}

export interface Declarations {
  /** The schema as declared, with our directives and without generated fields. */
  readonly declared: GraphQLSchema;
  readonly views: readonly ViewDefinition[];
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
