import type { Duplex } from 'node:stream';
import type { WebSocket } from 'ws';
import { accountOf, type Charge } from '../budget.ts';
import type { ClientError } from '../errors.ts';
import type { Connection } from './connection.ts';
import type { Endpoint } from './endpoint.ts';
import { SMALL_INPUT_BYTES } from './request-memory.ts';

/** What each piece of input takes besides its bytes, however small it is. */
const CHUNK_BYTES = 256;
/** How much may have come since the last message and still be taken for pings and pongs. */
const CONTROL_BYTES = SMALL_INPUT_BYTES / 2;

export interface MessageHandler {
  /** The size of the largest message that may come next. */
  readonly maxBytes: number;
  handle(message: Buffer): void;
  /** Closes the socket, because a message is over `maxBytes` or, with a refusal, does not fit the budget. */
  refuse(refusal?: ClientError): void;
}

/**
 * Passes a WebSocket's messages on in order. A small one is handled at once. A large one is charged for while
 * it arrives, and waits for the client's turn. The socket is not read while messages wait, after a burst of
 * them, or while the client leaves many replies unread.
 */
export class WebSocketReader {
  /** What has come since the last whole message. */
  #partialBytes = 0;
  #partialChunks = 0;
  #queue: Buffer[] = [];
  #queuedBytes = 0;
  #charge: Charge | undefined;
  #pauses = 0;
  #isStopped = false;

  constructor(
    private readonly endpoint: Endpoint,
    private readonly socket: WebSocket,
    private readonly connection: Connection,
    private readonly handler: MessageHandler,
  ) {
    const stream = connection.stream as Duplex;
    // `ws` has its own listener between these two.
    stream.prependListener('data', (chunk) => {
      this.#partialBytes += chunk.length;
      this.#partialChunks++;
    });
    stream.on('data', (chunk) => this.#afterChunk(chunk.length));
    socket.on('message', (message) => this.#receive(message as Buffer));
  }

  /** Call it for each heartbeat, or an idle socket's pongs would add up to a large message. */
  forgetControlFrames(): void {
    if (this.#partialBytes < CONTROL_BYTES && !this.#charge) this.#partialBytes = this.#partialChunks = 0;
  }

  stop(): void {
    this.#isStopped = true;
    this.#queue = [];
    this.#charge?.release();
  }

  #receive(message: Buffer): void {
    this.#partialBytes = this.#partialChunks = 0;
    if (this.#isStopped) return;
    if (message.length > this.handler.maxBytes) {
      this.#refuse();
    } else if (message.length <= SMALL_INPUT_BYTES && this.#queue.length === 0) {
      this.handler.handle(message);
    } else {
      this.#queuedBytes += message.length + CHUNK_BYTES;
      if (this.#queue.push(message) === 1) this.#pauseUntil(this.#handleQueue());
    }
  }

  async #handleQueue(): Promise<void> {
    while (this.#queue.length > 0) {
      await this.endpoint.turns.wait(this.connection.clientId);
      const message = this.#queue.shift();
      if (!message) return;
      this.#queuedBytes -= message.length + CHUNK_BYTES;
      this.handler.handle(message);
      this.#updateCharge();
    }
  }

  #afterChunk(bytes: number): void {
    const { endpoint, connection } = this;
    if (this.#isStopped) return;
    // `ws` enforces the largest limit itself. A frame's header and a ping may come on top of a message.
    if (this.#partialBytes > this.handler.maxBytes + CONTROL_BYTES) this.#refuse();
    else this.#updateCharge();
    if (bytes > SMALL_INPUT_BYTES) this.#pauseUntil(endpoint.turns.wait(connection.clientId));
    if (!connection.isBackedUp) return;
    if (endpoint.budget.refusal(accountOf(connection.clientId, 'answers'))) this.socket.terminate();
    else this.#pauseUntil(new Promise<void>((resolve) => connection.isReady(resolve, this) && resolve()));
  }

  #updateCharge(): void {
    const bytes = this.#partialBytes + this.#partialChunks * CHUNK_BYTES + this.#queuedBytes;
    try {
      if (bytes > SMALL_INPUT_BYTES && !this.#isStopped) {
        this.#charge ??= this.endpoint.budget.charge(accountOf(this.connection.clientId, 'incoming'), 0);
        this.#charge.resize(bytes);
      } else {
        this.#charge?.release();
        this.#charge = undefined;
      }
    } catch (refusal) {
      this.#refuse(refusal as ClientError);
    }
  }

  /** What `ws` has buffered stays charged for, and no more is read, until the socket has closed. */
  #refuse(refusal?: ClientError): void {
    this.#isStopped = true;
    this.#queue = [];
    this.handler.refuse(refusal);
    this.#pauseUntil(new Promise(() => {}));
  }

  #pauseUntil(done: Promise<void>): void {
    if (this.#pauses++ === 0) this.socket.pause();
    void done.then(() => --this.#pauses === 0 && this.socket.resume());
  }
}
