import { type EventEmitter, once } from 'node:events';
import {
  createServer,
  type IncomingMessage,
  type Server,
  type ServerOptions,
  type ServerResponse,
} from 'node:http';
import { type AddressInfo, isIPv6, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { hasTokenKey } from '../access/tokens.ts';
import { messageOf, OperatorError } from '../errors.ts';
import type { Settings } from '../settings.ts';
import { isLoopback } from './origins.ts';
import { GRAPHQL_PATH, respondNotFound } from './respond.ts';
import { isOurUpgrade, type Router } from './router.ts';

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

interface Interception {
  /** Whether the server has a listener of its own for what the handler leaves. */
  hasOthers(): boolean;
  undo(): void;
}

/** Puts a handler before an event's listeners, which then get only what it leaves. */
function intercept<Args extends unknown[]>(
  server: EventEmitter,
  event: 'request' | 'upgrade',
  handle: (...args: Args) => boolean,
): Interception {
  const theirs = server.listeners(event);
  const ours = (...args: Args): void => {
    if (!handle(...args)) for (const listener of theirs) listener.apply(server, args);
  };
  server.removeAllListeners(event).on(event, ours);
  return {
    hasOthers: () => theirs.length > 0 || server.listeners(event).at(-1) !== ours,
    undo(): void {
      server.off(event, ours);
      for (const listener of theirs.toReversed()) server.prependListener(event, listener);
    },
  };
}

/** Serves the gateway's routes on a server, whose own handlers keep every other path. */
export function attach(
  server: Server & Pick<ServerOptions, 'shouldUpgradeCallback'>,
  router: Router,
): Listener {
  const requests = intercept(server, 'request', (request: IncomingMessage, response: ServerResponse) => {
    if (router.request(request, response)) return true;
    if (!requests.hasOthers()) respondNotFound(response);
    return false;
  });
  const upgrades = intercept(server, 'upgrade', router.upgrade);
  // Some ordinary requests merely offer an upgrade, as those of Java's client and `curl --http2` do.
  const { shouldUpgradeCallback } = server;
  server.shouldUpgradeCallback = (request) =>
    isOurUpgrade(request) || (upgrades.hasOthers() && Boolean(shouldUpgradeCallback?.call(server, request)));
  return {
    get url(): string {
      const { address, port } = (server.address() ?? {}) as Partial<AddressInfo>;
      if (address === undefined) return GRAPHQL_PATH;
      const host = ['::', '0.0.0.0'].includes(address) ? '127.0.0.1' : address;
      return `http://${isIPv6(host) ? `[${host}]` : host}:${port}${GRAPHQL_PATH}`;
    },
    async close(): Promise<void> {
      requests.undo();
      upgrades.undo();
      server.shouldUpgradeCallback = shouldUpgradeCallback;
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
  server.on('connection', (socket: Socket) => becomeIdle(socket.on('close', forget)));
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
