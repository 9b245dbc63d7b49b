import type { Writable } from 'node:stream';
import type { ExecutionResult, GraphQLFormattedError } from 'graphql';
import { isAsyncIterable, type Plugin } from 'graphql-yoga';
import type { Context } from '../delivery/context.ts';
import { type Framing, formatError } from '../delivery/message.ts';
import type { ResultStream } from '../delivery/pump.ts';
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
  sendAway?(error: GraphQLFormattedError): string;
}

type HttpFormat = Format & { readonly contentType: string; readonly start: string };

const event: Framing = (json) => `event: next\ndata: ${json}\n\n`;

const SSE: HttpFormat = {
  contentType: 'text/event-stream; charset=utf-8',
  start: ':\n\n',
  next: event,
  heartbeat: ':\n\n',
  end: (errors) => `${errors ? event(JSON.stringify({ errors })) : ''}event: complete\ndata:\n\n`,
  // Breaking off without `complete` makes graphql-sse reconnect. The error is for the clients that do not.
  sendAway: (error) => event(JSON.stringify({ errors: [error] })),
};

const part: Framing = (json) => `\r\ncontent-type: application/json\r\n\r\n${json}\r\n--graphql`;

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
  { caller, operation }: Context,
  results: ResultStream,
  stream: Writable,
  format: Format,
): void {
  const connection = connections.add({
    stream,
    heartbeatMs: format.heartbeatMs,
    beat(): void {
      if (!stream.writableEnded && !stream.writableNeedDrain) stream.write(format.heartbeat);
    },
    sendAway: (reason) =>
      stream.end(format.sendAway?.(formatError(reason)) ?? format.end([formatError(reason)])),
  });
  const stop = pump(results, {
    isReady: (resume) => connection.isReady(resume),
    write(message): void {
      // Left to itself, Node would put off the write until after the dispatcher's slice, which then bounds nothing.
      stream.cork();
      stream.write(message.bytes(format.next));
      stream.uncork();
    },
    end(failure): void {
      if (!stream.writableEnded)
        stream.end(format.end(failure === undefined ? undefined : [formatError(mask(failure))]));
    },
  });
  stream.on('close', () => {
    stop();
    operation.abandon();
  });
  connection.expireAt(caller.expiresAtMs);
}

/** Serves subscriptions as server-sent events or as Apollo's multipart, straight onto Node's response. */
export function useHttpStreams(endpoint: Endpoint): Plugin<object, HttpContext> {
  const pending = new WeakMap<Request, { results: ResultStream; format: HttpFormat }>();
  return {
    onResultProcess({ request, result, resultProcessor, setResultProcessor, serverContext }): void {
      const { operation } = serverContext;
      if (!operation.isSubscription || !isAsyncIterable<ExecutionResult>(result)) return;
      const format = /subscriptionspec/i.test(request.headers.get('accept') ?? '') ? MULTIPART : SSE;
      // Yoga has found no processor if the client accepts no events either, and will say so.
      if (format === SSE && !resultProcessor) return;
      pending.set(request, { results: operation.shared ?? result, format });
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
