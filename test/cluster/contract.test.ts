import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { post } from '../support/clients.ts';
import { startRedis, type TestRedis } from '../support/redis.ts';
import { until } from '../support/wait.ts';
import { createRig, type Node, type Rig } from './harness.ts';

let clickhouse: TestClickHouse;
let redis: TestRedis;

beforeAll(async () => {
  [clickhouse, redis] = await Promise.all([startClickHouse(), startRedis()]);
});
afterAll(() => Promise.all([clickhouse.stop(), redis.stop()]));

describe.each([
  { name: 'in-process', size: 1, hasRedis: false },
  { name: 'one node on Redis', size: 1, hasRedis: true },
  { name: 'three nodes on Redis', size: 3, hasRedis: true },
])('a cluster, $name', ({ size, hasRedis }) => {
  let rig: Rig;
  let nodes: Node[];
  const node = (index: number) => nodes[index % size] as Node;
  const watchAll = (field: string) => Promise.all(nodes.map(({ watch }) => watch(field)));
  const start = async (options = {}) => {
    nodes = await rig.addNodes(size, options);
  };

  beforeEach(async () => {
    rig = await createRig(clickhouse, hasRedis ? redis.url : undefined);
  });
  afterEach(() => rig.close());

  test('promise 4: each announcement, by either name, costs one query and reaches everyone', async () => {
    await start({ onlyAnnounced: true });
    const watchers = await watchAll('total');
    for (const [index, table] of ['sales', 'default.sales', ' `sales`\r\n'].entries()) {
      await rig.sell(1);
      await node(index).notify(table);
      for (const watcher of watchers) await watcher.shows(index + 1);
    }
    await node(0).notify('elsewhere.sales');
    for (const { query } of nodes) expect((await query('total')).data.value).toBe(3);
    expect(rig.queries('total')).toBe(4);
  });

  test('promise 4: one query refreshes all watched values of a batched view', async () => {
    await start({ onlyAnnounced: true });
    const shops = [1, 2, 3, 4, 5, 6];
    const watchers = await Promise.all(
      shops.map((shop) => node(shop).watch(`shop(shop: ${shop}) { total }`)),
    );
    const before = rig.queries('shop');
    for (const shop of shops) await rig.sell(shop * 10, shop);
    await node(0).notify('sales');
    await Promise.all(watchers.map((watcher, index) => watcher.shows({ total: (index + 1) * 10 })));
    expect(rig.queries('shop') - before).toBe(1);
  });

  test('promise 1: an insert that lands during a query is not lost', async () => {
    await start();
    const watchers = await watchAll('total');
    const gate = rig.gate('total');
    await rig.sell(1);
    await node(1).notify('sales');
    await until(() => gate.waiting.length > 0);
    await rig.sell(1);
    await node(2).notify('sales');
    const late = node(1).query('total');
    gate.open();
    expect((await late).data.value).toBe(2);
    for (const watcher of watchers) await watcher.shows(2);
  });

  test('promises 2 and 9: a query after an insert sees it on any node, and no subscriber moves backwards', async () => {
    await start();
    const watchers = await watchAll('total');
    for (let count = 1; count <= 12; count++) {
      await post(node(count).url, 'mutation { sell(rows: [{ shop: 1, amount: 1 }]) }');
      expect((await node(count + 1).query('total')).data.value).toBe(count);
    }
    for (const watcher of watchers) {
      await watcher.shows(12);
      expect(watcher.values()).toEqual([...new Set(watcher.values())].sort((a, b) => a - b));
    }
  });

  test('promise 1: the watcher finds an insert that nobody announced', async () => {
    await start({ watchInterval: '50ms' });
    const watchers = await watchAll('total');
    await rig.sell(7);
    for (const watcher of watchers) await watcher.shows(7);
  });

  test('promise 5: a failing view is stale everywhere, says nothing of the cause, and recovers', async () => {
    await start();
    const watchers = await watchAll('gated');
    await rig.sell(13);
    await node(0).notify('sales');
    for (const watcher of watchers) await watcher.shows(0, true);
    expect(JSON.stringify(watchers.map(({ results }) => results))).not.toMatch(/throwIf/i);
    await rig.sell(1);
    for (const watcher of watchers) await watcher.shows(14);
  });

  test('promise 5: a hold hides a dip, leaves other views alone, and outlives a restart', async () => {
    await start({ watchInterval: '50ms' });
    await rig.sell(5);
    const watchers = await watchAll('total');
    const held = await node(1).admin('hold', { table: 'sales', for: '1h' });
    expect(await held.json()).toMatchObject({ isRead: true });
    await clickhouse.sql('TRUNCATE sales');
    await node(0).notify('sales');
    for (const watcher of watchers) await watcher.shows(5, true);
    expect((await node(2).query('constant')).data.value).toBe(1);

    await Promise.all(nodes.map(({ close }) => close()));
    await start({ clickhouseUrl: (await rig.addProxy(rig.proxy.url)).url });
    const later = await watchAll('total');
    for (const { last } of later) expect(last.errors[0].extensions.code).toBe('UNAVAILABLE');
    await rig.sell(6);
    await node(2).admin('release', { table: 'sales' });
    for (const watcher of later) await watcher.shows(6);
    expect([...watchers, ...later].flatMap(({ values }) => values())).not.toContain(0);
    expect((await node(0).status()).cluster.holds).toEqual([]);
  });

  test("promise 5: releasing one database's table leaves the hold on its bare name for the others", async () => {
    await start();
    await rig.sell(5);
    const watchers = await watchAll('total');
    await node(0).admin('hold', { table: 'sales', for: '1h' });
    await clickhouse.sql('TRUNCATE sales');
    await node(1).admin('release', { table: 'other.sales' });
    for (const { query } of nodes) {
      expect(await query('total')).toMatchObject({
        data: { value: 5 },
        extensions: { live: { stale: true } },
      });
    }
    await rig.sell(6);
    await node(2).admin('release', { table: 'default.sales' });
    for (const watcher of watchers) await watcher.shows(6);

    await Promise.all(nodes.map(({ close }) => close()));
    await start();
    expect((await node(0).query('total')).data.value).toBe(6);
    await node(0).admin('release', { table: 'sales' });
  });

  test('a hold expires by itself', async () => {
    await start();
    const watchers = await watchAll('total');
    await rig.sell(1);
    await node(0).admin('hold', { table: 'default.sales', for: '300ms' });
    for (const watcher of watchers) await watcher.shows(1);
    await node(0).admin('release', { table: 'default.sales' });
  });

  test('promise 6: the cap holds for all nodes together', async () => {
    await start({ maxQueries: 2 });
    let running = 0;
    let most = 0;
    rig.proxy.beforeRequest(() => {
      most = Math.max(most, ++running);
    });
    rig.proxy.beforeResponse(() => void running--);
    const all = Array.from({ length: 24 }, (_, plus) => plus);
    const results = await Promise.all(all.map((plus) => node(plus).query(`total(plus: ${plus})`)));
    expect(results.map(({ data }) => data.value)).toEqual(all);
    expect(most).toBeLessThanOrEqual(2);
  });

  test('a client has one rate for all nodes together', async () => {
    await start({ rateLimit: '4/h' });
    const codes: unknown[] = [];
    for (let plus = 0; plus < 6; plus++) {
      codes.push((await node(plus).query(`total(plus: ${plus})`)).errors?.[0].extensions);
    }
    const refused = { code: 'RATE_LIMITED', retryAfterMs: expect.any(Number) };
    expect(codes).toEqual([undefined, undefined, undefined, undefined, refused, refused]);
  });

  test('a large result arrives whole', async () => {
    await start({ onlyAnnounced: true });
    for (const { query } of nodes)
      expect((await query('large')).data.value === `${'é'.repeat(500_000)}0`).toBe(true);
    expect(rig.queries('large')).toBe(1);
  });
});
