import type { Duplex } from 'node:stream';
import type { WebSocket } from 'ws';
import { accountOf, type Charge } from '../budget.ts';
import type { ClientError } from '../errors.ts';
import { FrameMarker, inflate } from './compression.ts';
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
  readonly deflates: boolean;
  /** An error stands for a message that cannot be inflated. */
  handle(message: Buffer | Error): void;
  /** Closes the socket, because a message is over `maxBytes` or, with a refusal, does not fit the budget. */
  refuse(refusal?: ClientError): void;
}

interface Received {
  readonly bytes: Buffer;
  readonly isDeflated: boolean;
}

/**
 * Passes a WebSocket's messages on in order. A small one is handled at once. A large one is charged for while
 * it arrives, and waits for the client's turn. The socket is not read while messages wait, after a burst of
 * them, or while the client leaves many replies unread. A compressed message is kept as it came until it is
 * handled, and the limits hold for what it inflates to.
 */
export class WebSocketReader {
  /** What has come since the last whole message. */
  #partialBytes = 0;
  #partialChunks = 0;
  /** How much the messages in this piece of input may still inflate to, before they wait for a turn. */
  #inflatableBytes = 0;
  #queue: Received[] = [];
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
    const marker = handler.deflates ? new FrameMarker() : undefined;
    // `ws` has its own listener between these two.
    stream.prependListener('data', (chunk) => {
      this.#partialBytes += chunk.length;
      this.#partialChunks++;
      this.#inflatableBytes = SMALL_INPUT_BYTES;
      marker?.mark(chunk);
    });
    stream.on('data', (chunk) => this.#afterChunk(chunk.length));
    socket.on('message', (bytes, isBinary) =>
      this.#receive({ bytes: bytes as Buffer, isDeflated: handler.deflates && isBinary }),
    );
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

  #receive(message: Received): void {
    this.#partialBytes = this.#partialChunks = 0;
    if (this.#isStopped) return;
    if (message.bytes.length > this.handler.maxBytes) {
      this.#refuse();
      return;
    }
    const limit = message.isDeflated ? this.#inflatableBytes : SMALL_INPUT_BYTES;
    const small = this.#queue.length === 0 && contentOf(message, Math.min(limit, this.handler.maxBytes));
    if (small) {
      this.#inflatableBytes -= CHUNK_BYTES + (small instanceof Error ? 0 : small.length);
      this.handler.handle(small);
    } else {
      this.#queuedBytes += message.bytes.length + CHUNK_BYTES;
      if (this.#queue.push(message) === 1) this.#pauseUntil(this.#handleQueue());
    }
  }

  async #handleQueue(): Promise<void> {
    while (this.#queue.length > 0) {
      await this.endpoint.turns.wait(this.connection.clientId);
      const message = this.#queue.shift();
      if (!message) return;
      this.#queuedBytes -= message.bytes.length + CHUNK_BYTES;
      const content = contentOf(message, this.handler.maxBytes);
      if (!content) return this.#refuse();
      this.handler.handle(content);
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

/** Undefined if it has more than `maxBytes`. */
function contentOf({ bytes, isDeflated }: Received, maxBytes: number): Buffer | Error | undefined {
  if (bytes.length > maxBytes) return undefined;
  try {
    return isDeflated ? inflate(bytes, maxBytes) : bytes;
  } catch (error) {
    return error as Error;
  }
}
