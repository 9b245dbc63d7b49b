import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import type { ExecutionArgs, GraphQLError } from 'graphql';
import {
  CloseCode,
  handleProtocols,
  makeServer,
  type Context as Session,
  type SubscribePayload,
} from 'graphql-ws';
import { type WebSocket, WebSocketServer } from 'ws';
import type { Caller } from '../access/caller.ts';
import { tokenIn } from '../access/tokens.ts';
import { formatError } from '../delivery/message.ts';
import { ClientError, toClientError } from '../errors.ts';
import type { Endpoint } from './endpoint.ts';
import { type Line, OperationFailure, SocketOperation } from './socket-operation.ts';
import type { Yoga } from './yoga.ts';

const GOING_AWAY = 1001;
const TRY_AGAIN_LATER = 1013;

interface Peer extends Line {
  readonly request: IncomingMessage;
  caller?: Caller;
}

type PeerSession = Session<Record<string, unknown> | undefined, Peer>;

export type Upgrade = (request: IncomingMessage, stream: Duplex, head: Buffer, refusal?: ClientError) => void;

/** Serves the `graphql-transport-ws` protocol. A refusal comes as a close code, because clients retry those. */
export function createWebSocketTransport(endpoint: Endpoint, yoga: Yoga): Upgrade {
  const { settings, log, connections, mask } = endpoint;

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
      const running = new SocketOperation(endpoint, peer, id);
      const { caller, request: req } = peer;
      const enveloped = yoga.getEnveloped({
        req,
        connectionParams,
        params,
        caller,
        operation: running.operation,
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
      const start = (): SocketOperation => {
        void running.run(enveloped, args);
        return running;
      };
      return { ...args, rootValue: start };
    } catch (error) {
      return [mask(error)];
    }
  }

  const start = (args: ExecutionArgs): SocketOperation => {
    const begin = args.rootValue as () => SocketOperation;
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
            // The client will send it again on its next socket.
            if (connection.isLeaving) return;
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
