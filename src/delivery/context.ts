import { setMaxListeners } from 'node:events';
import type { Caller } from '../access/caller.ts';
import type { Liveness } from './mailbox.ts';
import type { SharedStream } from './pump.ts';

/** What the transport, the resolvers and the executor tell each other about one running operation. */
export class Operation {
  /** What is known about each result that a query has read. */
  readonly served: Liveness[] = [];
  /** A subscription's events. They are ended with the operation, even if nobody came to read them. */
  source: AsyncIterator<unknown> | undefined;
  /** Set for a subscription on the fast path. The transport pumps this, and not the stream of results. */
  shared: SharedStream | undefined;
  #abort: AbortController | undefined;
  #abandoned = false;

  /** Aborted once the client has gone. Made on demand, as most operations never wait. */
  get signal(): AbortSignal {
    this.#abort ??= new AbortController();
    // Each field of a query listens.
    setMaxListeners(0, this.#abort.signal);
    if (this.#abandoned) this.#abort.abort();
    return this.#abort.signal;
  }

  adopt(source: AsyncIterator<unknown>): void {
    this.source = source;
    if (this.#abandoned) this.abandon();
  }

  abandon(): void {
    this.#abandoned = true;
    this.#abort?.abort();
    this.source?.return?.().catch(() => {});
  }
}

/** What every resolver's context holds, on every transport. */
export interface Context {
  readonly caller: Caller;
  readonly operation: Operation;
}
