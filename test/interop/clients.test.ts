import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { ApolloClient, gql, HttpLink, InMemoryCache } from '@apollo/client';
import { Client, fetchExchange, subscriptionExchange } from '@urql/core';
import { serverAudits } from 'graphql-http';
import { createClient } from 'graphql-ws';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { startClickHouse } from '../support/clickhouse.ts';
import { JWT_SECRET, signToken, startGateway } from '../support/gateway.ts';
import { createLiveClient } from './apollo-recipe.ts';

const VIEWS = `
  type ProductSales { id: Int!  units: Int! }
  input Order { channel: String!  id: Int! }
  type Subscription {
    sales(channel: String!): [ProductSales!]! @live(sql: """
      SELECT id, count() AS units FROM orders WHERE channel = {channel:String} GROUP BY id ORDER BY id""")
    share(channel: String!): Int! @live(sql: "SELECT intDiv(100, count()) FROM orders WHERE channel = {channel:String}")
  }
  type Mutation { order(rows: [Order!]!): Int! @insert(table: "orders") }`;
const SALES = 'subscription Sales($channel: String!) { sales(channel: $channel) { id units } }';

let clickhouse: Awaited<ReturnType<typeof startClickHouse>>;
let gateway: Awaited<ReturnType<typeof startGateway>>;
let token: string;
/** Each test has rows of its own. */
let channel = '';

beforeAll(async () => {
  clickhouse = await startClickHouse();
  await clickhouse.sql('CREATE TABLE orders (channel String, id UInt32) ENGINE = MergeTree ORDER BY channel');
  gateway = await startGateway(VIEWS, {
    clickhouseUrl: clickhouse.url,
    jwtSecret: JWT_SECRET,
    heartbeat: '100ms',
  });
  token = await signToken({});
});
beforeEach(({ task }) => {
  channel = task.id;
});
afterAll(async () => {
  await gateway?.close();
  await clickhouse?.stop();
});

async function sell(to = channel) {
  await clickhouse.sql(`INSERT INTO orders VALUES ('${to}', 1)`);
  await gateway.notify('orders');
}

const sold = (units: number) => ({ data: { sales: [{ id: 1, units }] } });
const socketUrl = () => gateway.url.replace('http', 'ws');
const headers = () => ({ authorization: `Bearer ${token}` });

/** Follows an Apollo or urql stream, to assert on its latest result. */
function latestOf(stream) {
  let latest: unknown;
  const subscription = stream.subscribe((result) => {
    latest = result;
  });
  onTestFinished(() => subscription.unsubscribe());
  return () => expect.poll(() => latest);
}

async function expectLive(stream) {
  await sell();
  const latest = latestOf(stream);
  await latest().toMatchObject(sold(1));
  await sell();
  await latest().toMatchObject(sold(2));
}

const APOLLO_CLIENTS = {
  'the recipe': () => createLiveClient(gateway.url, () => token),
  'a plain HttpLink': () =>
    new ApolloClient({
      link: new HttpLink({ uri: gateway.url, headers: headers() }),
      queryDeduplication: false,
      cache: new InMemoryCache({ dataIdFromObject: () => undefined }),
    }),
};

describe.each(Object.entries(APOLLO_CLIENTS))('Apollo Client with %s', (_, create) => {
  const sales = (client: ApolloClient) => client.subscribe({ query: gql(SALES), variables: { channel } });

  test('gets the result, then each change', () => expectLive(sales(create())));

  test('gives a second widget its first value', async () => {
    const client = create();
    await sell();
    await latestOf(sales(client))().toMatchObject(sold(1));
    await latestOf(sales(client))().toMatchObject(sold(1));
  });

  test('keeps rows with one id apart across filters', async () => {
    const client = create();
    const other = `${channel} elsewhere`;
    await Promise.all([sell(), sell(other), sell(other)]);
    const query = gql(SALES.replace('subscription', 'query'));
    await client.query({ query, variables: { channel: other } });
    await latestOf(sales(client))().toMatchObject(sold(1));
    expect(await client.query({ query, variables: { channel: other } })).toMatchObject(sold(2));
  });

  test('promise 5: reads stale from the envelope', async () => {
    const query = gql(`subscription { salesUpdates(channel: "${channel}") { stale } }`);
    const latest = latestOf(create().subscribe({ query }));
    await latest().toMatchObject({ data: { salesUpdates: { stale: false } } });
    await gateway.admin('hold', { table: 'orders', for: '1m' });
    await latest().toMatchObject({ data: { salesUpdates: { stale: true } } });
    await gateway.admin('release', { table: 'orders' });
    await latest().toMatchObject({ data: { salesUpdates: { stale: false } } });
  });

  test('gets a failure with its code, then data once there is some', async () => {
    const latest = latestOf(
      create().subscribe({ query: gql(`subscription { share(channel: "${channel}") }`) }),
    );
    await latest().toMatchObject({ error: { errors: [{ extensions: { code: 'QUERY_FAILED' } }] } });
    await sell();
    await latest().toMatchObject({ data: { share: 100 } });
  });

  test('sees its own mutation pushed', async () => {
    const client = create();
    const latest = latestOf(sales(client));
    await latest().toMatchObject({ data: { sales: [] } });
    const mutation = gql(`mutation { order(rows: [{ channel: "${channel}", id: 1 }]) }`);
    expect(await client.mutate({ mutation })).toEqual({ data: { order: 1 } });
    await latest().toMatchObject(sold(1));
  });
});

describe('the Apollo Client recipe', () => {
  test('is the one in the docs', () => {
    const read = (path: string) => readFileSync(new URL(path, import.meta.url), 'utf8');
    expect(read('../../docs/clients.md')).toContain(read('apollo-recipe.ts'));
  });

  test('carries on with a new token when the old one expires', async () => {
    const getToken = vi.fn(async () => token).mockImplementationOnce(() => signToken({}, 2));
    const client = createLiveClient(gateway.url, getToken);
    const latest = latestOf(client.subscribe({ query: gql(SALES), variables: { channel } }));
    await expect.poll(() => getToken.mock.calls).toHaveLength(2);
    await sell();
    await latest().toMatchObject(sold(1));
  });
});

describe('urql', () => {
  test('subscribes with fetch alone', () => {
    const client = new Client({
      url: gateway.url,
      exchanges: [fetchExchange],
      fetchSubscriptions: true,
      fetchOptions: { headers: headers() },
    });
    return expectLive(client.subscription(SALES, { channel }));
  });

  test('subscribes over graphql-ws', () => {
    const socket = createClient({ url: socketUrl(), connectionParams: { token } });
    const overSocket = subscriptionExchange({
      forwardSubscription: ({ query = '', variables }) => ({
        subscribe: (sink) => ({ unsubscribe: socket.subscribe({ query, variables }, sink) }),
      }),
    });
    const client = new Client({ url: gateway.url, exchanges: [overSocket] });
    return expectLive(client.subscription(SALES, { channel }));
  });
});

test.each([
  ['GET', (query: string) => ['--get', '--data-urlencode', `query=${query}`]],
  ['POST', (query: string) => ['-H', 'Content-Type: application/json', '-d', JSON.stringify({ query })]],
])('curl prints each result of a %s as it comes, and heartbeats between', async (_, argsFor) => {
  const request = argsFor(`subscription { sales(channel: "${channel}") { units } }`);
  const sent = ['-H', 'Accept: text/event-stream', '-H', `Authorization: Bearer ${token}`];
  const curl = spawn('curl', ['-siN', '--noproxy', '*', ...sent, ...request, gateway.url]);
  onTestFinished(() => void curl.kill());
  let output = '';
  curl.stdout.on('data', (text) => {
    output += text;
  });

  await expect.poll(() => output).toMatch(/data: \{"data":\{"sales":\[\]\}.*\n\n:\n\n/);
  await sell();
  await expect.poll(() => output).toContain('data: {"data":{"sales":[{"units":1}]}');
  // Without this header nginx holds events back until its buffer is full.
  expect(output).toMatch(/^x-accel-buffering: no\r$/im);
});

describe('GraphQL over HTTP', () => {
  const fetchFn = (url, init) => fetch(url, { ...init, headers: { ...init?.headers, ...headers() } });
  const audits = serverAudits({ url: () => gateway.url, fetchFn }).filter(({ name }) =>
    /^(MUST|SHOULD)/.test(name),
  );

  test.each(audits)('$id: $name', async ({ fn }) => {
    const result = await fn();
    expect('reason' in result ? result.reason : result.status).toBe('ok');
  });
});
