import { GapError } from './diffs.ts';
import {
  type LiveError,
  type Payload,
  type Result,
  reasonOf,
  type SocketClient,
  watchSocket,
} from './socket.ts';

export interface State<Data> {
  /** The latest that is known. It stays when the connection goes. */
  readonly data: Data;
  /** False only while the gateway is connected and vouches for `data`. */
  readonly stale: boolean;
  /** Those of the last message, or why the connection or the subscription has ended. That a feed has left out rows stays. */
  readonly errors: readonly LiveError[];
  /** `closed` is for good: the gateway has refused the operation, or nobody listens to the store. */
  readonly connection: 'connecting' | 'connected' | 'reconnecting' | 'paused' | 'closed';
}

/** It is subscribed to the gateway for as long as it has listeners. */
export interface Store<Data> {
  readonly state: State<Data>;
  /** Calls the listener at once and with each new state, until the function that it gives is called. */
  subscribe(listener: (state: State<Data>) => void): () => void;
}

export interface WatchOptions<Variables = Record<string, unknown>> {
  readonly variables?: Variables;
  /** Needed only if the document has several operations. */
  readonly operationName?: string;
  /** Unsubscribes while the page is hidden, and catches up when it is shown. Default: false. */
  readonly pauseWhenHidden?: boolean;
  /** Called with each message as it came, as for a log. */
  onMessage?(result: Result): void;
}

/** What tells views and feeds apart. */
export interface Reader<Data> {
  readonly initial: Data;
  /** It is sent again as it is then, whenever the subscription starts anew. */
  readonly payload: Payload;
  readonly isFeed?: boolean;
  /** Gives the data after a message whose root field has this value. `isFirst` is true once after each new start. */
  read(value: unknown, data: Data, isFirst: boolean): Data;
}

const FIRST_RETRY_MS = 500;
const LONGEST_RETRY_MS = 5000;

/** The value of a message's one root field. */
export function valueIn({ data }: Result): unknown {
  return Object.values(data ?? {})[0];
}

/** A `vUpdates` message, as opposed to a view's own value. */
export function isEnvelope(value: unknown): value is { stale?: boolean } & Record<string, unknown> {
  return value instanceof Object && (('data' in value && 'stale' in value) || 'baseVersion' in value);
}

function isStale(result: Result): boolean {
  const value = valueIn(result);
  // A router may drop the extensions.
  return (
    (result.extensions as { live?: { stale: boolean } })?.live?.stale ??
    (isEnvelope(value) && value.stale === true)
  );
}

/** A failure in the application's code must not reach graphql-ws, which would close the socket for everyone. */
export function callSafely<Argument>(
  listener: ((argument: Argument) => void) | undefined,
  argument: Argument,
): void {
  try {
    listener?.(argument);
  } catch (error) {
    setTimeout(() => {
      throw error;
    });
  }
}

export function createStore<Data>(
  client: SocketClient,
  reader: Reader<Data>,
  { pauseWhenHidden, onMessage }: WatchOptions<unknown>,
): Store<Data> {
  const listeners = new Set<(state: State<Data>) => void>();
  const page = pauseWhenHidden ? globalThis.document : undefined;
  let state: State<Data> = { data: reader.initial, stale: true, errors: [], connection: 'connecting' };
  /** Ends the subscription, or the wait for the next try. */
  let stop: (() => void) | undefined;
  let retries = 0;
  let leftOut: readonly LiveError[] = [];

  function set(changes: Partial<State<Data>>): void {
    state = { ...state, ...changes };
    for (const listener of [...listeners]) callSafely(listener, state);
  }

  /** The last is ended only after the next has begun, so that the socket stays open. */
  function switchTo(next: (() => void) | undefined): void {
    const last = stop;
    stop = next;
    last?.();
  }

  function close(connection: 'paused' | 'closed', errors = state.errors): void {
    switchTo(undefined);
    set({ connection, errors, stale: true });
  }

  function markLost(errors: readonly LiveError[] | undefined): void {
    const isNew = state.connection === 'connected';
    set({
      stale: true,
      errors: errors ?? (isNew ? [] : state.errors),
      ...(isNew && { connection: 'reconnecting' }),
    });
  }

  function retry(errors: readonly LiveError[] | undefined, afterMs = 0): void {
    const pauseMs = Math.min(FIRST_RETRY_MS * 2 ** retries++, LONGEST_RETRY_MS) * (0.5 + Math.random() / 2);
    const timer = setTimeout(start, afterMs + pauseMs);
    // When another store gets through, this one need wait no longer, unless it was told to.
    const unwatch = watchSocket(client, { connected: () => afterMs > 0 || start(), lost() {} });
    switchTo(() => {
      clearTimeout(timer);
      unwatch();
    });
    markLost(errors);
  }

  function fail(failure: unknown): void {
    if (!Array.isArray(failure)) {
      const reason = reasonOf(failure);
      retry(reason && [reason]);
      return;
    }
    const { code, retryAfterMs } = (failure[0] as LiveError).extensions ?? {};
    if (code === 'UNAVAILABLE' || code === 'RATE_LIMITED') retry(failure, Number(retryAfterMs ?? 0));
    else close('closed', failure);
  }

  function start(): void {
    let [isCurrent, isFirst] = [true, true];
    function take(result: Result): void {
      callSafely(onMessage, result);
      try {
        const data = result.data ? reader.read(valueIn(result), state.data, isFirst) : state.data;
        isFirst &&= !result.data;
        retries = 0;
        if (reader.isFeed && result.data && result.errors) leftOut = result.errors;
        if (isCurrent)
          set({
            data,
            stale: !result.data || isStale(result),
            errors: result.errors ?? leftOut,
            connection: 'connected',
          });
      } catch (error) {
        if (error instanceof GapError) retry(undefined);
        else close('closed', [{ message: (error as Error).message }]);
      }
    }
    // If the client is set to reconnect by itself, it sends the payload again, and `error` is not called.
    const unwatch = watchSocket(client, {
      connected() {},
      lost(reason) {
        isFirst = true;
        markLost(reason && [reason]);
      },
    });
    const unsubscribe = client.subscribe(reader.payload, {
      next: (result) => isCurrent && take(result),
      error: (failure) => isCurrent && fail(failure),
      complete: () => isCurrent && close('closed'),
    });
    switchTo(() => {
      isCurrent = false;
      unwatch();
      unsubscribe();
    });
  }

  function followPage(): void {
    if (page?.hidden) {
      if (state.connection !== 'closed') close('paused');
    } else if (state.connection === 'paused') {
      start();
      set({ connection: 'connecting' });
    }
  }

  return {
    get state(): State<Data> {
      return state;
    },
    subscribe(listener): () => void {
      // Each call has a listener of its own, even if it passes the same function.
      const own = (next: State<Data>): void => listener(next);
      if (listeners.size === 0) {
        page?.addEventListener('visibilitychange', followPage);
        state = { ...state, connection: page?.hidden ? 'paused' : 'connecting', errors: [] };
        if (!page?.hidden) start();
      }
      listeners.add(own);
      callSafely(own, state);
      return () => {
        if (!listeners.delete(own) || listeners.size > 0) return;
        page?.removeEventListener('visibilitychange', followPage);
        close('closed');
      };
    },
  };
}
