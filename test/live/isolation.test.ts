import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { wsClient } from '../support/clients.ts';
import { JWT_SECRET, signToken } from '../support/gateway.ts';
import { startProxy } from '../support/proxy.ts';
import { startRedis, type TestRedis } from '../support/redis.ts';
import { range, serve, useClickHouse } from '../support/streams.ts';
import { until } from '../support/wait.ts';

const clickhouse = useClickHouse();
let redis: TestRedis;
beforeAll(async () => {
  redis = await startRedis();
});
afterAll(() => redis.stop());

const SHOPS = 40;
const ODD = 13;
const schemaOf = (sql: string) => `type Subscription { v(shop: Int!): [Int!]!
  @live(batchBy: "shop", incremental: false, throttle: "10ms", sql: "${sql} WHERE shop IN {shop:Array(UInt32)}") }`;
const isStale = ({ last }) => last.extensions?.live.stale;

/** Every shop has one row. Nodes reach ClickHouse through one proxy, and the last node has all the subscribers. */
async function start(nodes: number, options = {}, sql = 'SELECT shop, n FROM orders') {
  await clickhouse.sql(`CREATE OR REPLACE TABLE orders ENGINE = MergeTree ORDER BY shop
    AS SELECT toUInt32(number) AS shop, 1 AS n FROM numbers(${SHOPS})`);
  const proxy = await startProxy(clickhouse.readonlyUrl);
  onTestFinished(proxy.stop);
  const shared = nodes > 1 && { redisUrl: redis.url, redisPrefix: crypto.randomUUID() };
  const open = () =>
    serve(clickhouse, schemaOf(sql), {
      clickhouseUrl: proxy.url,
      onlyAnnounced: true,
      ...shared,
      ...options,
    });
  const owner = await open();
  await owner.subscribe('subscription { v(shop: 0) }').next();
  const gateway = nodes > 1 ? await open() : owner;
  const shops = range(SHOPS).map((shop) => gateway.subscribe(`subscription { v(shop: ${shop}) }`));
  await until(() => shops.every(({ last }) => last));
  const valuesOf = ({ body }): number[] => JSON.parse(/name="param_shop"\s+(\[.*\])/.exec(body)?.[1] ?? '[]');
  const others = shops.filter((_, shop) => shop !== ODD);
  let rows = 1;
  return {
    proxy,
    odd: shops[ODD],
    others,
    valuesOf,
    batches: () => proxy.seen('livehouse: v ').map(valuesOf),
    /** Gives every shop another row, and waits until the others have it as fresh. */
    async change() {
      rows++;
      await gateway.insert('orders', `SELECT number, 1 FROM numbers(${SHOPS})`);
      await until(() => others.every((one) => one.last.data.v.length === rows && !isStale(one)));
    },
  };
}

describe.each([1, 2])('promise 8, on %i nodes: a value of a batch', (nodes) => {
  test('that is slow leaves it, delays no one from then on, and returns when it is quick', async () => {
    const { proxy, odd, valuesOf, batches, change } = await start(nodes, { queryTimeout: '1m' });
    let isOver = false;
    // Once it is alone, it is not answered at all. So whoever still waited for it would wait for ever.
    proxy.beforeResponse(async (request) => {
      const values = valuesOf(request);
      const untilMs = Date.now() + (values.length > 1 ? 1500 : 60_000);
      if (values.includes(ODD)) await until(() => isOver || Date.now() > untilMs);
    });
    for (let round = 0; round < 6; round++) await change();
    expect(batches().at(-1)).toHaveLength(SHOPS - 1);
    expect(odd.last.data.v.length).toBeLessThan(7);

    isOver = true;
    await until(async () => {
      await change();
      return batches().at(-1).length === SHOPS;
    });
    await expect.poll(() => [odd.last.data.v.length > 7, isStale(odd)]).toEqual([true, false]);
  });

  test('that times out is never asked for with the others again', async () => {
    const { proxy, odd, valuesOf, batches, change } = await start(nodes, { queryTimeout: '1s' });
    proxy.beforeResponse((request) =>
      valuesOf(request).includes(ODD) ? until(() => request.ended).then(() => {}) : undefined,
    );
    await change();
    await until(() => isStale(odd));
    const before = batches().length;
    for (let round = 0; round < 4; round++) await change();
    expect(
      batches()
        .slice(before)
        .filter((values) => values.includes(ODD) && values.length > 1),
    ).toEqual([]);
  });

  test('that is too large is not read again at every change', async () => {
    const { odd, batches, change } = await start(nodes, { maxResultRows: 100 });
    await clickhouse.sql(`INSERT INTO orders SELECT ${ODD}, 1 FROM numbers(1500000)`);
    await change();
    await until(() => isStale(odd));
    const before = batches().length;
    for (let round = 0; round < 12; round++) await change();
    const withOdd = batches()
      .slice(before)
      .filter((values) => values.includes(ODD));
    expect(withOdd.flat().length).toBeLessThan(8);
  });
});

test('promise 5: those who wait behind a slow value are marked stale, however slow it has been', async () => {
  const { proxy, others, valuesOf, change } = await start(1, { queryTimeout: '3s' });
  proxy.beforeResponse(async (request) => {
    const untilMs = Date.now() + 2500;
    if (valuesOf(request).includes(ODD)) await until(() => Date.now() > untilMs);
  });
  await change();
  await change();
  const staleMessages = ({ results }) => results.filter(({ extensions }) => extensions.live.stale).length;
  expect(new Set(others.map(staleMessages))).toEqual(new Set([1, 2]));
});

test('promise 6: a batch that is slow whatever its values stays one query', async () => {
  const { proxy, batches, change } = await start(1, { queryTimeout: '1m' });
  proxy.beforeResponse(async ({ sql }) => {
    const untilMs = Date.now() + 600;
    if (sql.includes('livehouse: v ')) await until(() => Date.now() > untilMs);
  });
  const before = batches().length;
  for (let round = 0; round < 3; round++) await change();
  expect(
    batches()
      .slice(before)
      .map(({ length }) => length),
  ).toEqual([SHOPS, 1, 1, SHOPS, SHOPS]);
});

test('promise 7: values that are too large together are refreshed in several groups, and none fails', async () => {
  const { others, batches, change } = await start(1);
  await clickhouse.sql(`INSERT INTO orders SELECT ${SHOPS} - 1 - number % 8, 1 FROM numbers(8 * 70000)`);
  await clickhouse.sql(`INSERT INTO orders VALUES (0, 1)`);
  const gatewayHas = (rows: number) =>
    until(() => others.slice(-8).every(({ last }) => last.data.v.length === rows));
  void change().catch(() => {});
  await gatewayHas(70_002);
  expect(others.flatMap(({ results }) => results.filter(({ errors }) => errors))).toEqual([]);
  expect(batches().length).toBeLessThan(40);
});

test('promise 8: more tenants with a lookup of their own than may wait for a slot are all served', async () => {
  await clickhouse.sql(
    'CREATE OR REPLACE TABLE orders ENGINE = Memory AS SELECT toUInt32(number) AS shop FROM numbers(30)',
  );
  const schema = `
    type Row { shop: Int!  own(tenant: Int! @claim(name: "shop")): Int @lookup(from: "shop", to: "shop", sql: """
      SELECT shop, {tenant:UInt32} AS own FROM orders WHERE shop IN {shop:Array(UInt32)}""") }
    type Subscription { v(shop: Int! @claim(name: "shop")): Row @live(batchBy: "shop", sql: """
      SELECT shop FROM orders WHERE shop IN {shop:Array(UInt32)}""") }`;
  const gateway = await serve(clickhouse, schema, {
    jwtSecret: JWT_SECRET,
    maxQueuedQueries: 4,
    maxQueries: 2,
  });
  await gateway.admin('hold', { table: 'orders' });
  const clients = range(30).map((shop) => wsClient(gateway.url, { token: () => signToken({ shop }) }));
  for (const { close } of clients) onTestFinished(close);
  const all = clients.map(({ subscribe }) => subscribe('subscription { v { own } }'));
  await until(() => all.every(({ last }) => last));
  await gateway.admin('release', { table: 'orders' });
  await expect.poll(() => all.map(({ last }) => last.data?.v?.own)).toEqual(range(30));
  expect(await gateway.metric('livehouse_query_failures_total')).toBe(0);
});
