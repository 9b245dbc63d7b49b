import {
  type DocumentNode,
  GraphQLError,
  type GraphQLSchema,
  type OperationDefinitionNode,
  validate,
} from 'graphql';
import type { GraphQLParams } from 'graphql-yoga';
import type { Caller } from '../access/caller.ts';
import { type KnownOperations, unknownOperation } from '../access/known-operations.ts';
import type { Authorize } from '../access/rules.ts';
import type { Opened } from '../delivery/context.ts';
import { Revocable } from '../delivery/revocable.ts';
import { ClientError } from '../errors.ts';
import type { Mailbox } from '../live/mailbox.ts';

const INVALID = 'GRAPHQL_VALIDATION_FAILED';

/** The schema that is being served, with its rules. A reload replaces it. */
export interface Served {
  readonly schema: GraphQLSchema;
  /** Undefined while no token key is configured. */
  readonly authorize: Authorize | undefined;
  /** Undefined if clients may send any operation. */
  readonly known: KnownOperations | undefined;
}

export type OperationParams = GraphQLParams & { documentId?: unknown };

/** The text of an operation, which a client may have named by its hash. */
export function textOf({ query, documentId, extensions }: OperationParams, { known }: Served): string {
  const text = query || !known ? query : known.textOf(documentId ?? extensions?.persistedQuery?.sha256Hash);
  if (text === undefined) throw unknownOperation();
  return text;
}

/** A running subscription, with what is needed to judge it again. */
export interface Admitted {
  readonly caller: Caller;
  readonly document: DocumentNode;
  readonly definition: OperationDefinitionNode;
  readonly stream: Mailbox | Revocable;
}

/** Ends a subscription if new rules no longer allow it. Those to changed views have ended, and start again anyway. */
export function review({ caller, document, definition, stream }: Admitted, served: Served): void {
  if (stream.closed) return;
  const [misfit] = stream instanceof Revocable ? validate(served.schema, document) : [];
  if (misfit) {
    (stream as Revocable).close(schemaChanged(`The schema has changed. ${misfit.message}`));
    return;
  }
  try {
    if (served.known?.has(document) === false) throw unknownOperation();
    served.authorize?.operation(document, definition, caller);
  } catch (refusal) {
    if (!(refusal instanceof ClientError)) throw refusal;
    stream.close(refusal);
  }
}

/** What a subscriber is told whose operation could not start again after a reload. */
export function explainEnd(error: GraphQLError, { field }: Opened, { schema }: Served): GraphQLError {
  if (error.extensions.code !== INVALID) return error;
  return schemaChanged(
    schema.getSubscriptionType()?.getFields()[field]
      ? `The schema has changed. ${error.message}`
      : `The field "${field}" has been removed from the schema.`,
  );
}

function schemaChanged(message: string): GraphQLError {
  return new GraphQLError(message, { extensions: { code: INVALID } });
}
