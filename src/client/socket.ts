export interface LiveError {
  readonly message: string;
  readonly extensions?: { readonly code?: unknown; readonly retryAfterMs?: unknown };
}

/** One message of a subscription. */
export interface Result {
  readonly data?: Record<string, unknown> | null;
  readonly errors?: readonly LiveError[];
  readonly extensions?: unknown;
}

export interface Payload {
  query: string;
  operationName?: string | null;
  variables?: Record<string, unknown> | null;
}

export interface Sink {
  next(result: Result): void;
  error(failure: unknown): void;
  complete(): void;
}

/** As much of a graphql-ws client as is used here. */
export interface SocketClient {
  subscribe(payload: Payload, sink: Sink): () => void;
  on(
    event: 'connecting' | 'opened' | 'connected' | 'message' | 'closed' | 'error',
    listener: (detail: unknown) => void,
  ): () => void;
  terminate(): void;
}

export interface SocketListener {
  connected(): void;
  /** `reason` is undefined if the network gave none. */
  lost(reason: LiveError | undefined): void;
}

/** A socket that has been silent for this long gets a ping. One that stays so for as long again is given up. */
const SILENCE_MS = 5000;
/** A large message looks like silence too. So for this long after a socket was given up, the next gets twice the time. */
const PATIENT_MS = 120_000;
const LONGEST_PATIENCE_MS = 60_000;
const FORBIDDEN = 4403;
const TERMINATED = 4499;

const watched = new WeakMap<SocketClient, Set<SocketListener>>();

/** Tells when a client's socket comes and goes. A network can die without closing it, so silence counts as a loss. */
export function watchSocket(client: SocketClient, listener: SocketListener): () => void {
  const listeners = watched.get(client) ?? startWatching(client);
  listeners.add(listener);
  return () => void listeners.delete(listener);
}

export function reasonOf(event: unknown): LiveError | undefined {
  const {
    code,
    reason,
    message = reason,
  } = (event ?? {}) as { code?: number; reason?: string; message?: string };
  if (!message || code === 1000) return undefined;
  if (code === TERMINATED) return { message: 'The gateway does not answer.' };
  return code === FORBIDDEN ? { message, extensions: { code: 'UNAUTHENTICATED' } } : { message };
}

/** Lasts as long as the client, but has a timer only while that has a socket. */
function startWatching(client: SocketClient): Set<SocketListener> {
  const listeners = new Set<SocketListener>();
  let timer: ReturnType<typeof setTimeout> | undefined;
  let heardAtMs = 0;
  let patience = { forMs: SILENCE_MS, untilMs: 0 };
  // If the client was connected before, its socket is out of reach. But any answer shows life, even a refusal.
  let ping = (): void => {
    const stop: () => void = client.subscribe(
      { query: '{ __typename }' },
      { next() {}, error: () => stop(), complete() {} },
    );
  };

  function expect(withinMs: number, otherwise: () => void): void {
    const sinceMs = heardAtMs;
    clearTimeout(timer);
    timer = setTimeout(() => (heardAtMs === sinceMs ? otherwise() : awaitMessage()), withinMs);
  }
  const patienceMs = (): number => (performance.now() < patience.untilMs ? patience.forMs : SILENCE_MS);
  function giveUp(): void {
    if (listeners.size > 0) {
      patience = {
        forMs: Math.min(2 * patienceMs(), LONGEST_PATIENCE_MS),
        untilMs: performance.now() + PATIENT_MS,
      };
      client.terminate();
    } else awaitMessage();
  }
  const awaitMessage = (): void =>
    expect(Math.max(0, heardAtMs + SILENCE_MS - performance.now()) || SILENCE_MS, () => {
      if (listeners.size > 0) ping();
      expect(patienceMs(), giveUp);
    });
  const lost = (event: unknown): void => {
    clearTimeout(timer);
    for (const listener of [...listeners]) listener.lost(reasonOf(event));
  };

  const awaitGreeting = (): void => expect(2 * SILENCE_MS, giveUp);
  // Outside a page it may be a socket of `ws`, which throws uncaught if it is closed before it has opened.
  client.on('connecting', () => ('document' in globalThis ? awaitGreeting() : clearTimeout(timer)));
  client.on('opened', awaitGreeting);
  client.on('connected', (socket) => {
    ping = () => (socket as { send(text: string): void }).send('{"type":"ping"}');
    awaitMessage();
    for (const listener of [...listeners]) listener.connected();
  });
  client.on('message', () => {
    heardAtMs = performance.now();
  });
  client.on('closed', lost);
  client.on('error', lost);
  awaitMessage();
  watched.set(client, listeners);
  return listeners;
}
