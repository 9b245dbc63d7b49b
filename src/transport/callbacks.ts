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

const callbackSchema = z.object({
  callbackUrl: z.url(),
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

/** Rejects unless the router takes the message. A redirect could lead off the allow-list, so it is a refusal. */
async function post(
  { callbackUrl, subscriptionId, verifier }: Callback,
  rest: Buffer | string,
): Promise<void> {
  const response = await fetch(callbackUrl, {
    method: 'POST',
    headers: { 'content-type': 'application/json', 'subscription-protocol': 'callback/1.0' },
    body: `{"kind":"subscription","id":${JSON.stringify(subscriptionId)},"verifier":${JSON.stringify(verifier)},${rest}`,
    redirect: 'error',
    signal: AbortSignal.timeout(POST_TIMEOUT_MS),
  });
  await response.body?.cancel();
  if (!response.ok) throw new Error(`The router answered ${response.status}.`);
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

  function callbackOf({ extensions }: GraphQLParams): Callback | undefined {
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

  return {
    onParams: ({ params }) => void callbackOf(params),

    onExecutionResult({ result, setResult, context }): Promise<void> | undefined {
      const callback = context.operation.isSubscription && callbackOf(context.params);
      if (!callback || !isAsyncIterable<ExecutionResult>(result)) return undefined;
      const { operation, res } = context;
      const start = (): void => {
        const stream = new Writable({
          highWaterMark: 1,
          write: (rest, _, done) => void post(callback, rest).then(() => done(), done),
        });
        stream.on('error', (error) =>
          endpoint.log.debug({ cause: messageOf(error) }, 'callback subscription ended'),
        );
        const heartbeatMs = callback.heartbeatIntervalMs
          ? Math.max(callback.heartbeatIntervalMs, SHORTEST_HEARTBEAT_MS)
          : undefined;
        writeStream(endpoint, context, operation.shared ?? result, stream, { ...CALLBACK, heartbeatMs });
      };
      return post(callback, CALLBACK.heartbeat).then(
        () => {
          if (res.destroyed) return;
          operation.outlivesRequest = true;
          // The router expects nothing before our answer.
          res.once('close', start);
          setResult({ data: null });
        },
        (cause) => {
          const error = new ClientError(
            'BAD_USER_INPUT',
            'The callback URL did not confirm the subscription.',
            { cause },
          );
          setResult({ errors: [endpoint.mask(error)] });
        },
      );
    },
  };
}
