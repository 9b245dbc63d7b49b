import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { type AddressInfo, isIPv6, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { hasTokenKey } from '../access/tokens.ts';
import { messageOf, OperatorError } from '../errors.ts';
import type { Settings } from '../settings.ts';
import { isLoopback } from './origins.ts';
import { GRAPHQL_PATH, respondNotFound } from './respond.ts';
import type { Router } from './router.ts';

/** Longer than a load balancer's usual minute, so that it is never the one surprised by a closed socket. */
const KEEP_ALIVE_MS = 65_000;
/** Room for a whole audience that reconnects at once. The kernel may allow less. */
const BACKLOG = 8192;
const CLOSE_POLL_MS = 20;
/** The most that a socket can take before its request is whole, with no more than this many headers. */
const MAX_HEADERS = 200;
const IDLE_SOCKET_BYTES = 32 * 1024;
/** The share of `memoryBytes` that such sockets may take. */
const IDLE_SHARE = 1 / 2;

export interface Listener {
  readonly url: string;
  /** Stops taking requests, and waits for those under way. */
  close(): Promise<void>;
}

/** Puts a handler before an event's listeners, which then get only what it leaves. Gives the way to undo that. */
function intercept<Args extends unknown[]>(
  server: Server,
  event: 'request' | 'upgrade',
  handle: (...args: Args) => boolean,
  otherwise: (...args: Args) => void,
): () => void {
  const theirs = server.listeners(event) as ((...args: Args) => void)[];
  const ours = (...args: Args): void => {
    if (handle(...args)) return;
    for (const listener of theirs) listener.apply(server, args);
    if (theirs.length === 0 && server.listeners(event).at(-1) === ours) otherwise(...args);
  };
  type AnyListener = (...args: unknown[]) => void;
  server.removeAllListeners(event).on(event, ours as AnyListener);
  return () => {
    server.off(event, ours as AnyListener);
    for (const listener of theirs.toReversed()) server.prependListener(event, listener as AnyListener);
  };
}

/**
 * Once anything listens for upgrades, Node no longer serves the ordinary requests that merely offer one, as
 * Java's client and `curl --http2` do. This hands such a request back without the offer.
 */
function declineUpgrade(server: Server, request: IncomingMessage, stream: Duplex, head: Buffer): void {
  const {
    method,
    url,
    httpVersion,
    headersDistinct: { upgrade: _, ...headers },
  } = request;
  const lines = Object.entries(headers).flatMap(([name, values = []]) =>
    values.map((value) => `${name}: ${value}\r\n`),
  );
  stream.unshift(
    Buffer.concat([
      Buffer.from(`${method} ${url} HTTP/${httpVersion}\r\n${lines.join('')}\r\n`, 'latin1'),
      head,
    ]),
  );
  server.emit('encrypted' in stream ? 'secureConnection' : 'connection', stream);
}

/** Serves the gateway's routes on a server, whose own handlers keep every other path. */
export function attach(server: Server, router: Router): Listener {
  const undo = [
    intercept(server, 'request', router.request, (_: IncomingMessage, response: ServerResponse) =>
      respondNotFound(response),
    ),
    intercept(server, 'upgrade', router.upgrade, (request: IncomingMessage, stream: Duplex, head: Buffer) =>
      declineUpgrade(server, request, stream, head),
    ),
  ];
  return {
    get url(): string {
      const { address, port } = (server.address() ?? {}) as Partial<AddressInfo>;
      if (address === undefined) return GRAPHQL_PATH;
      const host = ['::', '0.0.0.0'].includes(address) ? '127.0.0.1' : address;
      return `http://${isIPv6(host) ? `[${host}]` : host}:${port}${GRAPHQL_PATH}`;
    },
    async close(): Promise<void> {
      for (const step of undo) step();
    },
  };
}

/**
 * A socket between requests belongs to no client yet. Beyond `maxIdle` of them, the one that has waited longest
 * is closed. Gives a function that tells whether any request is unanswered.
 */
function trackSockets(server: Server, maxIdle: number): () => boolean {
  const idle = new Set<Duplex>();
  const unanswered = new Map<Duplex, number>();
  function forget(this: Duplex): void {
    idle.delete(this);
    unanswered.delete(this);
  }
  function becomeIdle(socket: Duplex): void {
    unanswered.delete(socket);
    if (!socket.destroyed) idle.add(socket);
    if (idle.size <= maxIdle) return;
    const [oldest = socket] = idle;
    idle.delete(oldest);
    oldest.destroy();
  }
  // A socket whose upgrade was declined is announced a second time.
  server.on('connection', (socket: Socket) => becomeIdle(socket.off('close', forget).on('close', forget)));
  server.prependListener('upgrade', (_, socket) => idle.delete(socket));
  server.prependListener('request', ({ socket }, response) => {
    idle.delete(socket);
    if (!socket.destroyed) unanswered.set(socket, (unanswered.get(socket) ?? 0) + 1);
    response.on('close', () => {
      const left = (unanswered.get(socket) ?? 1) - 1;
      if (left > 0) unanswered.set(socket, left);
      else becomeIdle(socket);
    });
  });
  return () => unanswered.size > 0;
}

/** Starts a server of our own. */
export async function listen(settings: Settings, router: Router): Promise<Listener> {
  const { host, port, allowAnonymous, queryTimeoutMs, memoryBytes } = settings;
  if (!isLoopback(host) && !hasTokenKey(settings) && !allowAnonymous) {
    throw new OperatorError(
      `On ${host}, anyone could read the views. Set LIVEHOUSE_JWT_SECRET or LIVEHOUSE_JWKS_URL, or pass --allow-anonymous.`,
    );
  }
  const server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS });
  const attached = attach(server, router);
  server.maxHeadersCount = MAX_HEADERS;
  const isAnswering = trackSockets(server, (memoryBytes * IDLE_SHARE) / IDLE_SOCKET_BYTES);
  try {
    await once(server.listen({ host, port, backlog: BACKLOG }), 'listening');
  } catch (cause) {
    const inUse = (cause as NodeJS.ErrnoException).code === 'EADDRINUSE';
    const why = inUse ? 'the port is in use. Choose another with --port.' : messageOf(cause);
    throw new OperatorError(`Cannot listen on ${host}:${port}: ${why}`, { cause });
  }
  return {
    url: attached.url,
    async close(): Promise<void> {
      const closed = once(server.close(), 'close');
      // Node would also wait for connections that have yet to send a request, as browsers keep them.
      const deadlineMs = Date.now() + queryTimeoutMs;
      while (isAnswering() && Date.now() < deadlineMs) await sleep(CLOSE_POLL_MS);
      server.closeAllConnections();
      await closed;
    },
  };
}
