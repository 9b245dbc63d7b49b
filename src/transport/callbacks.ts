import http from 'node:http';
import https from 'node:https';
import { Writable } from 'node:stream';
import type { ExecutionResult } from 'graphql';
import { type GraphQLParams, isAsyncIterable, type Plugin } from 'graphql-yoga';
import { z } from 'zod';
import { ClientError, messageOf, OperatorError } from '../errors.ts';
import type { Endpoint } from './endpoint.ts';
import type { HttpContext } from './http-context.ts';
import { type Format, writeStream } from './http-streams.ts';

const POST_TIMEOUT_MS = 10_000;
const SHORTEST_HEARTBEAT_MS = 100;

/** A fan-out opens many sockets at once, and the next one needs them again. They close before most servers would. */
const KEEP_ALIVE = { keepAlive: true, maxFreeSockets: Number.POSITIVE_INFINITY, timeout: 4000 };
const AGENTS = { http: new http.Agent(KEEP_ALIVE), https: new https.Agent(KEEP_ALIVE) };

const callbackSchema = z.object({
  callbackUrl: z.url().max(2000),
  subscriptionId: z.string().max(1000),
  verifier: z.string().max(1000),
  heartbeatIntervalMs: z.number().min(0).default(0),
});

type Callback = z.infer<typeof callbackSchema>;

/** Each write is the part of a body that all subscribers share; `post` puts this one's id before it. */
const action = (name: string, rest = ''): string => `"action":"${name}"${rest}}`;

const CALLBACK: Format = {
  next: (json) => action('next', `,"payload":${json}`),
  heartbeat: action('check'),
  end: (errors) => action('complete', errors ? `,"errors":${JSON.stringify(errors)}` : ''),
};

/**
 * Rejects unless the router takes the message. A redirect could lead off the allow-list, so it is a refusal.
 * `fetch` would copy the shared bytes for each subscriber.
 */
function post({ callbackUrl, subscriptionId, verifier }: Callback, rest: Buffer | string): Promise<void> {
  const own = `{"kind":"subscription","id":${JSON.stringify(subscriptionId)},"verifier":${JSON.stringify(verifier)},`;
  const headers = {
    'content-type': 'application/json',
    'content-length': Buffer.byteLength(own) + Buffer.byteLength(rest),
    'subscription-protocol': 'callback/1.0',
  };
  const url = new URL(callbackUrl);
  const [client, agent] = url.protocol === 'https:' ? [https, AGENTS.https] : [http, AGENTS.http];
  return new Promise((resolve, reject) => {
    const request = client.request(url, { method: 'POST', headers, agent });
    const timer = setTimeout(() => request.destroy(new Error('The router did not answer.')), POST_TIMEOUT_MS);
    request.on('error', reject).on('close', () => clearTimeout(timer));
    request.on('response', (response) => {
      const { statusCode = 0 } = response.resume();
      if (statusCode >= 200 && statusCode < 300) resolve();
      else reject(new Error(`The router answered ${statusCode}.`));
    });
    request.write(own);
    request.end(rest);
  });
}

function parsePrefix(prefix: string): URL {
  if (!/^https?:\/\//i.test(prefix) || !URL.canParse(prefix)) {
    throw new OperatorError(
      'LIVEHOUSE_CALLBACK_URLS (--callback-urls): expected URLs such as http://router:4000/callback',
    );
  }
  return new URL(prefix.replace(/\/?$/, '/'));
}

/** Apollo Router's HTTP callback protocol, version 1.0: results are posted to a URL that the router names. */
export function useCallbacks(endpoint: Endpoint): Plugin<object, HttpContext> {
  const allowed = endpoint.settings.callbackUrls.map(parsePrefix);

  function callbackOf(params: GraphQLParams | null): Callback | undefined {
    const extensions = params?.extensions;
    if (extensions?.subscription?.callbackUrl === undefined) return undefined;
    const { data } = callbackSchema.safeParse(extensions.subscription);
    if (!data) {
      throw new ClientError(
        'BAD_USER_INPUT',
        'extensions.subscription needs a callbackUrl, a subscriptionId and a verifier.',
      );
    }
    const { origin, pathname } = new URL(data.callbackUrl);
    if (!allowed.some((prefix) => prefix.origin === origin && `${pathname}/`.startsWith(prefix.pathname))) {
      throw new ClientError('FORBIDDEN', 'That callback URL is not in LIVEHOUSE_CALLBACK_URLS.');
    }
    return data;
  }

  /** Read before the operation starts, which drops its extensions. */
  const callbacks = new WeakMap<Request, Callback>();

  function postResults(
    context: HttpContext,
    callback: Callback,
    results: AsyncIterable<ExecutionResult>,
  ): void {
    const stream = new Writable({
      highWaterMark: 1,
      write: (rest, _, done) => void post(callback, rest).then(() => done(), done),
    });
    stream.on('error', (error) =>
      endpoint.log.debug({ cause: messageOf(error) }, 'callback subscription ended'),
    );
    stream.on('close', () => context.requestLifetime.release());
    const heartbeatMs = callback.heartbeatIntervalMs
      ? Math.max(callback.heartbeatIntervalMs, SHORTEST_HEARTBEAT_MS)
      : undefined;
    writeStream(endpoint, context, results, stream, { ...CALLBACK, heartbeatMs });
  }

  async function confirm(
    context: HttpContext,
    callback: Callback,
    results: AsyncIterable<ExecutionResult>,
  ): Promise<ExecutionResult> {
    const { res, requestLifetime } = context;
    try {
      await post(callback, CALLBACK.heartbeat);
    } catch (cause) {
      const message = 'The callback URL did not confirm the subscription.';
      return { errors: [new ClientError('BAD_USER_INPUT', message, { cause })] };
    }
    if (!requestLifetime.hasEnded) {
      requestLifetime.retain();
      // The router expects nothing before our answer.
      res.once('close', () => postResults(context, callback, results));
    }
    return { data: null };
  }

  return {
    onParams({ request, params }): void {
      const callback = callbackOf(params);
      if (callback) callbacks.set(request, callback);
    },
    onExecutionResult({ request, result, setResult, context }): Promise<void> | undefined {
      const callback = callbacks.get(request);
      if (!callback || !isAsyncIterable<ExecutionResult>(result)) return undefined;
      return confirm(context, callback, result).then(setResult);
    },
  };
}
