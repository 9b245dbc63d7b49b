import type { Writable } from 'node:stream';
import type { Caller } from '../access/caller.ts';
import { expiredError } from '../access/tokens.ts';
import { accountOf } from '../budget.ts';
import type { Message } from '../delivery/message.ts';
import type { SharedMemory, Use } from '../delivery/shared-memory.ts';
import type { ClientError } from '../errors.ts';
import type { Services } from '../services.ts';
import { LONGEST_TIMER_MS } from '../units.ts';

/** How long a client has to read our last words. */
const CLOSE_TIMEOUT_MS = 1000;
/** A client that leaves more messages than this unread, beyond the socket's buffer, is not read from either. */
const MAX_UNSENT = 256;

/** One transport's way to talk over a long-lived connection. */
export interface Channel {
  /** Its `close` ends the connection, and its buffer holds writers back. */
  readonly stream: Writable;
  readonly heartbeatMs?: number;
  sendHeartbeat(): void;
  /** Closes in the way that makes this transport's clients connect again. */
  askToReconnect(reason: ClientError): void;
}

/** What all transports share: heartbeats, backpressure, charging for unsent messages, and a token's expiry. */
export class Connection {
  readonly stream: Writable;
  #expiresAtMs = Number.POSITIVE_INFINITY;
  #isClosing = false;
  #unanswered = 0;
  #delayedClose: (() => void) | undefined;
  /** Both last until the next `drain`. The callbacks are grouped by who waits. */
  #waiting: Map<object, Set<() => void>> | undefined;
  #unsent: Use[] | undefined;
  /** Counts down to the token's expiry, then to the last words, then to the end. */
  #deadline: NodeJS.Timeout | undefined;
  readonly #heartbeat: NodeJS.Timeout;

  constructor(
    private readonly channel: Channel,
    /** The address, until the caller is known. */
    public clientId: string,
    private readonly services: Services,
    private readonly memory: SharedMemory,
  ) {
    const { heartbeatMs } = services.settings;
    this.stream = channel.stream;
    this.#heartbeat = setInterval(
      () => channel.sendHeartbeat(),
      Math.min(heartbeatMs, channel.heartbeatMs ?? heartbeatMs),
    );
    this.stream.on('drain', () => this.#drained());
  }

  /** It reads the clock, as the timer can be late on a busy node and no data may follow the expiry. */
  get isClosing(): boolean {
    return (
      this.#isClosing || (this.#expiresAtMs !== Number.POSITIVE_INFINITY && Date.now() >= this.#expiresAtMs)
    );
  }

  get isBackedUp(): boolean {
    return (this.#unsent?.length ?? 0) > MAX_UNSENT;
  }

  setCaller({ id, expiresAtMs }: Caller): void {
    this.clientId = id;
    this.#expiresAtMs = expiresAtMs;
    if (expiresAtMs !== Number.POSITIVE_INFINITY) this.#awaitExpiry();
  }

  /** Whether a message may be written now. If not, `resume` is called when the buffer drains or at `stopWaiting`. */
  isReady(resume: () => void, waiter: object): boolean {
    const { stream } = this;
    if (!stream.writableNeedDrain && !stream.writableEnded && !this.isClosing) return true;
    this.#waiting ??= new Map();
    this.#waiting.getOrInsert(waiter, new Set()).add(resume);
    return false;
  }

  stopWaiting(waiter: object): void {
    const callbacks = this.#waiting?.get(waiter) ?? [];
    this.#waiting?.delete(waiter);
    for (const resume of callbacks) resume();
  }

  /** Throws if the client has no budget for a message. One that another socket holds already costs nothing. */
  checkBudget(message: Message): void {
    const refusal =
      message.isLarge &&
      !this.memory.has(message) &&
      this.services.budget.refusal(accountOf(this.clientId, 'answers'));
    if (refusal) throw refusal;
  }

  /** Call it after each write. Most messages go to the kernel at once, and are never charged for. */
  chargeIfUnsent(message: Message): void {
    const { stream } = this;
    if (!stream.writableNeedDrain || stream.writableLength === 0) return;
    this.#unsent ??= [];
    this.#unsent.push(this.memory.use(message, message.memoryBytes, accountOf(this.clientId, 'answers')));
  }

  /** Puts off closing, for a while, until the function that it gives is called. */
  delayClose(): () => void {
    this.#unanswered++;
    return () => {
      if (--this.#unanswered === 0) this.#delayedClose?.();
    };
  }

  askToReconnect(reason: ClientError): void {
    this.close(() => this.channel.askToReconnect(reason));
  }

  /** Stops all messages but the answers that were promised, writes the last words, and soon destroys the stream. */
  close(writeLastWords: () => void): void {
    if (this.#isClosing) return;
    this.#isClosing = true;
    clearInterval(this.#heartbeat);
    const close = (): void => {
      this.#delayedClose = undefined;
      this.#setDeadline(CLOSE_TIMEOUT_MS, () => this.stream.destroy());
      if (!this.stream.writableEnded) writeLastWords();
    };
    this.#delayedClose = close;
    if (this.#unanswered === 0) close();
    else this.#setDeadline(this.services.settings.queryTimeoutMs, close);
  }

  /** For when the stream has closed. */
  dispose(): void {
    this.#isClosing = true;
    this.#delayedClose = undefined;
    clearInterval(this.#heartbeat);
    clearTimeout(this.#deadline);
    this.#releaseUnsent();
  }

  #drained(): void {
    const waiting = this.#waiting;
    this.#waiting = undefined;
    this.#releaseUnsent();
    for (const callbacks of waiting?.values() ?? []) for (const resume of callbacks) resume();
  }

  #releaseUnsent(): void {
    for (const use of this.#unsent ?? []) use.release();
    this.#unsent = undefined;
  }

  #awaitExpiry(): void {
    const leftMs = this.#expiresAtMs - Date.now();
    if (leftMs <= 0) this.askToReconnect(expiredError());
    else if (!this.#isClosing) this.#setDeadline(leftMs, () => this.#awaitExpiry());
  }

  #setDeadline(delayMs: number, act: () => void): void {
    clearTimeout(this.#deadline);
    this.#deadline = setTimeout(act, Math.min(delayMs, LONGEST_TIMER_MS));
  }
}
