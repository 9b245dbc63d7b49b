import { afterAll, afterEach, beforeAll, beforeEach, expect, test, vi } from 'vitest';
import { startClickHouse, type TestClickHouse } from '../../support/clickhouse.ts';
import { wsClient } from '../../support/clients.ts';
import { startGateway } from '../../support/gateway.ts';
import { startProxy } from '../../support/proxy.ts';
import { startRedis } from '../../support/redis.ts';

/** Slow in proportion to the rows that are read, as a large table is. */
const SLOW = 'FROM orders WHERE shop_id + sleepEachRow(0.0003) < 9';
const SCHEMA = `
  type Sales { shopId: Int!  total: Decimal!  orders: Int!  latest: DateTime! }
  type Subscription {
    sales(least: Decimal! = "0"): [Sales!]! @live(throttle: "0s", sql: """
      SELECT shop_id, sum(amount) AS total, count() AS orders, max(ts) AS latest
      ${SLOW} AND amount >= {least:Decimal(18,2)} GROUP BY shop_id ORDER BY shop_id""")
    shop(shopId: Int!): Sales @live(throttle: "0s", batchBy: "shopId", sql: """
      SELECT shop_id, sum(amount) AS total, count() AS orders, max(ts) AS latest
      ${SLOW} AND shop_id IN {shopId:Array(UInt32)} GROUP BY shop_id""")
    quick(id: Int!): Int! @live(throttle: "0s", sql: "SELECT count() FROM orders WHERE shop_id != {id:UInt32}")
    count: Int! @live(throttle: "0s", sql: "SELECT count() ${SLOW}")
    optedOut: Int! @live(throttle: "0s", incremental: false, sql: "SELECT count() ${SLOW}")
    ineligible: Int! @live(throttle: "0s", sql: "SELECT length(groupArray(ts)) ${SLOW}")
  }`;
const BOARD = `
  type Board {
    count: Int! @live(sql: "SELECT count() ${SLOW}")
    total: Decimal! @live(sql: "SELECT sum(amount) ${SLOW}")
    listed: Int! @live(sql: "SELECT length(groupArray(ts)) ${SLOW}")
  }
  type Subscription { board: Board! @board(throttle: "0s") }`;
const FIELDS = '{ shopId total orders latest }';

let clickhouse: TestClickHouse;
let cleanUps: (() => Promise<unknown>)[] = [];

beforeAll(async () => {
  clickhouse = await startClickHouse();
});

afterAll(() => clickhouse.stop());

beforeEach(async () => {
  await clickhouse.sql(`CREATE OR REPLACE TABLE orders (shop_id UInt32, amount Decimal(18, 2), ts DateTime('Asia/Shanghai'))
    ENGINE = MergeTree ORDER BY ts SETTINGS max_bytes_to_merge_at_max_space_in_pool = 1`);
  await clickhouse.sql('INSERT INTO orders SELECT number % 2, 0.01, 0 FROM numbers(1000)');
});

afterEach(async () => {
  for (const cleanUp of cleanUps.toReversed()) await cleanUp();
  cleanUps = [];
});

async function start(options = {}, schema = SCHEMA) {
  const gateway = await startGateway(schema, {
    clickhouseUrl: clickhouse.readonlyUrl,
    onlyAnnounced: true,
    ...options,
  });
  const client = wsClient(gateway.url);
  cleanUps.push(gateway.close, client.close);
  return {
    ...gateway,
    subscribe: (selection: string) => client.subscribe(`subscription { v: ${selection} }`),
    loads: (view: string, mode: string) =>
      gateway.metric(`livehouse_loads_total{view="${view}",mode="${mode}"}`),
  };
}

type Started = Awaited<ReturnType<typeof start>>;

/** Adds an order to each shop, several times, and waits each time until all subscribers have heard. */
async function trade(gateway: Started, subscriptions: ReturnType<Started['subscribe']>[], times: number) {
  await Promise.all(subscriptions.map((subscription) => subscription.until(() => true)));
  for (let count = 0; count < times; count++) {
    const before = subscriptions.map(({ last }) => last);
    await clickhouse.sql(
      "INSERT INTO orders SELECT number, '90071992547409.93', '2026-01-01 08:00:00' FROM numbers(2)",
    );
    await gateway.notify('orders');
    await Promise.all(
      subscriptions.map((subscription, at) => subscription.until((last) => last !== before[at])),
    );
  }
}

const AFTER_FIVE = { total: '450359962737054.65', orders: 505, latest: '2026-01-01T00:00:00Z' };

test('promise 9: a slow view becomes incremental by itself, with exact values, for a readonly=1 user', async () => {
  const gateway = await start();
  const all = gateway.subscribe(`sales ${FIELDS}`);
  const large = gateway.subscribe('sales(least: "5") { orders }');
  await trade(gateway, [all, large], 5);
  expect(all.last.data.v).toEqual([0, 1].map((shopId) => ({ shopId, ...AFTER_FIVE })));
  expect(large.last.data.v).toEqual([{ orders: 5 }, { orders: 5 }]);
  expect(await gateway.loads('sales', 'incremental')).toBeGreaterThanOrEqual(3);
  expect(await gateway.metric('livehouse_incremental_rows_total')).toBeGreaterThanOrEqual(1010);
  expect(await gateway.metric('livehouse_incremental_state_bytes')).toBeGreaterThan(0);
});

test('promise 8: a batched view is incremental, and each value gets its own rows', async () => {
  const gateway = await start();
  const shops = [0, 1].map((id) => gateway.subscribe(`shop(shopId: ${id}) ${FIELDS}`));
  await trade(gateway, shops, 5);
  expect(shops.map(({ last }) => last.data.v)).toEqual([0, 1].map((shopId) => ({ shopId, ...AFTER_FIVE })));
  expect(await gateway.loads('shop', 'incremental')).toBeGreaterThan(0);
});

test('a batched view keeps its states while values come and go', async () => {
  const gateway = await start();
  const watch = (id: number) => gateway.subscribe(`shop(shopId: ${id}) { orders }`);
  const first = watch(0);
  await trade(gateway, [first], 4);
  const second = watch(1);
  await trade(gateway, [first, second], 2);
  const rowsRead = await gateway.metric('livehouse_incremental_rows_total');
  const loads = await gateway.loads('shop', 'full');
  first.stop();
  await trade(gateway, [second], 2);
  const again = watch(0);
  await trade(gateway, [again, second], 2);
  expect([again, second].map(({ last }) => last.data.v.orders)).toEqual([510, 510]);
  expect(await gateway.loads('shop', 'full')).toBe(loads);
  expect((await gateway.metric('livehouse_incremental_rows_total')) - rowsRead).toBeLessThan(100);
});

test('a board is incremental if all of its selected panels are eligible', async () => {
  const gateway = await start(
    { clickhouseUrl: clickhouse.url, onlyAnnounced: false, watchInterval: 'off' },
    BOARD,
  );
  const mixed = gateway.subscribe('board { count listed }');
  await trade(gateway, [mixed], 4);
  expect(await gateway.loads('board', 'incremental')).toBe(0);
  const eligible = gateway.subscribe('board { count total }');
  await trade(gateway, [eligible, mixed], 4);
  expect(eligible.last.data.v).toEqual({ count: 1016, total: '1441151880758568.88' });
  expect(await gateway.loads('board', 'incremental')).toBeGreaterThan(0);
});

test('a view that opts out, or is not eligible, runs in full', async () => {
  const gateway = await start();
  const views = [gateway.subscribe('optedOut'), gateway.subscribe('ineligible')];
  await trade(gateway, views, 4);
  expect(views.map(({ last }) => last.data.v)).toEqual([1008, 1008]);
  expect(await gateway.metric('livehouse_queries_total{view="optedOut"}')).toBe(5);
  // That it is not eligible is remembered.
  const queries = () => gateway.metric('livehouse_queries_total{view="ineligible"}');
  const before = await queries();
  await trade(gateway, views, 2);
  expect(await queries()).toBe(before + 2);
});

test('quick queries that wait long for a slot are not taken for slow ones', async () => {
  // At a tenth of its speed, the clock calls no query slow on a busy machine, and still calls the queue slow.
  const [startMs, realNow] = [performance.now(), performance.now.bind(performance)];
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => startMs + (realNow() - startMs) / 10);
  cleanUps.push(async () => clock.mockRestore());
  const gateway = await start({ maxQueries: 1, rateLimit: 'off' });
  const instances = Array.from({ length: 200 }, (_, at) => gateway.subscribe(`quick(id: ${at + 2})`));
  await trade(gateway, instances, 3);
  expect(await gateway.loads('quick', 'incremental')).toBe(0);
  expect(await gateway.metric('livehouse_queries_total{view="quick"}')).toBe(4 * 200);
});

test('promise 7: states that do not fit in the limit are not kept', async () => {
  const gateway = await start({ stateBytes: '100b' });
  const count = gateway.subscribe('count');
  await trade(gateway, [count], 4);
  expect(count.last.data.v).toBe(1008);
  expect(await gateway.loads('count', 'incremental')).toBe(0);
  expect(await gateway.metric('livehouse_incremental_state_bytes')).toBe(0);
});

test('a mismatch reaches no subscriber, and switches the view off with a log line and a metric', async () => {
  const proxy = await startProxy(clickhouse.url);
  cleanUps.push(proxy.stop);
  proxy.beforeRequest(({ body }) =>
    / SELECT.*countState/.test(body) ? { status: 200, body: '' } : undefined,
  );
  const gateway = await start({ clickhouseUrl: proxy.url });
  const count = gateway.subscribe('count');
  await trade(gateway, [count], 4);
  expect(count.results.map(({ data }) => data.v)).toEqual([1000, 1002, 1004, 1006, 1008]);
  expect(await gateway.metric('livehouse_incremental_mismatches_total{view="count"}')).toBe(1);
  expect(gateway.logs).toContainEqual(
    expect.objectContaining({ view: 'count', msg: expect.stringContaining('now off') }),
  );
});

test('promise 4: in a cluster, the node that holds the states keeps the work', async () => {
  const redis = await startRedis();
  cleanUps.push(redis.stop);
  const nodes = [await start({ redisUrl: redis.url }), await start({ redisUrl: redis.url })];
  const counts = nodes.map((node) => node.subscribe('count'));
  for (const node of [...nodes, ...nodes]) await trade(node, counts, 2);
  expect(counts.map(({ last }) => last.data.v)).toEqual([1016, 1016]);
  const loads = await Promise.all(nodes.map((node) => node.loads('count', 'incremental')));
  expect(Math.min(...loads)).toBe(0);
  expect(Math.max(...loads)).toBeGreaterThanOrEqual(4);
});
