import { describe, expect, onTestFinished, test } from 'vitest';
import { post, wsClient } from '../support/clients.ts';
import { startCommand } from '../support/command.ts';
import { JWT_SECRET, readMetric, schemaFolder, signToken } from '../support/gateway.ts';
import { startRedis } from '../support/redis.ts';
import { range, serve, useClickHouse } from '../support/streams.ts';
import { until } from '../support/wait.ts';

const clickhouse = useClickHouse(
  'CREATE TABLE t (n UInt32) ENGINE = Memory',
  'CREATE TABLE events (ts DateTime64(3), id UInt32) ENGINE = MergeTree ORDER BY ts',
  'INSERT INTO events SELECT now64(3) - 3600, number FROM numbers(10000)',
);

const TEXT = "repeat('x', 100)";
const SCHEMA = `
  type Row { id: Int!  text: String! }
  type Parent { id: Int!  text: String!  n: Int @lookup(from: "id", to: "n", sql: "SELECT n FROM t WHERE n IN {n:Array(UInt32)}") }
  type Subscription {
    v(from: Int!, rows: Int! = 90000): [Row!]! @live(sql: "SELECT number AS id, ${TEXT} AS text FROM numbers({from:UInt32}, {rows:UInt32})")
    joined(from: Int!): [Parent!]! @live(sql: "SELECT {from:UInt32} AS id, ${TEXT} AS text FROM numbers(90000)")
    narrow(from: Int!): [Int!]! @live(sql: "SELECT number % 10 FROM numbers({from:UInt32}, 3000000)")
    batched(key: Int!): [String!]! @live(batchBy: "key", sql: """
      SELECT key, repeat('x', 1000000) FROM (SELECT toUInt32(intDiv(number, 10)) AS key FROM numbers(2000)) WHERE key IN {key:Array(UInt32)}""")
    growing: String! @live(throttle: "0ms", sql: "SELECT repeat('x', 10 + count()) FROM t")
    keyed(key: Int!): Int @live(batchBy: "key", sql: "SELECT n AS key, 1 FROM t WHERE key IN {key:Array(UInt32)}")
    events(from: Int!): [Row!]! @feed(cursor: ["ts", "id"], grace: "1s", sql: "SELECT ts, id, repeat('x', 1000) AS text FROM events WHERE id >= {from:UInt32}")
  }`;
const codeOf = ({ last }) => last.errors?.[0].extensions.code ?? 'served';

function connect(url: string, sub: string) {
  const client = wsClient(url, { token: () => signToken({ sub }) });
  onTestFinished(client.close);
  return client;
}

describe('promise 7: with a heap of 1 GB and no tuning, the gateway serves others while one client asks for', () => {
  test.each([
    ['many results of 10 MB', 100, (n: number) => `vUpdates(from: ${n}) { version }`],
    [
      'many such results with a lookup',
      100,
      (n: number) => `joinedUpdates(from: ${n}) { upserts: data { n } }`,
    ],
    ['many such values of a batch', 100, (n: number) => `batchedUpdates(key: ${n}) { version }`],
    ['results with millions of narrow rows', 12, (n: number) => `narrowUpdates(from: ${n}) { version }`],
  ])('%s', async (_, count, field) => {
    const folder = schemaFolder(SCHEMA);
    onTestFinished(folder.remove);
    const env = {
      CLICKHOUSE_URL: clickhouse.url,
      LIVEHOUSE_JWT_SECRET: JWT_SECRET,
      NODE_OPTIONS: '--max-old-space-size=1024',
    };
    const gateway = await startCommand(['serve', '--schema', folder.path, '--rate-limit', '1000/s'], { env });
    onTestFinished(() => gateway.stop('SIGKILL'));
    const greedy = connect(gateway.url, 'greedy');
    const all = range(count).map((n) => greedy.subscribe(`subscription { ${field(n)} }`));
    // Those who wait long for their turn are told so first.
    const isSettled = (one) => one.last && /served|RATE_LIMITED|RESULT_TOO_LARGE/.test(codeOf(one));
    await until(() => all.every(isSettled), 55_000);
    expect(all.filter((one) => codeOf(one) === 'served').length).toBeLessThan(8);
    const other = connect(gateway.url, 'other').subscribe('subscription { vUpdates(from: 999) { version } }');
    expect((await other.next()).data).toEqual({ vUpdates: { version: 1 } });
    // Most were refused before their query ran.
    expect(await readMetric(gateway.url, 'livehouse_queries_total{view="v"}')).toBeLessThan(30);
  });
});

describe('promise 8: a client that is over its budget', () => {
  const start = () => serve(clickhouse, SCHEMA, { jwtSecret: JWT_SECRET, clientBytes: '1mb' });
  const LARGE = 'subscription { vUpdates(from: 0, rows: 10000) { version } }';

  test('does not freeze a view that it started and others watch, and is served again when it has room', async () => {
    const gateway = await start();
    const [first, second] = [connect(gateway.url, 'first'), connect(gateway.url, 'second')];
    await first.subscribe('subscription { growing }').next();
    const watching = second.subscribe('subscription { growing }');
    const { data } = await watching.next();
    const large = first.subscribe(LARGE);
    await large.next();
    const more = () => first.subscribe('subscription { v(from: 1, rows: 1) { id } }').next();
    expect((await more()).errors).toMatchObject([{ extensions: { code: 'RATE_LIMITED' } }]);
    await gateway.insert('t', 'VALUES (1)');
    expect(await watching.next()).toMatchObject({
      data: { growing: `${data.growing}x` },
      extensions: { live: { stale: false } },
    });

    large.stop();
    await until(async () => (await more()).data);
    await Promise.all([first.close(), second.close()]);
    await expect.poll(() => gateway.metric('livehouse_client_bytes')).toBe(0);
  });

  test('stops paying for a result when it leaves it to others', async () => {
    const gateway = await start();
    const [first, second] = [connect(gateway.url, 'first'), connect(gateway.url, 'second')];
    const large = first.subscribe(LARGE);
    await large.next();
    await second.subscribe(LARGE).next();
    large.stop();
    await until(async () => (await first.subscribe('subscription { growing }').next()).data);
    expect((await second.subscribe('subscription { keyed(key: 1) }').next()).errors).toHaveLength(1);
  });

  test("is not read another feed's pages while it keeps one", async () => {
    const gateway = await start();
    const client = connect(gateway.url, 'reader');
    const first = client.subscribe('subscription { eventsUpdates(from: 0) { cursor data { id } } }');
    await first.next();
    await gateway.insert('events', 'SELECT now64(3), 10000 + number FROM numbers(2000)');
    expect((await first.next()).data.eventsUpdates.data).toHaveLength(2000);
    const second = client.subscribe('subscription { events(from: 1, last: 10000) { id } }');
    expect((await second.next()).errors).toMatchObject([{ extensions: { code: 'RATE_LIMITED' } }]);
    await client.close();
    await expect.poll(() => gateway.metric('livehouse_client_bytes')).toBe(0);
  });
});

test("promise 7: the owner of a batch forgets another node's one-off queries, and never refreshes them", async () => {
  const redis = await startRedis();
  onTestFinished(redis.stop);
  const owner = await serve(clickhouse, SCHEMA, { redisUrl: redis.url });
  await owner.subscribe('subscription { keyed(key: 0) }').next();
  const other = await serve(clickhouse, SCHEMA, { redisUrl: redis.url });
  for (const key of range(20, 1)) await post(other.url, `{ keyed(key: ${key}) }`);
  expect([await other.queries('keyed'), await owner.metric('livehouse_instances')]).toEqual([0, 21]);
  await expect.poll(() => owner.metric('livehouse_instances')).toBe(1);
});
