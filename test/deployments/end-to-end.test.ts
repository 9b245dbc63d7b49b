/** The main features, on each kind of ClickHouse that can be set up on one machine. */
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { startClickHouse } from '../support/clickhouse.ts';
import { post, TRANSPORTS, watchValue, wsClient } from '../support/clients.ts';
import { startGateway } from '../support/gateway.ts';
import { startProxy } from '../support/proxy.ts';
import { until } from '../support/wait.ts';
import { startBalanced, startShards } from './set-ups.ts';

const COLUMNS =
  "(id UInt64, shop UInt32, ts DateTime64(3, 'Asia/Tokyo'), amount Decimal(18, 2), place Tuple(x Int8, y Int8))";
const ENGINE = 'ENGINE = MergeTree ORDER BY (shop, ts) SETTINGS non_replicated_deduplication_window = 100';
const OWN = 'FROM sales WHERE shop = {shop:UInt32}';
const VIEWS = `
  type Place { x: Int!  y: Int! }
  type Sale {
    id: BigInt!  ts: DateTime!  amount: Decimal!  place: Place!  shop: Int!
    name: String @lookup(from: "shop", to: "id", sql: "SELECT id, name FROM shops WHERE id IN {id:Array(UInt32)}")
  }
  type Subscription {
    total(shop: Int!): Decimal! @live(sql: "SELECT sum(amount) ${OWN} AND ts > now() - INTERVAL 1 DAY")
    batched(shop: Int!): Int @live(batchBy: "shop", sql: "SELECT shop, count() FROM sales WHERE shop IN {shop:Array(UInt32)} GROUP BY shop")
    sales(shop: Int!): [Sale!]! @live(key: ["id"], sql: "SELECT * ${OWN} ORDER BY id")
    log(shop: Int!): [Sale!]! @feed(cursor: ["ts", "id"], grace: "1m", sql: "SELECT * ${OWN}")
    fragile(shop: Int!): Int! @live(sql: "SELECT count() + throwIf(count() = 1) ${OWN}")
  }`;
const BOARD = `type Subscription { board(shop: Int!): Board! @board }
  type Board {
    count: Int! @live(sql: "SELECT count() ${OWN}")
    places: [Place!]! @live(sql: "SELECT place.x AS x, place.y AS y ${OWN} ORDER BY id")
  }`;
const INSERT = `input NewSale { id: BigInt!  shop: Int!  ts: DateTime!  amount: Decimal! }
  type Mutation { sell(rows: [NewSale!]!, idempotencyKey: String): Int! @insert(table: "sales") }`;

async function withProfile(settings: object) {
  const server = await startClickHouse({ users: { own: { settings } } });
  await server.sql(`CREATE TABLE sales ${COLUMNS} ${ENGINE}`);
  return { servers: [server], writers: [server], url: server.urlFor('own') };
}

async function onShards() {
  const servers = await startShards();
  for (const server of servers) await server.sql(`CREATE TABLE stored ${COLUMNS} ${ENGINE}`);
  await servers[0].sql('CREATE TABLE sales AS stored ENGINE = Distributed(two, default, stored, id)');
  return { servers, writers: [servers[0]], url: servers[0].url };
}

/** Writing to both servers stands in for replication. So the gateway's own inserts cannot be tried. */
async function behindBalancer() {
  const { servers, balancer } = await startBalanced({ readonly: 2 });
  for (const server of servers) await server.sql(`CREATE TABLE sales ${COLUMNS} ${ENGINE}`);
  return { servers: [...servers, balancer], writers: servers, url: balancer.url };
}

describe.each([
  ...['23.12', '24.8', '25.8'].map((compatibility) => [
    `compatibility = '${compatibility}'`,
    () => withProfile({ compatibility }),
    [BOARD, INSERT],
  ]),
  [
    'named tuples, as in early 24.8',
    () =>
      withProfile({
        enable_named_columns_in_function_tuple: 1,
        readonly: 1,
        optimize_trivial_count_query: 0,
      }),
    [BOARD],
  ],
  ['two shards', onShards, [INSERT]],
  ['a balancer', behindBalancer, [BOARD]],
])('with %s', (_, setUp, features) => {
  let deployment: Awaited<ReturnType<typeof withProfile>>;
  let gateway: Awaited<ReturnType<typeof startGateway>>;
  let client: ReturnType<typeof wsClient>;
  const ts = new Date().toISOString();

  async function sell(shop: number, ...ids: number[]) {
    const values = ids.map((id) => `(${id}, ${shop}, '${Date.parse(ts) / 1000}', 0.1, (${id}, -1))`);
    for (const writer of deployment.writers)
      await writer.sql(`INSERT INTO sales SETTINGS distributed_foreground_insert = 1 VALUES ${values}`);
  }

  beforeAll(async () => {
    deployment = await setUp();
    for (const writer of deployment.writers)
      await writer.sql(
        "CREATE TABLE shops ENGINE = MergeTree ORDER BY id AS SELECT toUInt32(3) AS id, '茶' AS name",
      );
    gateway = await startGateway([VIEWS, ...features].join('\n'), {
      clickhouseUrl: deployment.url,
      watchInterval: '200ms',
    });
    client = wsClient(gateway.url);
  });
  afterAll(async () => {
    await client?.close();
    await gateway?.close();
    for (const server of deployment.servers) await server.stop();
  });

  test('a view follows inserts on every transport, announced or not', async () => {
    const clients = Object.values(TRANSPORTS).map((connect) => connect(gateway.url));
    onTestFinished(() => Promise.all(clients.map(({ close }) => close())));
    const viewers = await Promise.all(clients.map((one) => watchValue(one, 'total(shop: 1)')));
    await sell(1, 1, 2);
    await Promise.all(viewers.map((viewer) => viewer.shows('0.2')));
    await sell(1, 3);
    await gateway.notify('sales');
    await Promise.all(viewers.map((viewer) => viewer.shows('0.3')));
    expect((await post(gateway.url, '{ total(shop: 1) }')).data).toEqual({ total: '0.3' });
  });

  test('a batch gives each value its own rows', async () => {
    const [a, b] = await Promise.all([20, 21].map((shop) => watchValue(client, `batched(shop: ${shop})`)));
    await Promise.all([sell(20, 1, 2, 3), sell(21, 4)]);
    await Promise.all([a.shows(3), b.shows(1)]);
    expect([a.values()[0], b.values()[0]]).toEqual([null, null]);
  });

  test('diffs, feeds and lookups have exact values', async () => {
    const fields = '{ id ts amount place { x y } name }';
    const diffs = await watchValue(client, `salesUpdates(shop: 3) { upserts ${fields} }`);
    const log = await watchValue(client, `log(shop: 3) ${fields}`);
    const expected = [1, 2].map((id) => ({
      id: `${id}`,
      ts,
      amount: '0.1',
      place: { x: id, y: -1 },
      name: '茶',
    }));
    for (const [at, row] of expected.entries()) {
      await sell(3, at + 1);
      await diffs.shows({ upserts: [row] });
    }
    await expect.poll(() => log.values().flat()).toEqual(expected);
  });

  test('a failing query makes its view stale, and is not taken for an outage', async () => {
    const fragile = await watchValue(client, 'fragile(shop: 4)');
    await sell(4, 1);
    await fragile.shows(0, true);
    const lastError = await until(
      async () => (await gateway.status()).views.find(({ name }) => name === 'fragile').lastError,
    );
    expect(lastError).toMatchObject({ code: 'QUERY_FAILED', cause: expect.stringMatching(/^Code: 395/) });
    await sell(4, 2);
    await fragile.shows(2);
  });

  if (features.includes(BOARD)) {
    test("a board's panels arrive together", async () => {
      const board = await watchValue(client, 'board(shop: 5) { count places { x } }');
      await sell(5, 1, 2);
      await board.shows({ count: 2, places: [{ x: 1 }, { x: 2 }] });
      expect(board.values()).toHaveLength(2);
    });
  }

  if (features.includes(INSERT)) {
    test('a mutation and its retry are stored once, and reach subscribers', async () => {
      const total = await watchValue(client, 'total(shop: 6)');
      const rows = ['1', '2'].map((id) => ({ id, shop: 6, ts, amount: '19.99' }));
      const mutation = 'mutation ($rows: [NewSale!]!) { sell(rows: $rows, idempotencyKey: "a") }';
      for (const _ of [1, 2])
        expect(await post(gateway.url, mutation, { rows })).toEqual({ data: { sell: 2 } });
      await total.shows('39.98');
      expect(await deployment.writers[0].sql('SELECT count() FROM sales WHERE shop = 6')).toBe('2');
    });
  }
});

test.each([
  ['knows its settings', (sql: string) => sql],
  ['lacks one of them', (sql: string) => !sql.includes('SETTINGS')],
])('a server before 24.8 that %s is refused in one line', async (_, isAnswered) => {
  const server = await startClickHouse();
  const proxy = await startProxy(server.url);
  onTestFinished(() => proxy.stop().then(server.stop));
  proxy.beforeRequest(({ sql }) =>
    isAnswered(sql)
      ? { status: 200, body: '{"data":[["23.8.16.16","id","0",0,"0",null]]}' }
      : { status: 404, body: 'Code: 115. DB::Exception: Unknown setting timeout_overflow_mode_leaf.' },
  );
  await expect(startGateway(VIEWS, { clickhouseUrl: proxy.url })).rejects.toThrow(
    /^Livehouse needs ClickHouse 24.8 or later, and this is 23.8.16.16.$/,
  );
});

test.each([0, 1, 2])(
  'promise 6: the cap holds behind a balancer whose KILLs miss (readonly=%i)',
  async (readonly) => {
    const { servers, balancer } = await startBalanced({ readonly, max_block_size: 1 });
    const gateway = await startGateway(
      'type Subscription { slow(n: Int!): Int! @live(sql: "SELECT sum(sleepEachRow(0.05)) FROM numbers({n:UInt32})") }',
      { clickhouseUrl: balancer.url, maxQueries: 2, watchInterval: 'off', queryTimeout: '1m' },
    );
    const client = wsClient(gateway.url);
    onTestFinished(async () => {
      await client.close().then(gateway.close).then(balancer.stop);
      await Promise.all(servers.map(({ stop }) => stop()));
    });
    // Hanging up does not end the queries of a readonly=1 user, so a KILL must get through at last.
    let kills = 0;
    const isMissing = () => readonly !== 1 || ++kills % 8 !== 0;
    balancer.balance(({ sql }) => servers[sql.includes('KILL') && isMissing() ? 1 : 0].url);
    const running = async () =>
      Number(
        await servers[0].sql("SELECT count() FROM system.processes WHERE query_id LIKE 'livehouse-slow%'"),
      );

    let peak = 0;
    for (let n = 1; n <= 4; n++) {
      const slow = client.subscribe(`subscription { slow(n: ${100_000 + n}) }`);
      await until(() => balancer.seen('livehouse: slow').length === n && running());
      peak = Math.max(peak, await running());
      slow.stop();
    }
    expect(peak).toBeLessThanOrEqual(2);
    await expect.poll(running).toBe(0);
  },
);
