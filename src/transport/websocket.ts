import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { type ExecutionArgs, type ExecutionResult, type GraphQLError, getOperationAST } from 'graphql';
import {
  CloseCode,
  handleProtocols,
  makeServer,
  type Context as Session,
  type SubscribePayload,
} from 'graphql-ws';
import { isAsyncIterable } from 'graphql-yoga';
import { type WebSocket, WebSocketServer } from 'ws';
import type { Caller } from '../access/caller.ts';
import { tokenIn } from '../access/tokens.ts';
import { Operation } from '../delivery/context.ts';
import { formatError } from '../delivery/message.ts';
import type { ResultStream } from '../delivery/pump.ts';
import { ClientError, toClientError } from '../errors.ts';
import type { Connection } from './connections.ts';
import type { Endpoint } from './endpoint.ts';
import { envelopeOf, writeFrame } from './frames.ts';
import type { Yoga } from './yoga.ts';

const GOING_AWAY = 1001;
const TRY_AGAIN_LATER = 1013;

interface Peer {
  readonly socket: WebSocket;
  readonly request: IncomingMessage;
  readonly connection: Connection;
  caller?: Caller;
}

type PeerSession = Session<Record<string, unknown> | undefined, Peer>;
type Enveloped = ReturnType<Yoga['getEnveloped']>;

/** Carries the errors that end an operation through graphql-ws, which would keep only a message. */
class OperationFailure extends Error {
  constructor(readonly errors: readonly GraphQLError[]) {
    super();
  }
}

/**
 * What graphql-ws iterates for an operation. It never yields, as we write the messages ourselves: it only
 * tells graphql-ws when the operation has ended, and us when the client has ended it.
 */
class Lifetime implements AsyncIterableIterator<never> {
  readonly operation = new Operation();
  stop: (() => void) | undefined;
  #settle: ((failure?: OperationFailure) => void) | undefined;
  readonly #ended = new Promise<OperationFailure | undefined>((resolve) => {
    this.#settle = resolve;
  });

  get isOver(): boolean {
    return this.#settle === undefined;
  }

  end(errors?: readonly GraphQLError[]): void {
    this.#settle?.(errors && new OperationFailure(errors));
    this.#settle = undefined;
    this.stop?.();
    this.operation.abandon();
  }

  async next(): Promise<IteratorResult<never>> {
    const failure = await this.#ended;
    if (failure) throw failure;
    return { done: true, value: undefined };
  }

  async return(): Promise<IteratorResult<never>> {
    this.end();
    return { done: true, value: undefined };
  }

  [Symbol.asyncIterator](): this {
    return this;
  }
}

async function* only(result: ExecutionResult): AsyncIterable<ExecutionResult> {
  yield result;
}

export type Upgrade = (request: IncomingMessage, stream: Duplex, head: Buffer, refusal?: ClientError) => void;

/** Serves the `graphql-transport-ws` protocol. A refusal comes as a close code, because clients retry those. */
export function createWebSocketTransport(endpoint: Endpoint, yoga: Yoga): Upgrade {
  const { settings, log, connections, pump, mask } = endpoint;

  async function onConnect({ connectionParams: params = {}, extra: peer }: PeerSession): Promise<boolean> {
    const { request, socket, connection } = peer;
    const named = Object.entries(params).find(([name]) => name.toLowerCase() === 'authorization')?.[1];
    try {
      const token = tokenIn(named) ?? tokenIn(params.token) ?? tokenIn(request.headers.authorization);
      peer.caller = await endpoint.authenticate(token, endpoint.addressOf(request));
      connection.expireAt(peer.caller.expiresAtMs);
      return true;
    } catch (error) {
      const { code, message } = toClientError(error);
      socket.close(code === 'UNAUTHENTICATED' ? CloseCode.Forbidden : TRY_AGAIN_LATER, message);
      return false;
    }
  }

  async function run(
    { connection, socket }: Peer,
    id: string,
    enveloped: Enveloped,
    args: ExecutionArgs,
    lifetime: Lifetime,
  ): Promise<void> {
    const isSubscription = getOperationAST(args.document, args.operationName)?.operation === 'subscription';
    const contextValue = await enveloped.contextFactory();
    const result = await (isSubscription ? enveloped.subscribe : enveloped.execute)({
      ...args,
      rootValue: undefined,
      contextValue,
    });
    if (lifetime.isOver) return;
    const streams = isAsyncIterable<ExecutionResult>(result);
    if (!streams && result.errors && !('data' in result)) return lifetime.end(result.errors);
    lifetime.stop = deliver(
      connection,
      socket,
      id,
      lifetime.operation.shared ?? (streams ? result : only(result)),
      lifetime,
    );
  }

  function deliver(
    connection: Connection,
    socket: WebSocket,
    id: string,
    stream: ResultStream,
    lifetime: Lifetime,
  ): () => void {
    const envelope = envelopeOf(id);
    return pump(stream, {
      isReady: (resume) => socket.readyState === socket.OPEN && connection.isReady(resume),
      write: (message) => writeFrame(connection.link.stream, envelope, message),
      end: (failure) => lifetime.end(failure === undefined ? undefined : [mask(failure)]),
    });
  }

  /** Nothing may be thrown from here: graphql-ws would close the socket, and with it every other operation. */
  function onSubscribe(
    session: PeerSession,
    id: string,
    params: SubscribePayload,
  ): ExecutionArgs | readonly GraphQLError[] {
    const { subscriptions, connectionParams, extra: peer } = session;
    if (Object.keys(subscriptions).length > settings.maxOperations) {
      const message = `One WebSocket may run at most ${settings.maxOperations} operations at once.`;
      return [new ClientError('RATE_LIMITED', message, { retryAfterMs: 1000 })];
    }
    try {
      const lifetime = new Lifetime();
      const { caller, request: req } = peer;
      const enveloped = yoga.getEnveloped({
        req,
        connectionParams,
        params,
        caller,
        operation: lifetime.operation,
      });
      const { schema } = enveloped;
      const document = enveloped.parse(params.query);
      const errors = enveloped.validate(schema, document);
      if (errors.length > 0) return errors;
      const args = {
        schema,
        document,
        operationName: params.operationName,
        variableValues: params.variables,
      };
      const start = (): Lifetime => {
        run(peer, id, enveloped, args, lifetime).catch((error) => lifetime.end([mask(error)]));
        return lifetime;
      };
      return { ...args, rootValue: start };
    } catch (error) {
      return [mask(error)];
    }
  }

  const start = (args: ExecutionArgs): Lifetime => {
    const begin = args.rootValue as () => Lifetime;
    // graphql-ws keeps the arguments for as long as the operation runs.
    args.rootValue = undefined;
    return begin();
  };
  const protocol = makeServer<Record<string, unknown> | undefined, Peer>({
    connectionInitWaitTimeout: settings.initTimeoutMs,
    onConnect,
    onSubscribe,
    execute: start,
    subscribe: start,
    onError: (_session, _id, _params, errors) =>
      errors
        .flatMap((error) =>
          error.originalError instanceof OperationFailure ? error.originalError.errors : error,
        )
        .map(formatError),
  });

  function serve(socket: WebSocket, request: IncomingMessage, stream: Duplex): void {
    let answered = true;
    const connection = connections.add({
      stream,
      beat(): void {
        if (answered) socket.ping();
        else socket.terminate();
        answered = false;
      },
      sendAway: ({ code, message }) =>
        socket.close(code === 'UNAUTHENTICATED' ? CloseCode.Forbidden : GOING_AWAY, message),
    });
    // A client that sends without reading would make us buffer its answers.
    const resume = (): void => socket.resume();
    const holdBack = (): void => {
      if (stream.writableNeedDrain && !connection.isReady(resume)) socket.pause();
    };
    const closed = protocol.opened(
      {
        protocol: socket.protocol,
        send: (text) => socket.send(text),
        close: (code, reason) => socket.close(code, reason?.slice(0, 30)),
        onMessage: (handle) =>
          socket.on('message', (data) => {
            holdBack();
            handle(String(data)).catch(() => socket.close(CloseCode.BadRequest, 'Invalid message received'));
          }),
      },
      { socket, request, connection },
    );
    socket.on('ping', holdBack);
    socket.on('pong', () => {
      answered = true;
    });
    socket.on('close', (code, reason) => void closed(code, String(reason)));
  }

  const logError = (error: Error): void => log.debug({ cause: error.message }, 'WebSocket failed');
  const server = new WebSocketServer({
    noServer: true,
    clientTracking: false,
    perMessageDeflate: false,
    maxPayload: settings.maxRequestBytes,
    handleProtocols,
  });
  return (request, stream, head, refusal = connections.refusal()) =>
    server.handleUpgrade(request, stream, head, (socket) => {
      socket.on('error', logError);
      if (!refusal) return serve(socket, request, stream);
      socket.close(TRY_AGAIN_LATER, refusal.message);
      stream.once('finish', () => stream.destroy()).end();
    });
}
