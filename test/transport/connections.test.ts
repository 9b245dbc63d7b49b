import { once } from 'node:events';
import { request } from 'node:http';
import { connect } from 'node:net';
import { json } from 'node:stream/consumers';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { WebSocket } from 'ws';
import { readSettings } from '../../src/settings.ts';
import { startClickHouse } from '../support/clickhouse.ts';
import { post, wsClient } from '../support/clients.ts';
import { JWT_SECRET, signToken, startGateway } from '../support/gateway.ts';
import { rawSocket } from '../support/raw-socket.ts';
import { until } from '../support/wait.ts';

const SCHEMA = `type Subscription {
  echo(n: Int! = 0): Int! @live(every: "24d", sql: "SELECT {n:UInt32}")
  other: Int! @live(every: "24d", sql: "SELECT 2")
}`;

let clickhouse: Awaited<ReturnType<typeof startClickHouse>>;
async function start(options = {}) {
  const gateway = await startGateway(SCHEMA, { clickhouseUrl: clickhouse.url, ...options });
  onTestFinished(gateway.close);
  return gateway;
}

beforeAll(async () => {
  clickhouse = await startClickHouse();
});
afterAll(() => clickhouse.stop());

test('promise 3: an idle connection gets heartbeats, and a WebSocket that does not answer them is dropped', async () => {
  expect(readSettings({}).heartbeatMs).toBeLessThanOrEqual(15_000);
  const { url } = await start({ heartbeat: '500ms' });
  const [alive, dead] = [await rawSocket(url), await rawSocket(url, { autoPong: false })];
  const beats = async (accept: string, beat: RegExp) => {
    const response = await fetch(`${url}?query=subscription{echo}`, { headers: { accept } });
    let body = '';
    for await (const text of response.body.pipeThrough(new TextDecoderStream())) {
      body += text;
      if (body.split(beat).length > 3) return true;
    }
  };
  expect(
    await Promise.all([
      beats('text/event-stream', /^:$/m),
      beats('multipart/mixed;subscriptionSpec=1.0', /^\{\}\r$/m),
    ]),
  ).toEqual([true, true]);
  expect(await dead.closed).toBe(1006);
  await once(alive.socket, 'ping');
});

test('promise 6: a reconnect storm from one address is not refused, and costs one query per view', async () => {
  const gateway = await start();
  const crowd = await Promise.all(
    Array.from({ length: 2000 }, () => rawSocket(gateway.url, { initialise: false })),
  );
  for (const { socket, send, subscribe } of crowd) {
    send({ type: 'connection_init' });
    socket.once('message', () => {
      subscribe('subscription { echo }', 'a');
      subscribe('subscription { other }', 'b');
    });
  }
  await until(() => crowd.every(({ messages }) => messages.length === 3));
  expect(crowd.flatMap(({ messages }) => messages.filter(({ payload }) => payload?.data))).toHaveLength(4000);
  expect(await gateway.metric('livehouse_queries_total{view="echo"}')).toBe(1);
  expect(await gateway.metric('livehouse_queries_total{view="other"}')).toBe(1);
});

test('a drain fails /ready, refuses newcomers, and sends the others away one after another', async () => {
  const gateway = await start({ drain: '2s' });
  const crowd = await Promise.all(Array.from({ length: 40 }, () => rawSocket(gateway.url)));
  expect((await fetch(`${gateway.origin}/ready`)).status).toBe(200);
  const closing = gateway.close();
  const [ready, health, newcomer] = await Promise.all([
    fetch(`${gateway.origin}/ready`),
    fetch(`${gateway.origin}/health`),
    rawSocket(gateway.url),
  ]);
  expect([ready.status, health.status, await newcomer.closed]).toEqual([503, 200, 1013]);
  await Promise.race(crowd.map(({ closed }) => closed));
  expect(crowd.some(({ socket }) => socket.readyState === socket.OPEN)).toBe(true);
  expect(new Set(await Promise.all(crowd.map(({ closed }) => closed)))).toEqual(new Set([1001]));
  await closing;
});

test.each([
  [undefined, 'RATE_LIMITED'],
  ['192.0.2.0/24', 'RATE_LIMITED'],
  ['loopback', undefined],
])('with the trusted proxies %s, a second forwarded address gets %s', async (trustedProxies, code) => {
  const { url } = await start({ rateLimit: '1/m', trustedProxies });
  const from = async (addresses, n) =>
    (await post(url, `{ echo(n: ${n}) }`, {}, { headers: { 'x-forwarded-for': addresses } })).errors?.[0]
      .extensions.code;
  expect(await from('198.51.100.1', 1)).toBeUndefined();
  expect(await from('198.51.100.2', 2)).toBe(code);
  // Only the last hop is the proxy's own word.
  expect(await from('198.51.100.3, 198.51.100.1', 3)).toBe('RATE_LIMITED');
});

test("a client's standing instances are capped by the token's subject, unless the rate limit is off", async () => {
  const codes = async ({ url }, sub, numbers) => {
    const client = wsClient(url, { token: await signToken({ sub }) });
    onTestFinished(client.close);
    const results = [];
    for (const n of numbers) results.push(await client.subscribe(`subscription { echo(n: ${n}) }`).next());
    return results.map(({ errors }) => errors?.[0].extensions.code ?? 'ok');
  };
  const capped = await start({ jwtSecret: JWT_SECRET, maxClientInstances: 2 });
  expect(await codes(capped, 'a', [1, 2, 3])).toEqual(['ok', 'ok', 'RATE_LIMITED']);
  expect(await codes(capped, 'b', [1, 2, 3, 4, 5])).toEqual(['ok', 'ok', 'ok', 'ok', 'RATE_LIMITED']);
  const lifted = await start({ jwtSecret: JWT_SECRET, maxClientInstances: 2, rateLimit: 'off' });
  expect(await codes(lifted, 'a', [1, 2, 3])).toEqual(['ok', 'ok', 'ok']);
});

/** One POST with headers that `fetch` would not send. */
async function rawPost(url: string, headers: Record<string, string>) {
  const sent = request(url, { method: 'POST', headers: { 'content-type': 'application/json', ...headers } });
  const [response] = await once(sent.end('{"query":"{echo}"}'), 'response');
  return { status: response.statusCode, ...(await json(response)) };
}

test('a request that offers an upgrade to HTTP/2 is served as it is', async () => {
  const { url } = await start();
  for (const _ of ['on a new socket', 'on a kept one']) {
    expect(await rawPost(url, { connection: 'Upgrade', upgrade: 'h2c' })).toMatchObject({
      data: { echo: 0 },
    });
  }
});

test("without a key, only this machine's own names are served", async () => {
  const statuses = ({ url }) =>
    Promise.all(
      ['localhost:1', '[::1]:1', 'app.example'].map(async (host) => (await rawPost(url, { host })).status),
    );
  expect(await statuses(await start())).toEqual([200, 200, 403]);
  expect(await statuses(await start({ allowAnonymous: true }))).toEqual([200, 200, 200]);
});

test('the admin routes need their token, refuse junk, and are off without one', async () => {
  const gateway = await start();
  expect(
    (await fetch(`${gateway.origin}/admin/status`, { headers: { authorization: 'Bearer wrong' } })).status,
  ).toBe(401);
  for (const body of [{}, { table: 't', for: 'ever' }, { table: 'x'.repeat(5000) }]) {
    expect((await gateway.admin('hold', body)).status).toBe(400);
  }
  expect((await gateway.admin('notify', { table: 't' })).status).toBe(200);
  expect((await (await start({ adminToken: undefined })).admin('status')).status).toBe(404);
});

test('no metric has a label that clients control', async () => {
  const gateway = await start();
  await post(gateway.url, 'query chosen { chosen: echo(n: 987654) }');
  const metrics = await (await fetch(`${gateway.origin}/metrics`)).text();
  expect(metrics).toContain('livehouse_refreshes_total{view="echo",outcome="ok"} 1');
  expect(metrics).not.toMatch(/\{[^}]*(chosen|987654)/);
});

test('promise 7: beyond a number that follows from the memory, the socket that has been idle longest is closed', async () => {
  const gateway = await start({ memoryBytes: '640kb' });
  const subscribed = await rawSocket(gateway.url);
  const sockets = [];
  for (let count = 0; count < 12; count++) {
    const socket = connect(Number(new URL(gateway.url).port), '127.0.0.1').on('error', () => {});
    await once(socket.resume(), 'connect');
    socket.write('GET /graphql HTTP/1.1\r\nHost: local');
    sockets.push(socket);
  }
  await expect
    .poll(() => sockets.map(({ closed }) => closed))
    .toEqual(sockets.map((_, position) => position < 2));
  subscribed.subscribe('{ echo }');
  await until(() => subscribed.messages[0]?.payload.data);
});

test.each([
  ['a second connection_init', [{ type: 'connection_init' }], 4429],
  ['a message without a type', [{}], 4400],
  ["a server's message", [{ type: 'next', id: '1', payload: {} }], 4400],
  [
    'an id that is in use',
    Array(2).fill({ type: 'subscribe', id: '1', payload: { query: 'subscription { echo }' } }),
    4409,
  ],
])('%s closes a WebSocket as the protocol says', async (_, messages, code) => {
  const { send, closed } = await rawSocket((await start()).url);
  for (const message of messages) send(message);
  expect(await closed).toBe(code);
});

test('a WebSocket needs its subprotocol and a connection_init, and may use an id again once it has ended it', async () => {
  const { url, logs } = await start();
  for (const protocol of ['graphql-ws', undefined])
    expect((await once(new WebSocket(url, protocol), 'close'))[0]).toBe(4406);
  expect(logs.filter(({ offered }) => offered !== undefined)).toMatchObject([{ offered: 'graphql-ws' }]);
  const hasty = await rawSocket(url, { initialise: false });
  hasty.subscribe('{ echo }');
  expect(await hasty.closed).toBe(4401);
  const { socket, subscribe, send, messages } = await rawSocket(url);
  subscribe(`subscription { echo(n: 1) } #${' '.repeat(100_000)}`);
  send({ type: 'complete', id: '1' });
  subscribe('{ echo(n: 2) }');
  await until(() => messages.at(-1)?.type === 'complete');
  expect(messages.at(-2).payload.data).toEqual({ echo: 2 });
  socket.ping('a');
  expect(String((await once(socket, 'pong'))[0])).toBe('a');
});
