import { createClient as createSseClient } from 'graphql-sse';
import { createClient as createWsClient } from 'graphql-ws';
import { WebSocket } from 'ws';
import { until } from './wait.ts';

type Token = string | (() => string | Promise<string>);
type ClientOptions = { token?: Token; headers?: Record<string, string>; retry?: boolean };

async function authorization(token?: Token): Promise<Record<string, string>> {
  return token ? { authorization: `Bearer ${typeof token === 'string' ? token : await token()}` } : {};
}

/** One GraphQL request over plain HTTP: its result, with the `response` beside it. */
export async function post(url: string, query: string, variables?: object, options: ClientOptions = {}) {
  const response = await fetch(url, {
    method: 'POST',
    headers: {
      'content-type': 'application/json',
      ...(await authorization(options.token)),
      ...options.headers,
    },
    body: JSON.stringify({ query, variables }),
  });
  return Object.defineProperty(await response.json(), 'response', { value: response });
}

/** Records an operation. Errors that end it are recorded as a last result, as transports differ in that. */
function record(start) {
  let read = 0;
  const operation = {
    // biome-ignore lint/suspicious/noExplicitAny: results have whatever shape the test selects
    results: [] as any[],
    ended: false,
    /** The transport's own failure, if it had one. */
    failure: undefined as unknown,
    get last() {
      return operation.results.at(-1);
    },
    /** The next result that this method has not yet given. */
    async next() {
      await until(() => operation.results.length > read);
      return operation.results[read++];
    },
    /** Waits until the latest result passes the test, and gives it. */
    until: (test, timeoutMs?: number) =>
      until(() => operation.last && test(operation.last) && operation.last, timeoutMs),
    stop: () => {},
  };
  operation.stop = start({
    next: (result) => operation.results.push(result),
    error(failure) {
      if (Array.isArray(failure)) operation.results.push({ errors: failure });
      else operation.failure = failure;
      operation.ended = true;
    },
    complete() {
      operation.ended = true;
    },
  });
  return operation;
}

function wrap(client) {
  return {
    subscribe: (query: string, variables?: object) =>
      record((sink) => client.subscribe({ query, variables }, sink)),
    close: async () => client.dispose(),
  };
}

const retrying = (retry?: boolean) => ({ retryAttempts: retry ? 100 : 0 });
const briefly = () => new Promise<void>((resolve) => setTimeout(resolve, 100));

/** The stock graphql-ws client. All its operations share one socket. */
export function wsClient(url: string, { token, headers, retry }: ClientOptions = {}) {
  const closeCodes: number[] = [];
  const client = createWsClient({
    url: url.replace(/^http/, 'ws'),
    webSocketImpl: class extends WebSocket {
      constructor(address, protocol) {
        super(address, protocol, { headers });
      }
    },
    connectionParams: () => authorization(token),
    on: { closed: (event) => closeCodes.push((event as { code: number }).code) },
    ...retrying(retry),
    retryWait: briefly,
    shouldRetry: () => true,
  });
  return { ...wrap(client), closeCodes, close: async () => client.dispose()?.catch(() => {}) };
}

/** The stock graphql-sse client. */
export function sseClient(url: string, { token, headers, retry }: ClientOptions = {}) {
  const allHeaders = async () => ({ ...(await authorization(token)), ...headers });
  return wrap(createSseClient({ url, headers: allHeaders, ...retrying(retry), retry: briefly }));
}

/** Apollo's multipart subscriptions, read by the protocol's description. It never retries. */
export function multipartClient(url: string, { token, headers }: ClientOptions = {}) {
  const closed = new AbortController();
  async function read(body, sink, signal) {
    const response = await fetch(url, {
      method: 'POST',
      headers: {
        accept: 'multipart/mixed;subscriptionSpec="1.0", application/json',
        'content-type': 'application/json',
        ...(await authorization(token)),
        ...headers,
      },
      body: JSON.stringify(body),
      signal,
    });
    if (response.headers.get('content-type')?.includes('json')) return sink.next(await response.json());
    let unread = '';
    for await (const text of response.body?.pipeThrough(new TextDecoderStream()) ?? []) {
      const parts = (unread + text).split('\r\n--graphql');
      unread = parts.pop() ?? '';
      for (const { payload, errors } of parts
        .filter(Boolean)
        .map((part) => JSON.parse(part.split('\r\n\r\n')[1]))) {
        if (payload || errors) sink.next(payload ?? { errors });
      }
    }
  }
  return wrap({
    subscribe(body, sink) {
      const stopped = new AbortController();
      closed.signal.addEventListener('abort', () => stopped.abort(), { signal: stopped.signal });
      read(body, sink, stopped.signal).then(sink.complete, sink.error);
      return () => stopped.abort();
    },
    dispose: () => closed.abort(),
  });
}

/** Subscribes to one field under the alias `value`, and resolves once the first result is in. */
export async function watchValue(client: ReturnType<typeof wsClient>, field: string) {
  const operation = client.subscribe(`subscription { value: ${field} }`);
  await operation.next();
  return Object.assign(operation, {
    values: () => operation.results.map(({ data }) => data?.value),
    /** Waits for this value, with this staleness. */
    shows: (value: unknown, stale = false) =>
      operation.until(
        ({ data, extensions }) =>
          JSON.stringify(data?.value) === JSON.stringify(value) && extensions.live.stale === stale,
      ),
  });
}

export const TRANSPORTS = { WebSocket: wsClient, SSE: sseClient, multipart: multipartClient };
