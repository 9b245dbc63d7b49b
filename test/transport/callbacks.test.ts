import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { afterAll, afterEach, beforeAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { startClickHouse } from '../support/clickhouse.ts';
import { startGateway } from '../support/gateway.ts';
import { until } from '../support/wait.ts';

const SCHEMA = 'type Subscription { total: Int! @live(throttle: "0ms", sql: "SELECT count() FROM t") }';

/** The router's side of the callback protocol, version 1.0. */
async function startRouter() {
  const router = { url: '', received: [], status: undefined, gate: undefined };
  const server = createServer(async (request, response) => {
    const body = await json(request);
    router.received.push({ ...body, protocol: request.headers['subscription-protocol'] });
    await router.gate;
    const status = router.status ?? { check: 204, next: 200, complete: 202 }[body.action];
    response.writeHead(status, { 'subscription-protocol': 'callback/1.0', location: '/elsewhere' }).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  router.url = `http://127.0.0.1:${server.address().port}`;
  return Object.assign(router, {
    actions: (name) => router.received.filter(({ action }) => action === name),
    totals: () => router.received.flatMap(({ payload }) => payload?.data.total ?? []),
    stop: () => server.close().closeAllConnections(),
  });
}

let clickhouse: Awaited<ReturnType<typeof startClickHouse>>;
let router: Awaited<ReturnType<typeof startRouter>>;
let gateway: Awaited<ReturnType<typeof startGateway>>;
const subscribers = () => gateway.metric('livehouse_subscribers');

async function subscribe(changes = {}, url = gateway.url) {
  const subscription = {
    callbackUrl: `${router.url}/callback/a`,
    subscriptionId: 'a',
    verifier: 'v"',
    heartbeatIntervalMs: 0,
    ...changes,
  };
  const response = await fetch(url, {
    method: 'POST',
    headers: { 'content-type': 'application/json', accept: 'application/json;callbackSpec=1.0' },
    body: JSON.stringify({ query: 'subscription { total }', extensions: { subscription } }),
  });
  return response.json();
}

async function add() {
  await clickhouse.sql('INSERT INTO t VALUES (1)');
  await gateway.notify('t');
}

beforeAll(async () => {
  clickhouse = await startClickHouse();
});
beforeEach(async () => {
  await clickhouse.sql('CREATE OR REPLACE TABLE t (n UInt8) ENGINE = Memory');
  router = await startRouter();
  gateway = await startGateway(SCHEMA, {
    clickhouseUrl: clickhouse.url,
    callbackUrls: `${router.url}/callback`,
  });
});
afterEach(async () => {
  await gateway.close();
  router.stop();
});
afterAll(() => clickhouse.stop());

test('the gateway checks, answers, posts each result, and completes with an error when it shuts down', async () => {
  expect(await subscribe()).toEqual({ data: null });
  const own = { kind: 'subscription', id: 'a', verifier: 'v"', protocol: 'callback/1.0' };
  expect(router.received[0]).toEqual({ ...own, action: 'check' });
  await expect.poll(router.totals).toEqual([0]);
  await add();
  await expect.poll(router.totals).toEqual([0, 1]);
  expect(router.received.at(-1)).toMatchObject({
    ...own,
    action: 'next',
    payload: { extensions: { live: { version: 2 } } },
  });
  await gateway.close();
  expect(router.received.at(-1)).toMatchObject({
    ...own,
    action: 'complete',
    errors: [{ extensions: { code: 'UNAVAILABLE' } }],
  });
});

test('heartbeats come at the asked interval, and a 404 ends the subscription', async () => {
  await subscribe({ heartbeatIntervalMs: 100 });
  await until(() => router.actions('check').length > 3);
  expect(await subscribers()).toBe(1);
  router.status = 404;
  await expect.poll(subscribers).toBe(0);
});

test('a router that is always busy with results still gets its checks', async () => {
  await subscribe({ heartbeatIntervalMs: 100 });
  // It answers each post only when the next result is waiting.
  Object.defineProperty(router, 'gate', {
    get: () =>
      add()
        .then(() => fetch(`${gateway.url}?query={total}`))
        .catch(() => {}),
  });
  await add();
  await until(() => router.actions('next').length > 2);
  const before = router.actions('check').length;
  await expect.poll(() => router.actions('check').length).toBeGreaterThan(before + 2);
});

test('promise 7: a slow router gets the newest result', async () => {
  await subscribe();
  await expect.poll(router.totals).toEqual([0]);
  let open = () => {};
  router.gate = new Promise<void>((resolve) => {
    open = resolve;
  });
  await add();
  await expect.poll(router.totals).toEqual([0, 1]);
  for (const done of [3, 4, 5]) {
    await add();
    await until(async () => (await gateway.metric('livehouse_refreshes_total')) >= done);
  }
  await fetch(`${gateway.url}?query={total}`);
  open();
  await expect.poll(router.totals).toEqual([0, 1, 4]);
});

test.each([400, 307])('a first check that is answered with %i starts nothing', async (status) => {
  router.status = status;
  expect((await subscribe()).errors[0].message).toMatch(/did not confirm/);
  await expect.poll(subscribers).toBe(0);
  expect(router.received).toHaveLength(1);
});

test.each(['/other', '/callbacks', '/callback/../other'])(
  'the path %s is not on the list, and is not called',
  async (path) => {
    expect((await subscribe({ callbackUrl: router.url + path })).errors[0].extensions.code).toBe('FORBIDDEN');
    expect(router.received).toEqual([]);
  },
);

test('another server is not on the list, and without a list none is', async () => {
  const other = await startRouter();
  const unlisted = await startGateway(SCHEMA, { clickhouseUrl: clickhouse.url });
  onTestFinished(() => unlisted.close().then(other.stop));
  expect((await subscribe({ callbackUrl: `${other.url}/callback/a` })).errors[0].extensions.code).toBe(
    'FORBIDDEN',
  );
  expect((await subscribe({}, unlisted.url)).errors[0].message).toContain('LIVEHOUSE_CALLBACK_URLS');
  expect([...other.received, ...router.received]).toEqual([]);
});
