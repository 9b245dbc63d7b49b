import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { until } from '../support/wait.ts';
import { EVENTS, OWN, startNode, view } from './tenants.ts';

// Two engines with the same table stand in for replicas. A row is "replicated" by inserting it into both.

const SCHEMA = `
  type Event { id: BigInt! }
  type Subscription {
    ${view('plain', `SELECT count() ${OWN}`)}
    ids(tenant: Int!): [BigInt!]! @live(throttle: "0ms", sql: "SELECT id ${OWN} ORDER BY id")
    log(tenant: Int!): [Event!]! @feed(cursor: ["ts", "id"], grace: "30s", sql: "SELECT ts, id ${OWN}")
  }`;

let ahead: TestClickHouse;
let lagging: TestClickHouse;
const add = (replica, tenant: number, id = 1) =>
  replica.sql(`INSERT INTO events VALUES (${tenant}, 0, '${Math.floor(Date.now() / 10_000) * 10}', ${id})`);

/** A node behind a balancer. `goesToLagging` picks the statements that the second replica answers. */
async function start() {
  const node = await startNode(SCHEMA, ahead.readonlyUrl);
  const balancer = { goesToLagging: (_sql: string) => Math.random() < 0.5 };
  node.proxy.balance(({ sql }) => (balancer.goesToLagging(sql) ? lagging.readonlyUrl : undefined));
  await node.watch('plain(tenant: 99)');
  await node.settle(25);
  return { node, balancer };
}
const isView = (sql: string) => /livehouse: (plain|ids|log) /.test(sql);

beforeAll(async () => {
  [ahead, lagging] = await Promise.all([startClickHouse(), startClickHouse()]);
});
beforeEach(() => Promise.all([ahead, lagging].map((replica) => replica.sql(EVENTS))));
afterAll(() => Promise.all([ahead.stop(), lagging.stop()]));

test('replicas that agree cause no refresh, however each has merged', async () => {
  for (const replica of [ahead, lagging]) for (const id of [1, 2, 3]) await add(replica, 1, id);
  const { node } = await start();
  await node.watch('plain(tenant: 1)');
  node.forget();
  await lagging.sql('OPTIMIZE TABLE events FINAL');
  await node.settle(25);
  expect(node.sent('plain')).toEqual([]);
});

test('promise 2: a refresh that a lagging replica answers is sent again, and nobody sees its answer', async () => {
  const { node, balancer } = await start();
  const [plain, ids] = [await node.watch('plain(tenant: 1)'), await node.watch('ids(tenant: 1)')];
  const tries = new Map<string, number>();
  balancer.goesToLagging = (sql) => {
    const name = /livehouse: (\w+)/.exec(sql)?.[1];
    return isView(sql) && tries.set(name, (tries.get(name) ?? 0) + 1).get(name) % 3 !== 0;
  };
  await add(ahead, 1);
  await Promise.all([plain.shows(1), ids.shows(['1'])]);
  expect([plain.values(), ids.values()]).toEqual([
    [0, 1],
    [[], ['1']],
  ]);
  expect((await node.query('plain(tenant: 1)')).extensions.live.stale).toBe(false);
});

test('promise 5: while only a lagging replica answers, results are stale, and they recover when it catches up', async () => {
  const { node, balancer } = await start();
  const [plain, idle] = [await node.watch('plain(tenant: 1)'), await node.watch('plain(tenant: 2)')];
  const log = await node.watch('log(tenant: 1) { id }');
  balancer.goesToLagging = isView;
  await add(ahead, 1);
  await plain.shows(0, true);
  await log.until(({ extensions }) => extensions.live.stale);
  const newcomer = await node.watch('ids(tenant: 1)');
  expect(newcomer.last.extensions.live.stale).toBe(true);

  await add(lagging, 1);
  await Promise.all([plain.shows(1), newcomer.shows(['1'])]);
  await until(() => log.values().flat().length === 1 && !log.last.extensions.live.stale);
  expect(idle.results).toHaveLength(1);
});

test('a lagging replica that the watcher meets refreshes nothing', async () => {
  const { node } = await start();
  const [plain] = [await node.watch('plain(tenant: 1)'), await node.watch('plain(tenant: 2)')];
  let count = 0;
  node.proxy.balance(({ sql }) =>
    sql.includes('livehouse: watcher') && count++ % 2 ? lagging.readonlyUrl : undefined,
  );
  node.forget();
  await add(ahead, 1);
  await plain.shows(1);
  await node.settle(10);
  await add(lagging, 1);
  await node.settle(10);
  expect(node.tenantsAsked('plain')).toEqual(['1']);
});

test('promise 1: a result from a replica that has yet to drop some rows is refreshed when it has', async () => {
  for (const replica of [ahead, lagging]) await add(replica, 1);
  const { node, balancer } = await start();
  const plain = await node.watch('plain(tenant: 1)');
  balancer.goesToLagging = isView;
  await node.settle();
  node.forget();
  await ahead.sql('TRUNCATE events');
  await until(() => node.tenantsAsked('plain').includes('1'));
  await node.settle();
  await lagging.sql('TRUNCATE events');
  await plain.shows(0);
});
