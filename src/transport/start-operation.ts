import {
  type DocumentNode,
  type ExecutionResult,
  GraphQLError,
  type GraphQLSchema,
  getOperationAST,
  type OperationDefinitionNode,
  type OperationTypeNode,
} from 'graphql';
import { type GraphQLParams, isAsyncIterable, type YogaServerInstance } from 'graphql-yoga';
import type { LRUCache } from 'lru-cache';
import type { Caller } from '../access/caller.ts';
import type { Authorize } from '../access/rules.ts';
import type { Charge } from '../budget.ts';
import { Answer } from '../delivery/answer.ts';
import type { Context, Operation } from '../delivery/context.ts';
import type { Lifetime } from '../delivery/lifetime.ts';
import { meteredFieldResolver } from '../delivery/metering.ts';
import { endStream } from '../delivery/pump.ts';
import { documentBytes } from '../delivery/shared-memory.ts';
import { SharedStream } from '../delivery/updates.ts';
import { ClientError } from '../errors.ts';
import { trimVariables } from './document-limits.ts';
import type { Endpoint } from './endpoint.ts';
import { measureJson } from './request-memory.ts';

/** The heap that an operation takes besides its request: on the shared path, and with an execution of its own. */
const SHARED_BYTES = 2 * 1024;
const EXECUTED_BYTES = 8 * 1024;

/** The schema that is being served, which a reload replaces. */
export interface Served {
  readonly schema: GraphQLSchema;
  /** Undefined while no token key is configured. */
  readonly authorize: Authorize | undefined;
}

/** An operation as a transport hands it over. */
export interface OperationRequest {
  /** Becomes the context of plugins and resolvers. What the operation does not need is dropped from `params`. */
  readonly context: { readonly caller: Caller; readonly params: GraphQLParams };
  /** The transport releases it when the client has gone or has been answered. That ends the operation. */
  readonly lifetime: Lifetime;
  /** Whether the socket has room for an answer. If not, `resume` is called when it has or the operation ends. */
  isWritable(resume: () => void): boolean;
  /** Called last before the operation runs. It may throw, to refuse it. */
  admit(kind: OperationTypeNode): void;
}

/** A result without `data` says why the operation did not run. Its errors are masked. */
export type Outcome =
  | { readonly kind: 'result'; readonly result: ExecutionResult }
  | { readonly kind: 'stream'; readonly stream: AsyncIterable<ExecutionResult> };

/** The one way in, for every transport: parses, validates, limits, authorises and starts. Never rejects. */
export type StartOperation = (request: OperationRequest) => Promise<Outcome>;

export interface StartParts {
  readonly getEnveloped: YogaServerInstance<object, Context>['getEnveloped'];
  /** The valid documents that need no parsing, by their text. */
  readonly documents: LRUCache<string, DocumentNode>;
  served(): Served;
}

function definitionIn(document: DocumentNode, name: string | undefined): OperationDefinitionNode {
  const definition = getOperationAST(document, name);
  if (definition) return definition;
  const extensions = { code: 'OPERATION_RESOLUTION_FAILURE', http: { status: 400 } };
  throw new GraphQLError('Could not determine what operation to execute.', { extensions });
}

export function createStartOperation(
  endpoint: Endpoint,
  { getEnveloped, documents, served }: StartParts,
): StartOperation {
  const { settings, budget, turns, sharedMemory, mask } = endpoint;

  async function whenWritable({ context, lifetime, isWritable }: OperationRequest): Promise<boolean> {
    for (;;) {
      await turns.wait(context.caller.id);
      if (lifetime.hasEnded) return false;
      const hasRoom = await new Promise((resolve) => isWritable(() => resolve(false)) && resolve(true));
      if (hasRoom) return true;
    }
  }

  async function run(request: OperationRequest, charge: Charge): Promise<Outcome> {
    const { context, lifetime } = request;
    const { caller, params } = context;
    const query = params.query as string;
    const received = measureJson(params);
    charge.resize(EXECUTED_BYTES + received.bytes);
    if (!documents.has(query) && !(await whenWritable(request))) {
      throw new ClientError('UNAVAILABLE', 'The operation was ended before it began.');
    }

    const { authorize } = served();
    const { schema, parse, validate, contextFactory, execute, subscribe } = getEnveloped(context);
    const document: DocumentNode = parse(query);
    const errors = validate(schema, document);
    if (errors.length > 0) {
      // Its errors are cached for as long as the document is, and may be far larger.
      documents.delete(query);
      authorize?.readingSchema(caller);
      return { kind: 'result', result: { errors } };
    }
    const definition = definitionIn(document, params.operationName);
    const kind = definition.operation;

    const keptBytes = trimVariables(params, received, document, definition, settings);
    charge.resize(EXECUTED_BYTES + keptBytes);
    const { refusal, release } = sharedMemory.use(document, documentBytes(document), caller.id);
    lifetime.onEnd(release);
    // A mutation is soon over, and its rows alone may have used up the budget.
    if (refusal && kind !== 'mutation') throw refusal;
    const answer = new Answer(endpoint, caller.id, lifetime, kind === 'mutation');
    lifetime.onEnd(() => answer.releaseCharges());
    const operation: Operation = { lifetime, answer, whenWritable: () => whenWritable(request) };

    const contextValue: Context = await contextFactory({ operation });
    authorize?.operation(document, definition, contextValue.caller);
    request.admit(kind);
    const result: ExecutionResult | AsyncIterableIterator<ExecutionResult> = await (kind === 'subscription'
      ? subscribe
      : execute)({
      schema,
      document,
      contextValue,
      operationName: params.operationName,
      variableValues: params.variables,
      fieldResolver: meteredFieldResolver,
    });
    if (!isAsyncIterable(result)) return { kind: 'result', result };

    lifetime.onEnd(() => void endStream(result));
    const droppedBytes = measureJson(params.extensions).bytes;
    params.extensions = undefined;
    charge.resize(
      (result instanceof SharedStream ? SHARED_BYTES : EXECUTED_BYTES) +
        Math.max(keptBytes - droppedBytes, 0),
    );
    return { kind: 'stream', stream: result };
  }

  return async (request) => {
    const charge = budget.charge(request.context.caller.id, 0);
    try {
      // Asked first, as even measuring a request takes time.
      charge.resize(EXECUTED_BYTES);
      return await run(request, charge);
    } catch (error) {
      return { kind: 'result', result: { errors: [mask(error)] } };
    } finally {
      // Not sooner: the request is in memory until it has run, even if its client has gone.
      request.lifetime.onEnd(() => charge.release());
    }
  };
}
