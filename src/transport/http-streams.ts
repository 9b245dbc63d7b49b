import type { Writable } from 'node:stream';
import type { ExecutionResult, GraphQLFormattedError } from 'graphql';
import { isAsyncIterable, type Plugin } from 'graphql-yoga';
import { type Framing, formatError } from '../delivery/message.ts';
import type { Channel } from './connection.ts';
import type { Endpoint } from './endpoint.ts';
import type { HttpContext } from './http-context.ts';

/** How a subscription's messages are written to a stream of bytes. */
export interface Format {
  readonly next: Framing;
  readonly heartbeat: string;
  readonly heartbeatMs?: number;
  /** The last words of a subscription that is over. */
  end(errors: readonly GraphQLFormattedError[] | undefined): string;
  /** The last words to a client that should connect again. Default: as for `end`. */
  reconnect?(error: GraphQLFormattedError): string;
}

type HttpFormat = Format & { readonly contentType: string; readonly start: string };

const event = (json: string): string => `event: next\ndata: ${json}\n\n`;

const SSE: HttpFormat = {
  contentType: 'text/event-stream; charset=utf-8',
  start: ':\n\n',
  next: event,
  heartbeat: ':\n\n',
  end: (errors) => `${errors ? event(JSON.stringify({ errors })) : ''}event: complete\ndata:\n\n`,
  // Breaking off without `complete` makes graphql-sse reconnect. The error is for the clients that do not.
  reconnect: (error) => event(JSON.stringify({ errors: [error] })),
};

const part = (json: string): string => `\r\ncontent-type: application/json\r\n\r\n${json}\r\n--graphql`;

const MULTIPART: HttpFormat = {
  contentType: 'multipart/mixed;boundary="graphql";subscriptionSpec="1.0"',
  start: `\r\n--graphql${part('{}')}`,
  next: (json) => part(`{"payload":${json}}`),
  heartbeat: part('{}'),
  end: (errors) => `${errors ? part(JSON.stringify({ payload: null, errors })) : ''}--\r\n`,
};

/** Writes one subscription to a stream of its own, until either ends. */
export function writeStream(
  { connections, pump, mask }: Endpoint,
  { caller, requestLifetime }: HttpContext,
  results: AsyncIterable<ExecutionResult>,
  stream: Writable,
  format: Format,
): void {
  let isHeartbeatUnsent = false;
  const channel: Channel = {
    stream,
    heartbeatMs: format.heartbeatMs,
    sendHeartbeat(): void {
      // One is sent even behind other messages, as a router renews a subscription on nothing else.
      if (stream.writableEnded || isHeartbeatUnsent) return;
      isHeartbeatUnsent = true;
      stream.write(format.heartbeat, () => {
        isHeartbeatUnsent = false;
      });
    },
    askToReconnect: (reason) =>
      stream.end(format.reconnect?.(formatError(reason)) ?? format.end([formatError(reason)])),
  };
  const connection = connections.add(channel, caller.id);
  const stop = pump(results, {
    isReady: (resume) => connection.isReady(resume, channel),
    isClosing: () => connection.isClosing,
    write(message): void {
      connection.checkBudget(message);
      // Left to itself, Node would put off the write until after the dispatcher's slice, which then bounds nothing.
      stream.cork();
      stream.write(message.bytes(format.next));
      stream.uncork();
      connection.chargeIfUnsent(message);
    },
    end(failure): void {
      if (!stream.writableEnded)
        stream.end(format.end(failure === undefined ? undefined : [formatError(mask(failure))]));
    },
  });
  requestLifetime.onEnd(stop);
  connection.setCaller(caller);
}

function formatFor(request: Request): HttpFormat | undefined {
  const accept = request.headers.get('accept') || '*/*';
  if (/subscriptionspec/i.test(accept)) return MULTIPART;
  return /text\/event-stream|(text|\*)\/\*/i.test(accept) ? SSE : undefined;
}

/** Serves subscriptions as server-sent events or as Apollo's multipart, straight onto Node's response. */
export function useHttpStreams(endpoint: Endpoint): Plugin<object, HttpContext> {
  const pending = new WeakMap<Request, { results: AsyncIterable<ExecutionResult>; format: HttpFormat }>();
  return {
    onResultProcess({ request, result, setResultProcessor }): void {
      // Yoga refuses a client that accepts neither.
      const format = isAsyncIterable(result) && formatFor(request);
      if (!format) return;
      pending.set(request, { results: result as AsyncIterable<ExecutionResult>, format });
      const headers = {
        'content-type': format.contentType,
        'cache-control': 'no-cache, no-transform',
        'x-accel-buffering': 'no',
      };
      setResultProcessor((_, fetchApi) => new fetchApi.Response(null, { headers }), format.contentType);
    },

    /** Runs after CORS and the user's plugins have added their headers, and holds Yoga back until there is nothing left to answer. */
    onResponse({ request, response, serverContext }): Promise<void> | undefined {
      const { results, format } = pending.get(request) ?? {};
      const { res } = serverContext;
      if (!results || !format || res.destroyed) return undefined;
      response.headers.forEach((value, name) => {
        if (name !== 'content-length') res.appendHeader(name, value);
      });
      res.write(format.start);
      writeStream(endpoint, serverContext, results, res, format);
      return new Promise((resolve) => res.once('close', resolve));
    },
  };
}
