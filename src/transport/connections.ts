import { once } from 'node:events';
import type { Writable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { expiredError } from '../access/tokens.ts';
import { ClientError } from '../errors.ts';
import { registerGauge } from '../monitoring.ts';
import type { Services } from '../services.ts';
import type { Settings } from '../settings.ts';
import { LONGEST_TIMER_MS } from '../units.ts';

/** A drain takes this long for each connection, up to its limit, so that a few are not kept waiting. */
const DRAIN_STEP_MS = 50;
/** How long a client has to read our goodbye. */
const GOODBYE_MS = 1000;

/** One transport's way to talk over a long-lived connection. */
export interface Link {
  /** Its `close` ends the connection, and its buffer holds writers back. */
  readonly stream: Writable;
  readonly heartbeatMs?: number;
  beat(): void;
  /** Closes in the way that makes this transport's clients connect again. */
  sendAway(reason: ClientError): void;
}

function shutdownError(): ClientError {
  return new ClientError('UNAVAILABLE', 'The gateway is shutting down.', { retryAfterMs: 1000 });
}

/** What all transports share: heartbeats, holding writers back, and the end when a token expires. */
export class Connection {
  #expiresAtMs = Number.POSITIVE_INFINITY;
  #isLeaving = false;
  #unanswered = 0;
  #sayGoodbye: (() => void) | undefined;
  #waiting: Set<() => void> | undefined;
  /** Counts down to the token's expiry, then to the goodbye, then to the end. */
  #deadline: NodeJS.Timeout | undefined;
  readonly #heartbeat: NodeJS.Timeout;

  constructor(
    readonly link: Link,
    private readonly settings: Settings,
  ) {
    const { heartbeatMs } = settings;
    this.#heartbeat = setInterval(() => link.beat(), Math.min(heartbeatMs, link.heartbeatMs ?? heartbeatMs));
  }

  /** It reads the clock, as the timer can be late on a busy node and no data may follow the expiry. */
  get isLeaving(): boolean {
    return (
      this.#isLeaving || (this.#expiresAtMs !== Number.POSITIVE_INFINITY && Date.now() >= this.#expiresAtMs)
    );
  }

  expireAt(expiresAtMs: number): void {
    if (expiresAtMs === Number.POSITIVE_INFINITY || this.#isLeaving) return;
    this.#expiresAtMs = expiresAtMs;
    const leftMs = expiresAtMs - Date.now();
    if (leftMs <= 0) this.sendAway(expiredError());
    else this.#setDeadline(leftMs, () => this.expireAt(expiresAtMs));
  }

  /** Whether a message may be written now. If it is only the buffer that is full, `resume` is called later. */
  isReady(resume: () => void): boolean {
    const { stream } = this.link;
    if (this.isLeaving || stream.writableEnded) return false;
    if (!stream.writableNeedDrain) return true;
    if (!this.#waiting) {
      const waiting = new Set<() => void>();
      this.#waiting = waiting;
      stream.once('drain', () => {
        this.#waiting = undefined;
        for (const waiter of waiting) waiter();
      });
    }
    this.#waiting.add(resume);
    return false;
  }

  /** Puts off any goodbye, for a while, until the function that it gives is called. */
  stayForAnswer(): () => void {
    this.#unanswered++;
    return () => {
      if (--this.#unanswered === 0) this.#sayGoodbye?.();
    };
  }

  sendAway(reason: ClientError): void {
    if (this.#isLeaving) return;
    this.dispose();
    const { link } = this;
    const sayGoodbye = (): void => {
      this.#sayGoodbye = undefined;
      this.#setDeadline(GOODBYE_MS, () => link.stream.destroy());
      if (!link.stream.writableEnded) link.sendAway(reason);
    };
    this.#sayGoodbye = sayGoodbye;
    if (this.#unanswered === 0) sayGoodbye();
    else this.#setDeadline(this.settings.queryTimeoutMs, sayGoodbye);
  }

  dispose(): void {
    this.#isLeaving = true;
    this.#sayGoodbye = undefined;
    clearInterval(this.#heartbeat);
    clearTimeout(this.#deadline);
  }

  #setDeadline(delayMs: number, act: () => void): void {
    clearTimeout(this.#deadline);
    this.#deadline = setTimeout(act, Math.min(delayMs, LONGEST_TIMER_MS));
  }
}

/** The open connections of all transports. */
export class Connections {
  draining = false;
  readonly #open = new Set<Connection>();

  constructor(private readonly services: Services) {
    const help = 'Open WebSockets, streams and callback subscriptions.';
    registerGauge(services.registry, 'livehouse_connections', help, () => this.count);
  }

  get count(): number {
    return this.#open.size;
  }

  /** Why no connection can be taken now, if none can. */
  refusal(): ClientError | undefined {
    const { maxConnections } = this.services.settings;
    if (this.draining) return shutdownError();
    if (this.#open.size < maxConnections) return undefined;
    const message = `The gateway is at its limit of ${maxConnections} connections.`;
    return new ClientError('UNAVAILABLE', message, { retryAfterMs: 5000 });
  }

  add(link: Link): Connection {
    const connection = new Connection(link, this.services.settings);
    this.#open.add(connection);
    link.stream.on('close', () => {
      connection.dispose();
      this.#open.delete(connection);
    });
    return connection;
  }

  /** Sends everyone away, a few at a time, so that the other nodes are not hit by all at once. */
  async drain(): Promise<void> {
    this.draining = true;
    const stepMs = Math.min(DRAIN_STEP_MS, this.services.settings.drainMs / this.#open.size);
    let atMs = performance.now();
    for (const connection of this.#open) {
      if (atMs > performance.now()) await sleep(atMs - performance.now());
      atMs += stepMs;
      if (this.#open.has(connection)) connection.sendAway(shutdownError());
    }
    await Promise.allSettled([...this.#open].map(({ link }) => once(link.stream, 'close')));
  }
}
