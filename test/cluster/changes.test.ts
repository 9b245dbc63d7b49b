import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { EVENTS, OWN, startNode, view } from '../changes/tenants.ts';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { startRedis, type TestRedis } from '../support/redis.ts';
import { until } from '../support/wait.ts';

const SCHEMA = `
  type Event { id: BigInt! }
  type Total { n: Int! }
  enum Count { ROWS @value(is: "count()")  SITES @value(is: "uniq(site)") }
  type Board { n(of: Count! = ROWS): Int! @live(sql: "SELECT {of:SQL} ${OWN}") }
  type Subscription {
    board(tenant: Int!): Board! @board(throttle: "0ms")
    ${view('plain', `SELECT count() ${OWN}`)}
    ${view('recent', `SELECT count() ${OWN} AND ts >= now() - 3`)}
    batched(tenant: Int!): Total @live(batchBy: "tenant", throttle: "0ms",
      sql: "SELECT tenant, count() AS n FROM events WHERE tenant IN {tenant:Array(UInt32)} GROUP BY tenant")
    bySite(site: Int!): Int! @live(sql: "SELECT count() FROM events WHERE site = {site:UInt32}")
    log(tenant: Int!): [Event!]! @feed(cursor: ["ts", "id"], grace: "10s", sql: "SELECT ts, id ${OWN}")
  }`;

let clickhouse: TestClickHouse;
let redis: TestRedis;
const add = (tenant: number, id = 0) =>
  clickhouse.sql(`INSERT INTO events (tenant, site, id) VALUES (${tenant}, ${tenant}, ${id})`);

async function startCluster(options = {}) {
  const shared = { redisUrl: redis.url, redisPrefix: randomUUID(), ...options };
  const nodes = [];
  while (nodes.length < 3) nodes.push(await startNode(SCHEMA, clickhouse.readonlyUrl, shared));
  const polls = () => nodes.reduce((sum, node) => sum + node.polls(), 0);
  return {
    nodes,
    watch: (field: string) => Promise.all(nodes.map((node) => node.watch(field))),
    asked: (name: string) => nodes.flatMap((node) => node.tenantsAsked(name)),
    async settle() {
      const enough = polls() + 5;
      await until(
        () => polls() >= enough && nodes.every(({ proxy }) => proxy.requests.every(({ ended }) => ended)),
      );
    },
    forget: () => nodes.map((node) => node.forget()),
  };
}

beforeAll(async () => {
  [clickhouse, redis] = await Promise.all([startClickHouse(), startRedis()]);
});
beforeEach(() => clickhouse.sql(EVENTS));
afterAll(() => Promise.all([clickhouse.stop(), redis.stop()]));

test('promise 4: an announced insert costs the cluster one extent, and one query for the instance that it meets', async () => {
  const cluster = await startCluster();
  const [first] = [await cluster.watch('plain(tenant: 1)'), await cluster.watch('plain(tenant: 2)')];
  await cluster.settle();
  cluster.forget();
  await add(1);
  await cluster.nodes[1].notify('events');
  await Promise.all(first.map((operation) => operation.shows(1)));
  await cluster.settle();
  expect(cluster.asked('plain')).toEqual(['1']);
  // A poll may have raced the announcement.
  expect(cluster.asked('extents').length).toBeOneOf([1, 2]);
});

test('the node that polls reads the extents that only another node needs', async () => {
  const cluster = await startCluster();
  await cluster.watch('plain(tenant: 1)');
  await cluster.settle();
  cluster.forget();
  await cluster.settle();
  const other = cluster.nodes.find((node) => node.polls() === 0);
  const [first] = await Promise.all([1, 2].map((site) => other.watch(`bySite(site: ${site})`)));
  await cluster.settle();
  cluster.forget();
  await add(1);
  await first.shows(1);
  await cluster.settle();
  expect(other.sent('bySite')).toHaveLength(1);
});

test('a cluster reads extents less often while each insert concerns a whole large batch, and again when that ends', async () => {
  const cluster = await startCluster();
  const tenants = Array.from({ length: 250 }, (_, tenant) => tenant);
  const [first] = await Promise.all(
    tenants.map((tenant) => cluster.watch(`batched(tenant: ${tenant}) { n }`)),
  );
  await cluster.settle();
  let n = 0;
  async function insertFor(count: number) {
    await clickhouse.sql(`INSERT INTO events (tenant) SELECT number FROM numbers(${count})`);
    n++;
    await Promise.all(first.map((operation) => operation.shows({ n })));
    await cluster.settle();
  }
  while (n < 10) await insertFor(tenants.length);
  // It is 4 if no listing overtakes a node's word.
  expect(cluster.asked('extents').length).toBeLessThan(7);
  while (n < 20) await insertFor(1);
  expect(cluster.asked('batched').at(-1)).toBe('[0]');
});

test('a query to any node sees an announced insert, with no poll to help it', async () => {
  const { nodes } = await startCluster({ watchInterval: '1h' });
  for (let count = 0; count < 7; count++) {
    const answers = await Promise.all(
      nodes.slice(0, 1 + (count % 3)).map((node) => node.query('plain(tenant: 1)')),
    );
    for (const { data, extensions } of answers)
      expect([data.value, extensions.live.stale]).toEqual([count, false]);
    await add(1);
    await nodes[count % 3].notify('events');
  }
});

test('a row that leaves a window reaches every node', async () => {
  const cluster = await startCluster();
  const [recent] = [await cluster.watch('recent(tenant: 1)'), await cluster.watch('recent(tenant: 2)')];
  await cluster.settle();
  cluster.forget();
  await add(1);
  for (const count of [1, 0]) await Promise.all(recent.map((operation) => operation.shows(count)));
  expect(new Set(cluster.asked('recent'))).toEqual(new Set(['1']));
});

test('promise 4: a feed is read once for all nodes, and each gets each row once when its owner leaves', async () => {
  const cluster = await startCluster();
  const logs = [];
  for (const node of cluster.nodes) logs.push(await node.watch('log(tenant: 1) { id }'));
  const idsOf = (log) =>
    log
      .values()
      .flat()
      .map(({ id }) => Number(id));
  await cluster.settle();
  cluster.forget();
  for (const id of [1, 2, 3]) {
    await add(1, id);
    await until(() => logs.every((log) => idsOf(log).length === id));
  }
  // Each sweep is a survey and a page.
  expect(cluster.nodes.map((node) => node.sent('log').length)).toEqual([6, 0, 0]);

  const [owner, ...others] = logs;
  await add(1, 4);
  owner.stop();
  for (const id of [5, 6]) {
    await add(1, id);
    await until(() => others.every((log) => idsOf(log).length >= id));
  }
  await cluster.settle();
  cluster.forget();
  await add(1, 7);
  await until(() => others.every((log) => idsOf(log).length >= 7));
  expect(others.map(idsOf)).toEqual(others.map(() => [1, 2, 3, 4, 5, 6, 7]));
  expect(cluster.asked('log')).toHaveLength(2);
});

test('promise 4: a board is refreshed once for all nodes, and only for its tenant', async () => {
  const { nodes, watch } = await startCluster();
  const [own] = await Promise.all(
    [1, 2].map((tenant) => watch(`board(tenant: ${tenant}) { n sites: n(of: SITES) }`)),
  );
  const queries = () => nodes.flatMap((node) => node.sent('board')).length;
  await add(1);
  await Promise.all(own.map((viewer) => viewer.shows({ n: 1, sites: 1 })));
  const before = queries();
  await add(1, 1);
  await Promise.all(own.map((viewer) => viewer.shows({ n: 2, sites: 1 })));
  expect(queries() - before).toBe(1);
});
