import { once } from 'node:events';
import * as http from 'node:http';
import { type AddressInfo, connect, createServer, type Server, type Socket } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { finished } from 'node:stream/promises';

/** A request to ClickHouse, as the proxy saw it. */
export interface SeenRequest {
  /** The statement, from the URL or the body. For a multipart body, all of it. */
  sql: string;
  /** Settings, `query_id` and `param_*`. */
  search: URLSearchParams;
  headers: http.IncomingHttpHeaders;
  body: string;
  /** True once it was answered or abandoned. */
  ended: boolean;
}

/** What a hook may do in place of passing things on: give its own answer, or cut the real one short. */
export type Tampering = { status: number; body: string; headers?: Record<string, string> } | 'cut';
/** The proxy waits for a hook, so a hook that waits is a delay. */
// biome-ignore lint/suspicious/noConfusingVoidType: most hooks return nothing
export type Hook = (request: SeenRequest) => void | Tampering | Promise<void | Tampering>;

interface Hooks {
  beforeRequest?: Hook;
  beforeResponse?: Hook;
  balance?: (request: SeenRequest) => string | undefined;
}

export type TestProxy = Awaited<ReturnType<typeof startProxy>>;

export interface ProxyOptions {
  /** The only URL parameters that are passed on, as by chproxy. Without `query_id`, each query gets a new id. */
  keptParameters?: readonly string[];
}

/** A TCP proxy that makes faults. For an `http:` target it also records requests and runs hooks on them. */
export async function startProxy(targetUrl: string, options: ProxyOptions = {}) {
  const target = new URL(targetUrl);
  const requests: SeenRequest[] = [];
  const hooks: Hooks = {};
  const relay = target.protocol === 'http:' ? createRelay(target, requests, hooks, options) : undefined;
  const upstreamPort = relay ? await listen(relay) : Number(target.port);

  const sockets = new Set<Socket>();
  const silenced = new WeakSet<Socket>();
  let state: 'open' | 'cut' | 'blackhole' = 'open';

  function forward(from: Socket, to: Socket) {
    sockets.add(from);
    if (state === 'blackhole') silenced.add(from);
    from.setNoDelay().on('error', () => {});
    from.on('data', (data) => silenced.has(from) || to.write(data));
    from.on('close', () => {
      sockets.delete(from);
      if (!silenced.has(from)) to.end();
    });
  }
  const server = createServer((client) => {
    if (state === 'cut') return void client.resetAndDestroy();
    const upstream = connect(upstreamPort, '127.0.0.1');
    forward(client, upstream);
    forward(upstream, client);
  });
  const url = new URL(targetUrl);
  url.port = String(await listen(server));

  function cut() {
    state = 'cut';
    for (const socket of sockets) socket.destroy();
  }

  return {
    url: url.href.replace(/\/$/, ''),
    requests,
    /** The recorded requests whose SQL holds `text`. */
    seen: (text: string | RegExp) =>
      requests.filter(({ sql }) => (typeof text === 'string' ? sql.includes(text) : text.test(sql))),
    /** Runs `hook` before ClickHouse gets each request. Call it with nothing to remove the hook. */
    beforeRequest(hook?: Hook) {
      hooks.beforeRequest = hook;
    },
    /** Runs `hook` when ClickHouse has answered in full, before the client gets any of it. */
    beforeResponse(hook?: Hook) {
      hooks.beforeResponse = hook;
    },
    /** Sends each request to the server whose URL `pick` gives, if it gives one. */
    balance(pick: Hooks['balance']) {
      hooks.balance = pick;
    },
    /** Closes every connection, and resets new ones. */
    cut,
    /** Drops all bytes and closes nothing. The connections that it catches stay dead after `restore`. */
    blackhole() {
      state = 'blackhole';
      for (const socket of sockets) silenced.add(socket);
    },
    /** Resets each of the present connections when it is next used, as a balancer does that has timed them out. */
    forgetConnections() {
      for (const socket of sockets)
        socket.removeAllListeners('data').on('data', () => socket.resetAndDestroy());
    },
    /** New connections work again. */
    restore() {
      state = 'open';
    },
    async stop() {
      cut();
      relay?.close().closeAllConnections();
      await new Promise((resolve) => server.close(resolve));
    },
  };
}

async function listen(server: Server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return (server.address() as AddressInfo).port;
}

function createRelay(target: URL, requests: SeenRequest[], hooks: Hooks, { keptParameters }: ProxyOptions) {
  async function relay(incoming: http.IncomingMessage, outgoing: http.ServerResponse) {
    const { method, headers, url = '/' } = incoming;
    const sent = await buffer(incoming);
    const { pathname, searchParams: search } = new URL(url, target);
    const kept = [...search].filter(([name]) => keptParameters?.includes(name));
    const path = keptParameters ? `${pathname}?${new URLSearchParams(kept)}` : url;
    const body = sent.toString();
    const seen = { sql: search.get('query') ?? body, search, headers, body, ended: false };
    requests.push(seen);
    const abandoned = new AbortController();
    outgoing.on('close', () => {
      seen.ended = true;
      abandoned.abort();
    });

    let tampering = await hooks.beforeRequest?.(seen);
    if (typeof tampering !== 'object') {
      const { hostname: host, port } = new URL(hooks.balance?.(seen) ?? target);
      const options = { host, port, agent: false, signal: abandoned.signal };
      const request = http.request({ ...options, method, path, headers }).on('error', () => {});
      const [response] = (await once(request.end(sent), 'response')) as [http.IncomingMessage];
      // ClickHouse breaks off an answer whose query fails halfway.
      const chunks: Buffer[] = [];
      const isWhole = await finished(response.on('data', (chunk) => chunks.push(chunk))).then(
        () => true,
        () => false,
      );
      const answer = Buffer.concat(chunks);
      tampering ??= await hooks.beforeResponse?.(seen);
      if (typeof tampering !== 'object') {
        outgoing.writeHead(response.statusCode as number, response.headers);
        if (isWhole && tampering !== 'cut') return outgoing.end(answer);
        return outgoing.write(isWhole ? answer.subarray(0, answer.length >> 1) : answer, () =>
          outgoing.destroy(),
        );
      }
    }
    return outgoing.writeHead(tampering.status, tampering.headers).end(tampering.body);
  }
  return http.createServer({ maxHeaderSize: 2 ** 21, keepAliveTimeout: 30_000 }, (incoming, outgoing) => {
    relay(incoming, outgoing).catch(() => outgoing.destroy());
  });
}
