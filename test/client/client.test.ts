import { gql } from '@apollo/client';
import { createClient } from 'graphql-ws';
import { resumingFeeds, watchFeed, watchLive } from 'livehouse/client';
import { beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { WebSocket } from 'ws';
import { createLiveClient } from '../interop/apollo-recipe.ts';
import { JWT_SECRET, signToken } from '../support/gateway.ts';
import { startProxy } from '../support/proxy.ts';
import { range, serve, useClickHouse } from '../support/streams.ts';
import { until } from '../support/wait.ts';

const clickhouse = useClickHouse();
const SCHEMA = `
  type Row { n: Int!  twice: Int! }
  type Subscription {
    count: Int! @live(throttle: "0ms", sql: "SELECT count() FROM t")
    inverse: Int! @live(sql: "SELECT intDiv(10, count()) FROM t")
    top: [Row!]! @live(key: ["n"], throttle: "0ms", sql: "SELECT n, n * 2 AS twice FROM t ORDER BY n DESC LIMIT 3")
    log: [Row!]! @feed(cursor: ["ts", "n"], grace: "10s", sql: "SELECT ts, n, n * 2 AS twice FROM t")
  }`;
const DIFFS =
  'subscription { topUpdates { version baseVersion upserts { id: n twice } deletes { id: n } order { id: n } } }';
const FEED = 'subscription ($after: String) { logUpdates(after: $after) { cursor data { n } } }';

beforeEach(async () => {
  vi.stubGlobal('WebSocket', WebSocket);
  await clickhouse.sql(
    'CREATE OR REPLACE TABLE t (n Int32, ts DateTime64(3) DEFAULT now64(3)) ENGINE = MergeTree ORDER BY ts',
  );
});

/** A gateway behind a network that can fail. */
async function start(settings = {}, clientOptions = {}) {
  const gateway = await serve(clickhouse, SCHEMA, settings);
  const network = await startProxy(gateway.origin.replace('http', 'tcp'));
  const url = `${network.url.replace('tcp', 'http')}/graphql`;
  const socket = createClient({ url: url.replace('http', 'ws'), retryAttempts: 0, ...clientOptions });
  onTestFinished(network.stop);
  return { gateway, network, url, socket, add: (n: number) => gateway.insert('t (n)', `VALUES (${n})`) };
}

function follow(store) {
  const states = [];
  const stop = store.subscribe((state) => states.push(state));
  onTestFinished(stop);
  return { states, stop, state: () => expect.poll(() => store.state) };
}

const live = (data) => ({ data, stale: false, errors: [], connection: 'connected' });
const numbers = (...all: number[]) => all.map((n) => ({ n }));
const shortLived = async () => ({ token: await signToken({}, 2) });
const RETRYING = {
  retryAttempts: 1000,
  shouldRetry: () => true,
  retryWait: () => new Promise((go) => setTimeout(go, 300)),
};

describe.each([
  ['that leaves reconnecting to the store', {}],
  ['that reconnects by itself', RETRYING],
])('on a graphql-ws client %s', (_, options) => {
  test('promise 5: a view is stale while the connection is lost, and then current again', async () => {
    const { network, socket, add } = await start({}, options);
    const count = follow(watchLive(socket, 'subscription { count }'));
    expect(count.states).toEqual([{ data: undefined, stale: true, errors: [], connection: 'connecting' }]);
    await count.state().toEqual(live(0));
    network.cut();
    await count.state().toMatchObject({ data: 0, stale: true, connection: 'reconnecting' });
    await add(1);
    network.restore();
    await count.state().toEqual(live(1));
  });

  test('a feed gives every row once, through tokens that expire and a network that fails', async () => {
    const { network, socket, add } = await start(
      { jwtSecret: JWT_SECRET },
      { ...options, connectionParams: shortLived },
    );
    const taken = [];
    const log = follow(
      watchFeed(socket, FEED, { key: ['n'], keep: 5, onRows: (rows) => taken.push(...rows) }),
    );
    await log.state().toEqual(live([]));
    const losses = () =>
      log.states.filter(
        (state, at) => state.connection === 'reconnecting' && log.states[at - 1].connection === 'connected',
      );
    let count = 0;
    for (; losses().length < 3 || count < 40; count++) {
      if (count === 10) network.cut();
      if (count === 20) network.restore();
      await add(count);
      await new Promise((resolve) => setTimeout(resolve, 40));
    }
    await log.state().toEqual(live(numbers(...range(5, count - 5))));
    expect(taken).toEqual(numbers(...range(count)));
  });
});

test('promise 5: a connection that falls silent counts as lost', async () => {
  const { network, socket, add } = await start();
  const count = follow(watchLive(socket, 'subscription { count }'));
  await count.state().toEqual(live(0));
  network.blackhole();
  network.restore();
  await add(1);
  await until(() => count.states.at(-1).data === 1);
  expect(count.states).toContainEqual({
    data: 0,
    stale: true,
    connection: 'reconnecting',
    errors: [{ message: 'The gateway does not answer.' }],
  });
});

test("the gateway's stale mark and errors are passed on, from either field", async () => {
  const { gateway, socket, add } = await start();
  const inverse = follow(watchLive(socket, 'subscription { inverse }'));
  const wrapped = follow(watchLive(socket, gql('subscription { countUpdates { stale data } }')));
  await inverse
    .state()
    .toMatchObject({ data: undefined, stale: true, errors: [{ extensions: { code: 'QUERY_FAILED' } }] });
  await add(1);
  await inverse.state().toEqual(live(10));
  await wrapped.state().toEqual(live(1));
  await gateway.admin('hold', { table: 't' });
  await inverse.state().toEqual({ ...live(10), stale: true });
  await wrapped.state().toEqual({ ...live(1), stale: true });
  await gateway.admin('release', { table: 't' });
});

test('diffs are applied, and a lost one is made up for', async () => {
  const { socket, add } = await start();
  let [losesNext, lost] = [false, 0];
  const lossy = {
    ...socket,
    subscribe: (payload, sink) =>
      socket.subscribe(payload, {
        ...sink,
        next(result) {
          if (losesNext) lost++;
          else sink.next(result);
          losesNext = false;
        },
      }),
  };
  const rows = (...ids) => ids.map((id) => ({ id, twice: 2 * id }));
  const top = follow(watchLive(lossy, DIFFS));
  await top.state().toEqual(live([]));
  for (const n of [1, 3, 2, 4]) await add(n);
  await top.state().toEqual(live(rows(4, 3, 2)));
  losesNext = true;
  await add(5);
  await until(() => lost === 1);
  await add(6);
  await top.state().toEqual(live(rows(6, 5, 4)));
  expect(top.states.filter(({ data }) => data?.[0]?.id === 6 && data[1].id !== 5)).toEqual([]);
});

test.each([
  ['a misspelt field', (socket) => watchLive(socket, 'subscription { cuont }'), /Did you mean "count"/],
  [
    'a key that is not selected',
    (socket) => watchFeed(socket, FEED, { key: ['twice'] }),
    /"twice" is not selected/,
  ],
])('%s closes the store with the reason', async (_, watch, message) => {
  const { socket, add } = await start();
  const { state } = follow(watch(socket));
  await state().not.toMatchObject({ connection: 'connecting' });
  await add(1);
  await state().toMatchObject({
    connection: 'closed',
    stale: true,
    errors: [{ message: expect.stringMatching(message) }],
  });
});

test('a refused token is reported at once, and a fresh one is taken', async () => {
  let token = await signToken({}, -60);
  const { socket } = await start({ jwtSecret: JWT_SECRET }, { connectionParams: () => ({ token }) });
  const count = follow(watchLive(socket, 'subscription { count }'));
  await count.state().toMatchObject({
    errors: [{ message: expect.stringMatching(/expired/), extensions: { code: 'UNAUTHENTICATED' } }],
  });
  token = await signToken({});
  await count.state().toEqual(live(0));
});

test('the last listener to leave ends the subscription', async () => {
  const { gateway, socket } = await start();
  const store = watchLive(socket, 'subscription { count }');
  const [one, other] = [follow(store), follow(store)];
  await one.state().toEqual(live(0));
  one.stop();
  expect(await gateway.metric('livehouse_subscribers')).toBe(1);
  other.stop();
  await expect.poll(() => gateway.metric('livehouse_connections')).toBe(0);
});

test('a feed that cannot resume is refused, unless it may start afresh', async () => {
  const { network, socket, add } = await start();
  const query = 'subscription { log(last: 2) { n } }';
  expect(() => watchFeed(socket, query, { key: ['n'] })).toThrow(/To resume a feed/);
  await add(1);
  const log = follow(watchFeed(socket, query, { resume: false }));
  await log.state().toEqual(live(numbers(1)));
  network.cut();
  for (const n of [2, 3, 4]) await add(n);
  network.restore();
  await log.state().toEqual(live(numbers(3, 4)));
});

test('of several operations in a document, only the chosen one counts', async () => {
  const { network, socket, add } = await start();
  const document = `
    subscription Other($a: String = "}") { logUpdates(after: $a) { cursor data { n } } }
    subscription OtherDiffs { topUpdates { deletes { other: n } } } # subscription Log { }
    subscription Log($b: String) { ...Rows }
    fragment Rows on Subscription { logUpdates(after: $b) { cursor data { n } } }
    ${DIFFS.replace('subscription', 'subscription Top')}`;
  const log = follow(watchFeed(socket, document, { operationName: 'Log', key: ['n'] }));
  const top = follow(watchLive(socket, document, { operationName: 'Top' }));
  await log.state().toEqual(live([]));
  await add(1);
  await top.state().toEqual(live([{ id: 1, twice: 2 }]));
  network.cut();
  await add(2);
  network.restore();
  await log.state().toEqual(live(numbers(1, 2)));
});

test('that a feed has left out a row stays in its errors', async () => {
  const { socket, add } = await start();
  const log = follow(watchFeed(socket, FEED.replace('{ n }', '{ n twice }'), { key: ['n'] }));
  await log.state().toEqual(live([]));
  const errors = [{ message: expect.stringMatching(/left out/) }];
  await add(2_000_000_000);
  await log.state().toMatchObject({ data: [], stale: false, errors });
  await add(1);
  await log.state().toMatchObject({ data: [{ n: 1 }], stale: false, errors });
});

test('in Node, a gateway that freezes before the handshake is waited for', async () => {
  const { network, socket } = await start();
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  const terminate = vi.spyOn(socket, 'terminate');
  network.blackhole();
  const count = follow(watchLive(socket, 'subscription { count }'));
  await vi.advanceTimersByTimeAsync(60_000);
  vi.useRealTimers();
  expect(terminate).not.toHaveBeenCalled();
  network.cut();
  network.restore();
  await count.state().toEqual(live(0));
});

describe('for other libraries', () => {
  test('the Apollo recipe loses no row of a feed when tokens expire', async () => {
    const { url, add } = await start({ jwtSecret: JWT_SECRET });
    const seen = new Set();
    let [tokens, messages, count] = [0, 0, 0];
    const apollo = createLiveClient(url, () => signToken({ serial: tokens++ }, 2));
    const subscription = apollo.subscribe({ query: gql(FEED) }).subscribe(({ data }) => {
      messages++;
      for (const { n } of data.logUpdates.data) seen.add(n);
    });
    onTestFinished(() => subscription.unsubscribe());
    await until(() => messages > 0);
    for (; tokens < 3; count++)
      await add(count).then(() => new Promise((resolve) => setTimeout(resolve, 100)));
    await expect.poll(() => [...seen]).toEqual(range(count));
  });

  test('a feed without a cursor ends with an error, where it would skip rows', async () => {
    const { network, socket } = await start({}, RETRYING);
    const events = [];
    const sink = {
      next: () => events.push('next'),
      error: ([{ message }]) => events.push(message),
      complete() {},
    };
    resumingFeeds(socket).subscribe({ query: 'subscription { log { n } }' }, sink);
    await until(() => events.length === 1);
    network.cut();
    await expect.poll(() => events).toEqual(['next', expect.stringMatching(/rows may be missed/)]);
  });
});
