import { setMaxListeners } from 'node:events';
import type { Caller } from '../access/caller.ts';
import type { Update } from './mailbox.ts';
import { endStream, type SharedStream } from './pump.ts';

/** What the transport, the resolvers and the executor tell each other about one running operation. */
export class Operation {
  /** What the execution that is under way has read. */
  readonly served: Update[] = [];
  /** Set for a subscription on the fast path. The transport pumps this, and not the stream of results. */
  shared: SharedStream | undefined;
  /** The subscription goes on after its HTTP request has been answered. */
  outlivesRequest = false;
  #results: AsyncIterator<unknown> | undefined;
  #abort: AbortController | undefined;
  #abandoned = false;

  get isSubscription(): boolean {
    return this.#results !== undefined;
  }

  /** Aborted once the client has gone. Made on demand, as most operations never wait. */
  get signal(): AbortSignal {
    this.#abort ??= new AbortController();
    // Each field of a query listens.
    setMaxListeners(0, this.#abort.signal);
    if (this.#abandoned) this.#abort.abort();
    return this.#abort.signal;
  }

  /** Makes a subscription's results end with the operation, even if nobody comes to read them. */
  adopt(results: AsyncIterator<unknown>): void {
    this.#results = results;
    if (this.#abandoned) this.abandon();
  }

  abandon(): void {
    this.#abandoned = true;
    this.#abort?.abort();
    if (this.#results) void endStream(this.#results);
  }
}

/** What every resolver's context holds, on every transport. */
export interface Context {
  readonly caller: Caller;
  readonly operation: Operation;
}
