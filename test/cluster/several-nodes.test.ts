import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { remoteControl } from '../../src/cluster/remote-control.ts';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { post } from '../support/clients.ts';
import { makeFolder, startCommand } from '../support/command.ts';
import { withoutEvery } from '../support/gateway.ts';
import { startRedis, type TestRedis } from '../support/redis.ts';
import { until } from '../support/wait.ts';
import { createRig, type Node, type Rig, SCHEMA } from './harness.ts';

let clickhouse: TestClickHouse;
let redis: TestRedis;
let rig: Rig;

const publish = (payload: string | Buffer, channel = 'insert') =>
  redis.client.publish(`${rig.prefix}:${channel}`, payload);
const pair = async (options = {}) => (await rig.addNodes(2, options)) as [Node, Node];
const sent = (node: Node, view: string) => node.metric(`livehouse_queries_total{view="${view}"}`);
const logged = (node: Node, text: string) => node.logs.filter(({ msg }) => String(msg).includes(text));

beforeAll(async () => {
  [clickhouse, redis] = await Promise.all([startClickHouse(), startRedis()]);
});
beforeEach(async () => {
  rig = await createRig(clickhouse, redis.url, { onlyAnnounced: true });
});
afterEach(() => rig.close());
afterAll(() => Promise.all([clickhouse.stop(), redis.stop()]));

describe('promise 4: sharing', () => {
  test('a new node is served from what the first one has, and the first keeps the work', async () => {
    const first = await rig.addNode();
    await first.watch('total');
    const second = await rig.addNode();
    const watcher = await second.watch('total');
    await rig.sell(1);
    await second.notify('sales');
    await watcher.shows(1);
    expect([await sent(first, 'total'), await sent(second, 'total')]).toEqual([2, 0]);
  });

  test('the throttle holds for all nodes together', async () => {
    const watchers = await Promise.all((await rig.addNodes(3)).map(({ watch }) => watch('paced')));
    const startMs = Date.now();
    let total = 0;
    for (; rig.queries('paced') < 7; total++) await rig.sell(1).then(() => publish('sales'));
    for (const watcher of watchers) await watcher.shows(total);
    expect(rig.queries('paced') - 2).toBeLessThanOrEqual((Date.now() - startMs) / 200);
  });

  test('a long throttle does not keep a newcomer to a batch waiting, on any node', async () => {
    const schema = SCHEMA.replace('batchBy: "shop",', 'batchBy: "shop", throttle: "1h",');
    const [owner, other] = [await rig.addNode({}, schema), await rig.addNode({}, schema)];
    const watcher = await owner.watch('shop(shop: 1) { total }');
    await rig.sell(1).then(() => owner.notify('sales'));
    await watcher.shows({ total: 1 });
    await other.watch('shop(shop: 1) { total }');
    await rig.sell(2, 2).then(() => other.notify('sales'));
    await (await other.watch('shop(shop: 2) { total }')).shows({ total: 2 });
  });

  test('a node that starts on the backup shares once the primary is back', async () => {
    const backup = await startClickHouse();
    onTestFinished(backup.stop);
    await backup.sql('CREATE TABLE sales (shop UInt32, amount UInt32) ENGINE = Memory');
    const road = await rig.addProxy(clickhouse.url);
    const first = await rig.addNode();
    await first.watch('total');
    road.cut();
    const late = await rig.addNode({ clickhouseUrl: road.url, clickhouseBackupUrl: backup.url });
    await late.watch('total');
    road.restore();
    await until(async () => {
      await first.notify('sales');
      return (await late.metric('livehouse_shared_refreshes_total')) > 0;
    });
  });

  test("promise 6: a starting node's checks wait for the cap of all nodes", async () => {
    const first = await rig.addNode({ maxQueries: 1 });
    const gate = rig.gate('total');
    const asking = first.query('total');
    await until(() => gate.waiting.length > 0);
    const checks = rig.proxy.seen('livehouse: start-up').length;
    const starting = rig.addNode({ maxQueries: 1 });
    await until(
      async () => JSON.parse((await redis.client.get(`${rig.prefix}:tickets`)) ?? '[]').length === 2,
    );
    expect(rig.proxy.seen('livehouse: start-up')).toHaveLength(checks);
    gate.open();
    await Promise.all([asking, starting]);
  });

  test("promise 6: a view with many instances goes on while another node's slow queries hold most of the cap", async () => {
    const [slow, quick] = await rig.addNodes(2, { maxQueries: 4 });
    const gate = rig.gate('total');
    const held = [0, 1, 2].map((plus) => slow.query(`total(plus: ${plus})`));
    await until(() => gate.waiting.length === 3);
    rig.proxy.beforeResponse();
    const all = Array.from({ length: 12 }, (_, at) => 10 + at);
    const results = await Promise.all(all.map((plus) => quick.query(`total(plus: ${plus})`)));
    expect(results.map(({ data }) => data.value)).toEqual(all);
    expect(rig.proxy.requests.filter(({ ended }) => !ended)).toHaveLength(3);
    gate.open();
    await Promise.all(held);
  });

  test('one node polls for all, and another takes over when it leaves', async () => {
    const [first, second] = await pair({ watchInterval: '300ms' });
    await first.watch('total');
    const watcher = await second.watch('total');
    const polls = () => Promise.all([first, second].map((node) => sent(node, 'watcher')));
    const before = await polls();
    const start = rig.proxy.seen(' AS definition').length;
    await until(() => rig.proxy.seen(' AS definition').length >= start + 6);
    const made = (await polls()).map((count, index) => count - (before[index] as number));
    expect(Math.min(...made)).toBeLessThanOrEqual(2);

    await first.close();
    await rig.sell(1);
    await watcher.shows(1);
  });

  test('a query that no node wants any more is cancelled', async () => {
    const [owner, other] = await pair();
    await owner.query('total');
    const watcher = await other.watch('total');
    const gate = rig.gate('total');
    await publish('sales');
    await until(() => gate.waiting.length > 0);
    watcher.stop();
    await until(() => rig.proxy.seen('livehouse: total ').every(({ ended }) => ended));
    gate.open();
  });
});

describe('promise 8: nodes never use results', () => {
  test('of a view that differs, though they share those that do not', async () => {
    const old = await rig.addNode();
    const next = await rig.addNode({}, SCHEMA.replace('+ {plus:UInt32}', '+ {plus:UInt32} + 100'));
    expect((await old.query('total')).data.value).toBe(0);
    expect((await next.query('total')).data.value).toBe(100);
    for (const node of [old, next]) await node.query('paced');
    expect(rig.queries('paced')).toBe(1);
  });

  test('of a node that does not watch, if they do', async () => {
    await (await rig.addNode()).watch('total');
    const watcher = await (await rig.addNode({ watchInterval: '50ms' })).watch('total');
    await rig.sell(1);
    await watcher.shows(1);
  });

  test('of another database or user', async () => {
    await clickhouse.sql('CREATE DATABASE staging');
    await clickhouse.sql(
      'CREATE TABLE staging.sales ENGINE = Memory AS SELECT toUInt32(1) AS shop, toUInt32(9) AS amount',
    );
    const readonly = new URL(clickhouse.readonlyUrl);
    readonly.host = new URL(rig.proxy.url).host;
    const viewsOnly = SCHEMA.replace(/type Mutation.*/, '');
    const values: number[] = [];
    for (const clickhouseUrl of [rig.proxy.url, `${rig.proxy.url}/staging`, readonly.href]) {
      values.push((await (await rig.addNode({ clickhouseUrl }, viewsOnly)).query('total')).data.value);
    }
    expect(values).toEqual([0, 9, 0]);
    expect(rig.queries('total')).toBe(3);
  });
});

test('promises 4 and 8: sharing goes by the server that answers, not by its URL', async () => {
  const another = await startClickHouse();
  onTestFinished(another.stop);
  await another.sql(
    'CREATE TABLE sales ENGINE = Memory AS SELECT toUInt32(1) AS shop, toUInt32(9) AS amount',
  );
  const values: number[] = [];
  for (const clickhouseUrl of [rig.proxy.url, (await rig.addProxy(rig.proxy.url)).url, another.url]) {
    values.push((await (await rig.addNode({ clickhouseUrl })).query('total')).data.value);
  }
  expect(values).toEqual([0, 0, 9]);
  expect(rig.queries('total')).toBe(1);
});

describe('promise 5', () => {
  test('an old result is not lent out when nobody has been watching its table', async () => {
    const [owner, other] = await pair({ watchInterval: '50ms' });
    await owner.query('total');
    await until(async () => (await owner.metric('livehouse_instances')) === 0);
    await rig.sell(1);
    await clickhouse.sql('SELECT sleep(0.2)');
    expect((await other.query('total')).data.value).toBe(1);
  });

  test('promise 5: a node that polls the backup does not blind those that read the primary', async () => {
    const backup = await startClickHouse();
    onTestFinished(backup.stop);
    await backup.sql('CREATE TABLE sales (shop UInt32, amount UInt32) ENGINE = Memory');
    const road = await rig.addProxy(clickhouse.url);
    const options = { watchInterval: '500ms', clickhouseBackupUrl: backup.url };
    const watcher = await (await rig.addNode(options)).watch('total');
    // The node that starts last takes over the polling.
    const poller = await rig.addNode({ ...options, clickhouseUrl: road.url });
    await poller.watch('constant');
    const before = await sent(poller, 'watcher');
    road.cut();
    await until(async () => (await sent(poller, 'watcher')) > before + 1);
    await rig.sell(1);
    await watcher.shows(1);
  });

  test("a result from the owner's backup is stale on every node, until the first server is back", async () => {
    const backup = await rig.addProxy(clickhouse.url);
    const watchers = await Promise.all(
      (await pair({ clickhouseBackupUrl: backup.url })).map(({ watch }) => watch('total')),
    );
    rig.proxy.cut();
    await rig.sell(1);
    await publish('sales');
    for (const watcher of watchers) await watcher.shows(1, true);
    rig.proxy.restore();
    for (const watcher of watchers) await watcher.shows(1);
  });
});

test('promise 1: when the owner is killed during a refresh, another node takes over, slot and all', async () => {
  const folder = makeFolder({ 'schema/views.graphql': withoutEvery(SCHEMA) });
  onTestFinished(folder.remove);
  const settings = {
    CLICKHOUSE_URL: rig.proxy.url,
    REDIS_URL: redis.url,
    LIVEHOUSE_REDIS_PREFIX: rig.prefix,
  };
  const owner = await startCommand(['serve', '--watch-interval', 'off', '--max-queries', '1'], {
    cwd: folder.path,
    env: settings,
  });
  onTestFinished(() => owner.stop('SIGKILL'));
  await post(owner.url, '{ total }');
  const other = await rig.addNode({ maxQueries: 1 });
  const watcher = await other.watch('total');
  const gate = rig.gate('total');
  await rig.sell(1);
  await publish('sales');
  await until(() => gate.waiting.length > 0);
  expect(await sent(other, 'total')).toBe(0);
  await owner.stop('SIGKILL');
  gate.open();
  await watcher.shows(1);
});

describe('promise 1: when Redis', () => {
  test.each(['cut', 'blackhole'] as const)(
    'is lost to the owner (%s), others take over and it catches up',
    async (fault) => {
      const line = await rig.addProxy(redis.url);
      const owner = await rig.addNode({ redisUrl: line.url });
      const ownWatcher = await owner.watch('total');
      const other = await rig.addNode();
      const watcher = await other.watch('total');
      line[fault]();
      await rig.sell(1);
      await publish('sales');
      await watcher.shows(1);
      await owner.sees(1, 'down');
      expect(await owner.metric('livehouse_redis_up')).toBe(0);
      expect(logged(owner, 'carries on alone')).toHaveLength(1);

      line.restore();
      await ownWatcher.shows(1);
      await Promise.all([owner.sees(2), other.sees(2)]);
      expect(logged(owner, 'rejoined')).toHaveLength(1);
    },
  );

  test.each([
    ['is killed', () => redis.kill(), () => redis.restart()],
    ['is frozen', () => redis.freeze(), () => redis.thaw()],
    [
      'is full',
      () => redis.client.config('SET', 'maxmemory', 1),
      () => redis.client.config('SET', 'maxmemory', 0),
    ],
    ['is flushed', () => redis.client.flushall(), () => {}],
  ])('%s, nodes carry on within the cap, and then share again', async (name, harm, mend) => {
    const nodes = await pair({ watchInterval: '100ms', maxQueries: 4 });
    const watchers = await Promise.all(nodes.map(({ watch }) => watch('total')));
    await harm();
    try {
      await rig.sell(1);
      for (const watcher of watchers) await watcher.shows(1);
      if (name === 'is full')
        expect(await nodes[0].metric('livehouse_redis_errors_total')).toBeGreaterThan(0);

      const gate = rig.gate('total');
      const all = [1, 2, 3, 4, 5, 6, 7, 8].map((plus) => nodes[plus % 2]?.query(`total(plus: ${plus})`));
      await until(() => gate.waiting.length >= 2);
      await clickhouse.sql('SELECT sleep(0.2)');
      expect(gate.waiting.length).toBeLessThanOrEqual(4);
      gate.open();
      expect((await Promise.all(all)).map(({ data }) => data.value)).toEqual([2, 3, 4, 5, 6, 7, 8, 9]);
    } finally {
      await mend();
    }

    await Promise.all(nodes.map(({ sees }) => sees(2)));
    let plus = 100;
    await until(async () => {
      const before = rig.queries(`total`);
      plus++;
      for (const { query } of nodes) await query(`total(plus: ${plus})`);
      return rig.queries('total') === before + 1;
    });
  });

  test('is down at the start, a node serves alone and joins later', async () => {
    const line = await rig.addProxy(redis.url);
    line.cut();
    const node = await rig.addNode({ redisUrl: line.url });
    const watcher = await node.watch('total');
    await rig.sell(1);
    await node.notify('sales');
    await watcher.shows(1);
    line.restore();
    await node.sees(1);
  });
});

describe('holds', () => {
  test('can be set and released from outside, also while no node runs', async () => {
    const control = remoteControl({ redisUrl: redis.url, redisPrefix: rig.prefix });
    expect(await control.hold('sales', 60_000)).toBeUndefined();
    const node = await rig.addNode();
    const watcher = await node.watch('total');
    expect(watcher.last.errors[0].extensions.code).toBe('UNAVAILABLE');
    expect(await control.release('slaes')).toBe(false);
    expect(await control.release('sales')).toBe(true);
    await watcher.shows(0);
    await rig.sell(1);
    expect(await control.announce('sales')).toBe(1);
    await watcher.shows(1);
    await control.close();
  });

  test('survive a flush; a node that was cut off says so, and does not bring a released one back', async () => {
    const line = await rig.addProxy(redis.url);
    const [near, far] = [await rig.addNode(), await rig.addNode({ redisUrl: line.url })];
    await near.admin('hold', { table: 'sales', for: '1h' });
    await redis.client.flushall();
    await until(() => redis.client.exists(`${rig.prefix}:holds`));

    line.cut();
    await far.sees(1, 'down');
    expect((await far.admin('hold', { table: 'other', for: '1h' })).status).toBe(503);
    expect((await near.admin('hold', { table: 'sales', for: '1h' })).status).toBe(503);
    expect((await near.admin('release', { table: 'sales' })).status).toBe(200);
    line.restore();
    for (const { status } of [far, near]) {
      await until(async () => (await status()).cluster.holds.map(({ table }) => table).join() === 'other');
    }
  });
});

test('junk on any channel harms nothing, and is logged at a bounded rate', async () => {
  const node = await rig.addNode();
  const watcher = await node.watch('total');
  const junk = [
    '',
    '{"table":1}',
    "'; DROP TABLE sales",
    '__proto__',
    'x'.repeat(100_000),
    Buffer.from([255, 0]),
  ];
  for (const payload of junk)
    for (const channel of ['insert', 'nodes', 'slots']) await publish(payload, channel);
  await Promise.all(Array.from({ length: 10_000 }, (_, index) => publish(`nowhere_${index}`)));
  await rig.sell(1);
  await publish('sales');
  await watcher.shows(1);
  expect(rig.queries('total')).toBe(2);
  expect(logged(node, 'ignored a notification')).toHaveLength(10);
  expect(await node.metric('livehouse_notifications_total{outcome="ignored"}')).toBe(10_006);
});

test('promise 7: everything in Redis expires', async () => {
  const nodes = await pair();
  await nodes[0].admin('hold', { table: 'other', for: '1h' });
  for (const { query } of nodes) await query('large');
  const gate = rig.gate('total');
  const running = nodes[1].query('total');
  await until(() => gate.waiting.length > 0);
  const keys = await redis.client.keys(`${rig.prefix}:*`);
  expect(keys.map((key) => key.split(':')[1])).toEqual(expect.arrayContaining(['holds', 'owner', 'tickets']));
  for (const key of keys) expect(await redis.client.pttl(key), key).not.toBe(-1);
  gate.open();
  await running;
});
