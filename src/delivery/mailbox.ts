import type { ClientError } from '../errors.ts';

/** What `extensions.live` says about a result. */
export interface Liveness {
  /** A feed has none. */
  readonly version?: number;
  readonly stale: boolean;
  readonly asOf: string;
}

/**
 * One message's worth of news, before any selection is applied. Hand the same object to every subscriber
 * who should get the same news: it is executed and encoded once per selection.
 */
export interface Update {
  /** The value of field `v`. */
  readonly data?: unknown;
  /** The value of field `vUpdates`. */
  readonly envelope?: object;
  readonly live?: Liveness;
  /** The length of a view's result as JSON. */
  readonly bytes?: number;
  /** Sent as `errors` beside the value: one for each row that was left out of it. */
  readonly rowErrors?: readonly ClientError[];
  /** Sent as `errors` instead of a value. The subscription stays open. */
  readonly error?: ClientError;
}

/** One subscriber's place in a view or feed. */
export interface Seat {
  /** What this subscriber should get next, if anything. Called only when it can be sent at once. */
  take(): Update | undefined;
  /** Called once, when the subscription ends. */
  leave(): void;
}

const DONE: IteratorReturnResult<undefined> = { done: true, value: undefined };

/**
 * Where a subscriber pulls its updates. It stores none: it asks its seat at the moment of reading, so a
 * slow reader costs no memory and gets what is newest then.
 *
 * Hand-written, because a generator's `return()` would wait behind a pending `next()`.
 */
export class Mailbox implements AsyncIterableIterator<Update> {
  /** Set by the one reader, to learn that `take` may have something or that the mailbox has closed. */
  onWake: (() => void) | undefined;
  /** Why the subscription was ended from our side. */
  failure: ClientError | undefined;
  #seat: Seat | undefined;

  constructor(seat: Seat) {
    this.#seat = seat;
  }

  get closed(): boolean {
    return this.#seat === undefined;
  }

  take(): Update | undefined {
    return this.#seat?.take();
  }

  /** Says that the seat may have news. Cheap, and safe to call when it has none. */
  wake(): void {
    this.onWake?.();
  }

  /** Ends the subscription, with an error for the client if one is given. Safe to call twice. */
  close(failure?: ClientError): void {
    const seat = this.#seat;
    if (!seat) return;
    this.#seat = undefined;
    this.failure = failure;
    seat.leave();
    this.wake();
  }

  async next(): Promise<IteratorResult<Update>> {
    while (!this.closed) {
      const value = this.take();
      if (value) return { done: false, value };
      await new Promise<void>((resolve) => {
        this.onWake = resolve;
      });
    }
    const { failure } = this;
    this.failure = undefined;
    if (failure) throw failure;
    return DONE;
  }

  async return(): Promise<IteratorResult<Update>> {
    this.close();
    return DONE;
  }

  [Symbol.asyncIterator](): this {
    return this;
  }
}
