import { isUtf8 } from 'node:buffer';
import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { CloseCode, type Message, MessageType, type SubscribeMessage, validateMessage } from 'graphql-ws';
import type { WebSocket } from 'ws';
import type { Caller } from '../access/caller.ts';
import { tokenIn, tokenInParams } from '../access/tokens.ts';
import { accountOf, type Charge } from '../budget.ts';
import { Lifetime } from '../delivery/lifetime.ts';
import { ClientError } from '../errors.ts';
import type { Channel, Connection } from './connection.ts';
import type { Endpoint } from './endpoint.ts';
import { FrameWriter } from './frames.ts';
import { identify, measureJson, requestBytes } from './request-memory.ts';
import type { OperationParams } from './served.ts';
import type { StartOperation } from './start-operation.ts';
import { type OperationHost, sendErrors, sendText, WebSocketOperation } from './websocket-operation.ts';
import { type MessageHandler, WebSocketReader } from './websocket-reader.ts';

const GOING_AWAY = 1001;
const MESSAGE_TOO_BIG = 1009;
export const TRY_AGAIN_LATER = 1013;

/** Room for the longest token that an HTTP header could hold, and as much again. */
const MAX_INIT_BYTES = 32 * 1024;
const LONGEST_ID = 256;
/** A larger ping is answered without its payload. */
const MAX_ECHO_BYTES = 1024;

type ConnectionParams = Record<string, unknown> | undefined;

/** A close frame has room for 123 bytes of reason. Ours are ASCII. */
export function closeSocket(socket: WebSocket, code: number, reason: string): void {
  socket.close(code, reason.slice(0, 123));
}

/**
 * The server's side of the `graphql-transport-ws` protocol, for one socket. The server in `graphql-ws` would keep
 * each operation's raw message for as long as it runs, and encode each result for each subscriber.
 */
export class WebSocketSession implements OperationHost, MessageHandler, Channel {
  readonly operations = new Map<string, WebSocketOperation>();
  readonly connection: Connection;
  readonly frames: FrameWriter;
  readonly #lifetime = new Lifetime();
  readonly #reader: WebSocketReader;
  readonly #address: string;
  /** Until `connection_init` has come. */
  #uninitialised: { readonly timer: NodeJS.Timeout; readonly charge: Charge } | undefined;
  #client: { readonly caller: Caller; readonly connectionParams: ConnectionParams } | undefined;
  #hasPonged = true;

  /** Throws if the budget has no room for the socket. */
  constructor(
    readonly endpoint: Endpoint,
    private readonly start: StartOperation,
    readonly socket: WebSocket,
    readonly stream: Duplex,
    private readonly request: IncomingMessage,
    readonly deflates: boolean,
  ) {
    const { settings, budget, connections } = endpoint;
    this.#address = endpoint.addressOf(request);
    const timeOut = (): void =>
      this.#abort(CloseCode.ConnectionInitialisationTimeout, 'Connection initialisation timeout');
    this.#uninitialised = {
      charge: budget.charge(accountOf(this.#address, 'incoming'), requestBytes(request)),
      timer: setTimeout(timeOut, settings.initTimeoutMs),
    };
    this.connection = connections.add(this, this.#address);
    this.frames = new FrameWriter(stream, deflates);
    this.#reader = new WebSocketReader(endpoint, socket, this.connection, this);
    socket.on('ping', (data) => this.#answerPing(data));
    socket.on('pong', () => {
      this.#hasPonged = true;
    });
    stream.on('close', () => this.#dispose());
  }

  get maxBytes(): number {
    const { maxRequestBytes } = this.endpoint.settings;
    return this.#client ? maxRequestBytes : Math.min(MAX_INIT_BYTES, maxRequestBytes);
  }

  sendHeartbeat(): void {
    if (this.#hasPonged) this.socket.ping();
    else this.socket.terminate();
    this.#hasPonged = false;
    this.#reader.forgetControlFrames();
  }

  askToReconnect({ code, message }: ClientError): void {
    closeSocket(this.socket, code === 'UNAUTHENTICATED' ? CloseCode.Forbidden : GOING_AWAY, message);
  }

  refuse(refusal?: ClientError): void {
    if (refusal) this.#abort(TRY_AGAIN_LATER, `${refusal.code}: ${refusal.message}`);
    else this.#abort(MESSAGE_TOO_BIG, `The message is larger than ${this.maxBytes} bytes.`);
  }

  handle(bytes: Buffer | Error): void {
    // The client will send it again on its next socket.
    if (this.connection.isClosing) return;
    try {
      if (bytes instanceof Error) throw bytes;
      // `ws` checks only plain text frames.
      if (!isUtf8(bytes)) throw new TypeError('The message is not UTF-8.');
      const message = JSON.parse(bytes.toString());
      // The protocol demands a text, but a known operation can do with its hash.
      if (message.type === MessageType.Subscribe && this.endpoint.settings.operations)
        message.payload.query ??= '';
      this.#dispatch(validateMessage(message), bytes.length);
    } catch {
      this.#abort(CloseCode.BadRequest, 'Invalid message received');
    }
  }

  #dispatch(message: Message, bytes: number): void {
    switch (message.type) {
      case MessageType.ConnectionInit:
        if (this.#uninitialised) void this.#initialise(message.payload ?? undefined);
        else this.#abort(CloseCode.TooManyInitialisationRequests, 'Too many initialisation requests');
        return;
      case MessageType.Subscribe:
        this.#subscribe(message);
        return;
      case MessageType.Complete:
        this.operations.get(message.id)?.cancel();
        return;
      case MessageType.Ping:
        sendText(this, {
          type: MessageType.Pong,
          payload: (bytes <= MAX_ECHO_BYTES && message.payload) || undefined,
        });
        return;
      case MessageType.Pong:
        return;
      default:
        throw new TypeError('Only a server sends that message.');
    }
  }

  async #initialise(connectionParams: ConnectionParams): Promise<void> {
    const { endpoint, request } = this;
    this.#stopAwaitingInit();
    const token = tokenInParams(connectionParams) ?? tokenIn(request.headers.authorization);
    try {
      const bytes = requestBytes(request) + measureJson(connectionParams).bytes;
      const caller = await identify(endpoint, { token, address: this.#address }, bytes, this.#lifetime);
      this.#client = { caller, connectionParams };
      this.connection.setCaller(caller);
      if (!this.connection.isClosing) sendText(this, { type: MessageType.ConnectionAck });
    } catch (error) {
      const refusal = endpoint.mask(error);
      if (!(refusal instanceof ClientError)) this.#abort(CloseCode.BadRequest, refusal.message);
      else if (refusal.code === 'UNAUTHENTICATED') this.#abort(CloseCode.Forbidden, refusal.message);
      else this.refuse(refusal);
    }
  }

  #subscribe({ id, payload }: SubscribeMessage): void {
    const { maxOperations } = this.endpoint.settings;
    if (!this.#client) {
      this.#abort(CloseCode.Unauthorized, 'Unauthorized');
    } else if (id.length > LONGEST_ID) {
      this.#abort(CloseCode.BadRequest, `An operation's id may have at most ${LONGEST_ID} characters.`);
    } else if (this.operations.has(id)) {
      this.#abort(CloseCode.SubscriberAlreadyExists, 'A subscriber with that id already exists.');
    } else if (this.operations.size >= maxOperations) {
      const message = `One WebSocket may run at most ${maxOperations} operations at once.`;
      sendErrors(this, id, [new ClientError('RATE_LIMITED', message, { retryAfterMs: 1000 })]);
    } else {
      const { query, variables, operationName, extensions, documentId } = payload as OperationParams;
      const params: OperationParams = { query, variables, operationName, extensions };
      if (!query) params.documentId = documentId;
      const { caller, connectionParams } = this.#client;
      const context = { caller, connectionParams, req: this.request, params };
      void new WebSocketOperation(this, id).run(this.start, context);
    }
  }

  /** While the socket is full, the client could not read a pong in time anyway. */
  #answerPing(data: Buffer): void {
    if (!this.stream.writableNeedDrain) this.socket.pong(data);
  }

  #abort(code: number, reason: string): void {
    this.connection.close(() => closeSocket(this.socket, code, reason));
  }

  #stopAwaitingInit(): void {
    clearTimeout(this.#uninitialised?.timer);
    this.#uninitialised?.charge.release();
    this.#uninitialised = undefined;
  }

  #dispose(): void {
    this.#stopAwaitingInit();
    this.#reader.stop();
    for (const operation of this.operations.values()) operation.cancel();
    this.#lifetime.release();
  }
}
