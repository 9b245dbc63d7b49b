import type { IncomingMessage } from 'node:http';
import {
  type DocumentNode,
  type ExecutionResult,
  GraphQLError,
  getOperationAST,
  type OperationDefinitionNode,
  type OperationTypeNode,
} from 'graphql';
import { isAsyncIterable, type YogaServerInstance } from 'graphql-yoga';
import type { LRUCache } from 'lru-cache';
import type { Caller } from '../access/caller.ts';
import { unknownOperation } from '../access/known-operations.ts';
import type { Charge } from '../budget.ts';
import { Answer } from '../delivery/answer.ts';
import type { Context, Opened, Operation } from '../delivery/context.ts';
import { Lifetime } from '../delivery/lifetime.ts';
import { meteredFieldResolver } from '../delivery/metering.ts';
import { endStream } from '../delivery/pump.ts';
import { Revocable } from '../delivery/revocable.ts';
import { documentBytes } from '../delivery/shared-memory.ts';
import { type Run, Subscription } from '../delivery/subscription.ts';
import { SharedStream } from '../delivery/updates.ts';
import { ClientError } from '../errors.ts';
import { Replaced } from '../live/mailbox.ts';
import { trimVariables } from './document-limits.ts';
import type { Endpoint } from './endpoint.ts';
import { measureJson } from './request-memory.ts';
import { type Admitted, explainEnd, type OperationParams, review, type Served, textOf } from './served.ts';

/** The heap that an operation takes besides its request: on the shared path, and with an execution of its own. */
const SHARED_BYTES = 2 * 1024;
const EXECUTED_BYTES = 8 * 1024;

/** An operation as a transport hands it over. */
export interface OperationRequest {
  /** Becomes the context of plugins and resolvers. What the operation does not need is dropped from `params`. */
  readonly context: {
    readonly caller: Caller;
    readonly req: IncomingMessage;
    readonly params: OperationParams;
  };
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
  /** A plugin may read a request's extensions again when a reload restarts the operation. */
  readonly keepsExtensions: boolean;
  served(): Served;
}

function definitionIn(document: DocumentNode, name: string | undefined): OperationDefinitionNode {
  const definition = getOperationAST(document, name);
  if (definition) return definition;
  const extensions = { code: 'OPERATION_RESOLUTION_FAILURE', http: { status: 400 } };
  throw new GraphQLError('Could not determine what operation to execute.', { extensions });
}

export interface Operations {
  readonly start: StartOperation;
  /** What kind of operation this is, if its document is still known from an earlier request. */
  knownKindOf(params: OperationParams): OperationTypeNode | undefined;
  /** Holds the running subscriptions against the rules of a schema that has just been loaded. */
  reviewAll(): void;
}

/** How one try at an operation went. */
type Attempt = Run | { readonly result: ExecutionResult };

export function createOperations(
  endpoint: Endpoint,
  { getEnveloped, documents, keepsExtensions, served }: StartParts,
): Operations {
  const { settings, budget, turns, sharedMemory, mask } = endpoint;
  const running = new Set<Admitted>();

  async function whenWritable(
    { context, isWritable }: OperationRequest,
    lifetime: Lifetime,
  ): Promise<boolean> {
    for (;;) {
      await turns.wait(context.caller.id);
      if (lifetime.hasEnded) return false;
      const hasRoom = await new Promise((resolve) => isWritable(() => resolve(false)) && resolve(true));
      if (hasRoom) return true;
    }
  }

  /** All that it holds is released with `lifetime`. `previous` is what it had opened before a reload. */
  async function run(
    request: OperationRequest,
    lifetime: Lifetime,
    charge: Charge,
    previous?: Opened,
  ): Promise<Attempt> {
    const { context } = request;
    const { caller, params } = context;
    const query = textOf(params, served());
    params.query = query;
    const received = measureJson(params);
    charge.resize(EXECUTED_BYTES + received.bytes);
    if ((previous || !documents.has(query)) && !(await whenWritable(request, lifetime))) {
      throw new ClientError('UNAVAILABLE', 'The operation was ended before it began.');
    }

    const rules = served();
    const { schema, parse, validate, contextFactory, execute, subscribe } = getEnveloped(context);
    const document: DocumentNode = parse(query);
    const errors = rules.known?.has(document) === false ? [unknownOperation()] : validate(schema, document);
    if (errors.length > 0) {
      // Its errors are cached for as long as the document is, and may be far larger.
      documents.delete(query);
      rules.authorize?.readingSchema(caller);
      return { result: { errors } };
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
    const operation: Operation = {
      lifetime,
      answer,
      previous,
      whenWritable: () => whenWritable(request, lifetime),
    };

    const contextValue: Context = await contextFactory({ operation });
    rules.authorize?.operation(document, definition, contextValue.caller);
    if (!previous) request.admit(kind);
    const result: ExecutionResult | AsyncIterable<ExecutionResult> = await (kind === 'subscription'
      ? subscribe
      : execute)({
      schema,
      document,
      contextValue,
      operationName: params.operationName,
      variableValues: params.variables,
      fieldResolver: meteredFieldResolver,
    });
    if (!isAsyncIterable(result)) {
      // A reload may have taken the view from under it. Nothing has been sent or stored, so it can start again.
      if (rules !== served() && kind !== 'mutation' && result.errors) throw new Replaced();
      return { result };
    }

    const source = result[Symbol.asyncIterator]();
    const stream = operation.opened?.mailbox ?? new Revocable(source);
    const admitted = { caller: contextValue.caller, document, definition, stream };
    running.add(admitted);
    lifetime.onEnd(() => {
      running.delete(admitted);
      void endStream(source);
    });
    if (rules !== served()) review(admitted, served());
    const droppedBytes = keepsExtensions ? 0 : measureJson(params.extensions).bytes;
    if (!keepsExtensions) params.extensions = undefined;
    charge.resize(
      (result instanceof SharedStream ? SHARED_BYTES : EXECUTED_BYTES) +
        Math.max(keptBytes - droppedBytes, 0),
    );
    return { results: stream instanceof Revocable ? stream : source, operation };
  }

  async function start(request: OperationRequest): Promise<Outcome> {
    const charge = budget.charge(request.context.caller.id, 0);
    let lifetime: Lifetime | undefined;

    function attempt(previous?: Opened): Promise<Attempt> {
      lifetime?.release();
      lifetime = new Lifetime();
      if (request.lifetime.hasEnded) lifetime.release();
      return run(request, lifetime, charge, previous).catch((error) =>
        error instanceof Replaced ? attempt(previous) : { result: { errors: [mask(error)] } },
      );
    }

    async function restart(previous: Opened): Promise<Run> {
      const next = await attempt(previous);
      if ('result' in next) throw explainEnd(next.result.errors?.[0] as GraphQLError, previous, served());
      return next;
    }

    try {
      // Asked first, as even measuring a request takes time.
      charge.resize(EXECUTED_BYTES);
      request.lifetime.onEnd(() => lifetime?.release());
      const first = await attempt();
      return 'result' in first
        ? { kind: 'result', ...first }
        : { kind: 'stream', stream: new Subscription(first, restart) };
    } catch (error) {
      return { kind: 'result', result: { errors: [mask(error)] } };
    } finally {
      // Not sooner: the request is in memory until it has run, even if its client has gone.
      request.lifetime.onEnd(() => charge.release());
    }
  }

  return {
    start,
    knownKindOf({ query, operationName }): OperationTypeNode | undefined {
      const document = documents.peek(query ?? '');
      return document && getOperationAST(document, operationName)?.operation;
    },
    reviewAll(): void {
      for (const admitted of running) review(admitted, served());
    },
  };
}
