import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test, vi } from 'vitest';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { until } from '../support/wait.ts';
import { EVENTS, OWN, startNode, view } from './tenants.ts';

const SCHEMA = `
  type Count { tenant: Int!  n: Int! }
  type Event { id: BigInt! }
  type Visit { site: Int!
    name: String @lookup(from: "site", to: "site", sql: "SELECT site, max(name) FROM sites WHERE site IN {site:Array(UInt32)} GROUP BY site") }
  type Subscription {
    ${view('plain', `SELECT count() ${OWN}`)}
    batched(tenant: Int!): Count @live(batchBy: "tenant", throttle: "0ms",
      sql: "SELECT tenant, count() AS n FROM events WHERE tenant IN {tenant:Array(UInt32)} GROUP BY tenant")
    total: Int! @live(throttle: "0ms", sql: "SELECT count() FROM events")
    pair(tenant: Int!, sites: [Int!]!): Int! @live(sql: "SELECT count() ${OWN} AND site IN {sites:Array(UInt32)}")
    between(from: DateTime!, to: DateTime!): Int! @live(sql: "SELECT count() FROM events WHERE ts >= {from:DateTime} AND ts < {to:DateTime}")
    ${view('lastWeek', `SELECT count() ${OWN} AND ts >= today() - 14 AND ts < today() - 7`)}
    visits(tenant: Int!): [Visit!]! @live(sql: "SELECT DISTINCT site ${OWN} ORDER BY site")
    log(tenant: Int!): [Event!]! @feed(cursor: ["ts", "id"], grace: "10s", sql: "SELECT ts, id ${OWN}")
    ${view('rolled', 'SELECT sum(n) FROM rollup WHERE tenant = {tenant:UInt32}')}
    ${view('some', `SELECT any(site) ${OWN}`)}
  }`;

let clickhouse: TestClickHouse;
const add = (...tenants: number[]) =>
  clickhouse.sql(
    `INSERT INTO events (tenant, site) VALUES ${tenants.map((tenant) => `(${tenant}, ${tenant})`)}`,
  );

/** A node on which tenants 1 to 3 watch these fields. */
async function watching(fields: string[], options = {}) {
  const node = await startNode(SCHEMA, clickhouse.readonlyUrl, options);
  const all = await Promise.all(
    fields.map((field) =>
      Promise.all([1, 2, 3].map((tenant) => node.watch(field.replace('$', `${tenant}`)))),
    ),
  );
  await node.settle();
  node.forget();
  return { node, all };
}

beforeAll(async () => {
  clickhouse = await startClickHouse();
});
beforeEach(async () => {
  for (const sql of [
    EVENTS,
    'CREATE OR REPLACE TABLE sites (site UInt32, name String) ENGINE = MergeTree ORDER BY site',
    'CREATE OR REPLACE TABLE rollup (tenant UInt32, n Int64) ENGINE = SummingMergeTree ORDER BY tenant',
    'DROP TABLE IF EXISTS rolling',
    'CREATE MATERIALIZED VIEW rolling TO rollup AS SELECT tenant, toInt64(count()) AS n FROM events GROUP BY tenant',
  ])
    await clickhouse.sql(sql);
});
afterEach(() => void vi.useRealTimers());
afterAll(() => clickhouse.stop());

describe.each([
  ['announced', (node) => node.notify('events')],
  ['unannounced', () => {}],
])('an %s insert', (_, announce) => {
  test("refreshes its own tenant's instances once, and no others", async () => {
    const fields = [
      'plain(tenant: $)',
      'batched(tenant: $) { n }',
      'rolled(tenant: $)',
      'log(tenant: $) { id }',
    ];
    const { node, all } = await watching(fields);
    const [plain, batched, rolled, log] = all;
    await add(2, 99);
    await announce(node);
    await Promise.all([plain[1].shows(1), batched[1].shows({ n: 1 }), rolled[1].shows(1)]);
    await log[1].until(({ data }) => data.value.length === 1);
    await node.settle();
    expect(['plain', 'batched', 'rolled'].map(node.tenantsAsked)).toEqual([['2'], ['[2]'], ['2']]);
    expect(node.tenantsAsked('log')).toEqual(['2', '2']);
    expect(all.map((operations) => operations.map(({ results }) => results.length))).toEqual(
      fields.map(() => [1, 2, 1]),
    );
    expect(await node.metric('livehouse_skipped_refreshes_total{view="plain"}')).toBe(2);
  });

  test('that meets no footprint costs one shared extent and no view query', async () => {
    const { node } = await watching([
      'plain(tenant: $)',
      'batched(tenant: $) { n }',
      'log(tenant: $) { id }',
    ]);
    await add(99);
    await announce(node);
    await node.settle();
    expect(['plain', 'batched', 'log'].flatMap(node.sent)).toEqual([]);
    expect(node.sent('extents')).toHaveLength(1);
  });

  test('refreshes a view without a footprint once, with no other query', async () => {
    const { node, all } = await watching(['total'], { watchInterval: '300ms' });
    await node.settle(1);
    await add(1);
    await announce(node);
    await all[0][0].shows(1);
    await node.settle();
    expect(node.sent('total')).toHaveLength(1);
    expect(node.proxy.requests).toHaveLength(1 + node.polls());
  });
});

test('the watcher still refreshes a view whose rows came after their announcement', async () => {
  const { node, all } = await watching(['total', 'plain(tenant: $)']);
  await node.notify('events');
  await until(() => node.sent('total')[0]?.ended);
  await add(1);
  await Promise.all([all[0][0].shows(1), all[1][0].shows(1)]);
});

test('a refresh that has read announced rows is repeated if they are dropped unseen', async () => {
  const { node, all } = await watching(['total']);
  const open = await node.pauseWatcher();
  await add(1);
  await node.notify('events');
  await all[0][0].shows(1);
  await clickhouse.sql('TRUNCATE events');
  open();
  await all[0][0].shows(0);
});

test.each([
  ['a new partition', 'PARTITION BY tenant', 'ALTER TABLE events DROP PARTITION 2'],
  ['an empty table', '', 'TRUNCATE events'],
  ['a new part', 'PARTITION BY tuple()', "ALTER TABLE events DROP PART 'all_2_2_0'"],
])('rows that a query has read in %s leave its result if they are dropped unseen', async (_, key, drop) => {
  await clickhouse.sql(EVENTS.replace('ORDER BY', `${key} ORDER BY`));
  await clickhouse.sql('SYSTEM STOP MERGES events');
  if (key) await add(1);
  const node = await startNode(SCHEMA, clickhouse.readonlyUrl);
  await node.watch('plain(tenant: 1)');
  const resume = await node.pauseWatcher();
  await add(2);
  const viewer = await node.watch('plain(tenant: 2)');
  await clickhouse.sql(drop);
  resume();
  await viewer.shows(0);
  expect(viewer.values()).toEqual([1, 0]);
});

test('a part from before the start adds no tenants to the new part that it is merged with', async () => {
  await add(1, 2, 3);
  const { node, all } = await watching(['plain(tenant: $)']);
  const resume = await node.pauseWatcher();
  await add(2);
  await clickhouse.sql('OPTIMIZE TABLE events FINAL');
  resume();
  await all[0][1].shows(2);
  await node.settle();
  expect(node.tenantsAsked('plain')).toEqual(['2']);
});

test('a query after an announcement sees the rows, and one for another tenant is answered from the cache', async () => {
  const node = await startNode(SCHEMA, clickhouse.readonlyUrl, { watchInterval: '1h' });
  const read = async (tenant) => (await node.query(`plain(tenant: ${tenant})`)).data.value;
  expect([await read(1), await read(2)]).toEqual([0, 0]);
  for (const count of [1, 2, 3]) {
    await add(1);
    await node.notify('events');
    expect([await read(1), await read(2)]).toEqual([count, 0]);
  }
  expect(node.tenantsAsked('plain')).toEqual(['1', '2', '1', '1', '1']);
});

test('a merge that keeps the rows refreshes nothing', async () => {
  for (const tenant of [1, 2, 3]) await add(tenant);
  const { node } = await watching(['plain(tenant: $)', 'total']);
  await clickhouse.sql('OPTIMIZE TABLE events FINAL');
  await node.settle();
  expect(node.proxy.requests).toHaveLength(node.polls());
});

test('a part that is merged before it is seen refreshes only the tenant with new rows', async () => {
  const { node, all } = await watching(['plain(tenant: $)']);
  await add(1, 2, 3);
  await node.settle();
  node.forget();
  const done = add(3).then(() => clickhouse.sql('OPTIMIZE TABLE events FINAL'));
  node.proxy.beforeRequest(({ sql }) =>
    sql.includes('livehouse: watcher') ? done.then(() => {}) : undefined,
  );
  await all[0][2].shows(2);
  await node.settle();
  expect(node.tenantsAsked('plain')).toEqual(['3']);
});

test('a part that is merged between its listing and its extent is read in its successor', async () => {
  const { node, all } = await watching(['plain(tenant: $)']);
  await add(1, 2);
  await node.settle();
  node.forget();
  node.proxy.beforeRequest(async ({ sql }) => {
    if (sql.includes('livehouse: extents')) await clickhouse.sql('OPTIMIZE TABLE events FINAL');
  });
  await add(3);
  await all[0][2].shows(1);
  await node.settle();
  expect(node.tenantsAsked('plain')).toEqual(['3']);
});

test("a merge that cancels a tenant's rows refreshes that tenant", async () => {
  const schema = `type Subscription { ${view('rows', 'SELECT count() FROM rollup WHERE tenant = {tenant:UInt32}')} }`;
  const node = await startNode(schema, clickhouse.readonlyUrl);
  const [first] = await Promise.all([1, 2].map((tenant) => node.watch(`rows(tenant: ${tenant})`)));
  await clickhouse.sql('SYSTEM STOP MERGES rollup');
  for (const rows of ['(1, 5), (2, 5)', '(1, -5)']) await clickhouse.sql(`INSERT INTO rollup VALUES ${rows}`);
  await first.shows(2);
  await node.settle();
  node.forget();
  await clickhouse.sql('SYSTEM START MERGES rollup');
  await clickhouse.sql('OPTIMIZE TABLE rollup FINAL');
  await first.shows(0);
  await node.settle();
  expect(node.tenantsAsked('rows')).toEqual(['1']);
});

test('rows that a query has read, and that cancel each other before the watcher looks, leave the result', async () => {
  const schema = `type Subscription { ${view('rows', 'SELECT count() FROM rollup WHERE tenant = {tenant:UInt32}')} }`;
  const node = await startNode(schema, clickhouse.readonlyUrl);
  await node.watch('rows(tenant: 2)');
  const open = await node.pauseWatcher();
  await clickhouse.sql('INSERT INTO rollup VALUES (1, 5), (2, 5)');
  const first = await node.watch('rows(tenant: 1)');
  await clickhouse.sql('INSERT INTO rollup VALUES (1, -5)');
  await clickhouse.sql('OPTIMIZE TABLE rollup FINAL');
  open();
  await first.shows(0);
  expect(first.values()).toEqual([1, 0]);
});

test("a query that saw a listing's parts has not had the rows that are merged in before the extent is read", async () => {
  const mixed = `SELECT count() + 0 * (SELECT count() FROM sites) ${OWN}`;
  const node = await startNode(`type Subscription { ${view('mixed', mixed)} }`, clickhouse.readonlyUrl);
  const second = await node.watch('mixed(tenant: 2)');
  node.proxy.beforeRequest(async ({ sql }) => {
    if (!sql.includes('livehouse: extents')) return;
    node.proxy.beforeRequest();
    await node.notify('sites');
    await node.query('mixed(tenant: 2)');
    await add(2);
    await clickhouse.sql('OPTIMIZE TABLE events FINAL');
  });
  await add(1);
  await second.shows(1);
});

test('a poll that an announcement overtakes refreshes nothing', async () => {
  await add(9);
  const { node, all } = await watching(['plain(tenant: $)']);
  node.proxy.beforeResponse(async ({ sql }) => {
    if (!sql.includes(' AS definition')) return;
    node.proxy.beforeResponse();
    await add(1);
    await node.notify('events');
    await all[0][0].shows(1);
  });
  await all[0][0].shows(1);
  await node.settle();
  expect(node.tenantsAsked('plain')).toEqual(['1']);
});

test.each([
  ['a mutation', 'ALTER TABLE events DELETE WHERE tenant = 1 SETTINGS mutations_sync = 1'],
  ['a delete', 'DELETE FROM events WHERE tenant = 1'],
  ['a dropped partition', 'ALTER TABLE events DROP PARTITION tuple()'],
])('%s refreshes every instance', async (_, sql) => {
  await add(1, 2, 3);
  const { node, all } = await watching(['plain(tenant: $)']);
  await clickhouse.sql(sql);
  await all[0][0].shows(0);
  await node.settle();
  expect(new Set(node.tenantsAsked('plain'))).toEqual(new Set(['1', '2', '3']));
});

test('rows that a TTL drops are noticed, even if as many are merged in unseen', async () => {
  await clickhouse.sql('ALTER TABLE events MODIFY TTL toDateTime(ts) + 2 SETTINGS mutations_sync = 1');
  await clickhouse.sql('SYSTEM STOP TTL MERGES events');
  await clickhouse.sql('INSERT INTO events (tenant, ts) VALUES (1, now()), (9, now() + 1000)');
  const { node, all } = await watching(['plain(tenant: $)']);
  await all[0][0].shows(1);
  await until(
    async () => (await clickhouse.sql('SELECT countIf(ts > now() - 3) FROM events WHERE tenant = 1')) === '0',
  );
  const done = add(2)
    .then(() => clickhouse.sql('SYSTEM START TTL MERGES events'))
    .then(() => clickhouse.sql('OPTIMIZE TABLE events FINAL'));
  node.proxy.beforeRequest(({ sql }) =>
    sql.includes('livehouse: watcher') ? done.then(() => {}) : undefined,
  );
  await all[0][0].shows(0);
});

test('an extent that cannot be read, or is too large, refreshes every instance', async () => {
  const { node, all } = await watching(['plain(tenant: $)']);
  await clickhouse.sql('INSERT INTO events (tenant) SELECT number + 3 FROM numbers(30000)');
  await all[0][2].shows(1);
  node.proxy.beforeRequest(({ sql }) =>
    sql.includes('livehouse: extents') ? { status: 500, body: 'Code: 47. DB::Exception: no' } : undefined,
  );
  await add(1);
  await all[0][0].shows(1);
  await node.settle();
  expect(node.tenantsAsked('plain').sort()).toEqual(['1', '1', '2', '2', '3', '3']);
  expect(node.logs.map(({ msg }) => msg)).toContainEqual(expect.stringContaining('which rows are new'));
});

test('extents are read less often while each insert concerns a whole large batch, and again when that ends', async () => {
  const node = await startNode(SCHEMA, clickhouse.readonlyUrl);
  const tenants = Array.from({ length: 250 }, (_, tenant) => tenant);
  const [first] = await Promise.all(tenants.map((tenant) => node.watch(`batched(tenant: ${tenant}) { n }`)));
  let n = 0;
  async function insertFor(some: number[]) {
    await add(...some);
    await first.shows({ n: ++n });
  }
  while (n < 10) await insertFor(tenants);
  expect(node.sent('extents')).toHaveLength(4);
  while (n < 13) await insertFor([0]);
  expect(node.tenantsAsked('batched').at(-1)).toBe('[0]');
});

test('two filter columns must both be met by one row', async () => {
  const { node, all } = await watching(['pair(tenant: $, sites: [1, 3])']);
  await clickhouse.sql('INSERT INTO events (tenant, site) VALUES (1, 2), (2, 3)');
  await all[0][1].shows(1);
  await node.settle();
  expect(node.tenantsAsked('pair')).toEqual(['2']);
});

test("a chart of last week is refreshed by last week's rows, and never by today's", async () => {
  const [from, to] = [14, 7].map((days) => new Date(Date.now() - days * 86_400_000).toISOString());
  const { node, all } = await watching(['lastWeek(tenant: $)', `between(from: "${from}", to: "${to}")`]);
  await clickhouse.sql('SYSTEM STOP MERGES events');
  await clickhouse.sql('INSERT INTO events (tenant, ts) VALUES (1, now() - INTERVAL 20 DAY)');
  await node.settle();
  for (const tenant of [1, 2, 3]) await add(tenant).then(() => node.notify('events'));
  await node.settle();
  expect(['lastWeek', 'between'].flatMap(node.sent)).toEqual([]);
  await clickhouse.sql('INSERT INTO events (tenant, ts) VALUES (2, now() - INTERVAL 10 DAY)');
  await Promise.all([all[0][1].shows(1), all[1][0].shows(1)]);
  expect(node.tenantsAsked('lastWeek')).toEqual(['2']);
});

describe("a change to a lookup's table", () => {
  test('refreshes only the instances that look up its rows', async () => {
    await add(1, 2, 3);
    const { node, all } = await watching(['visits(tenant: $) { name }', 'visits(tenant: $) { site }']);
    await clickhouse.sql("INSERT INTO sites VALUES (2, 'two'), (9, 'nine')");
    await all[0][1].shows([{ name: 'two' }]);
    await node.settle();
    expect(node.tenantsAsked('visits').filter(Boolean)).toEqual(['2']);
  });

  test('is not lost during the refresh that first looks them up', async () => {
    const { node, all } = await watching(['visits(tenant: $) { name }']);
    node.proxy.beforeResponse(async ({ sql }) => {
      if (!sql.includes('FROM sites WHERE site IN')) return;
      node.proxy.beforeResponse();
      await clickhouse.sql("INSERT INTO sites VALUES (1, 'one')");
      const enough = node.polls() + 3;
      await until(() => node.polls() >= enough);
    });
    await add(1);
    await all[0][0].shows([{ name: 'one' }]);
  });
});

test('a replaced view brings its new footprint', async () => {
  await clickhouse.sql('CREATE OR REPLACE VIEW mine AS SELECT tenant FROM events');
  const schema = `type Subscription { ${view('mine', 'SELECT count() FROM mine WHERE tenant = {tenant:UInt32}')} }`;
  const node = await startNode(schema, clickhouse.readonlyUrl);
  const seven = await node.watch('mine(tenant: 7)');
  await clickhouse.sql('CREATE OR REPLACE VIEW mine AS SELECT site AS tenant FROM events');
  await until(() => node.logs.some(({ msg }) => msg.includes('sources of a view have changed')));
  await node.settle();
  await clickhouse.sql('INSERT INTO events (tenant, site) VALUES (1, 7)');
  await seven.shows(1);
});

describe('the spot check', () => {
  /** Lets so many minutes pass for it, and for nothing that waits on ClickHouse. */
  async function pass(node, minutes: number) {
    vi.advanceTimersByTime(minutes * 60_000);
    await node.settle();
  }
  /** Keeps the watcher from ever seeing a new row, as a fault in the analysis would. */
  async function addUnseen(node, tenant: number) {
    const { body } = node.sent('watcher').at(-1);
    const answer = await clickhouse.sql(
      `${/SELECT '' AS id.*?(?=\r\n--)/s.exec(body)[0]} FORMAT JSONCompact`,
    );
    node.proxy.beforeRequest(({ sql }) =>
      sql.includes(' AS definition') ? { status: 200, body: answer } : undefined,
    );
    await node.settle();
    await add(tenant);
  }
  beforeEach(() => void vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] }));
  const QUIET = { heartbeat: '24d' };

  test('is all that idle instances cost: one query for the view in five minutes', async () => {
    const { node, all } = await watching(['plain(tenant: $)', 'log(tenant: $) { id }'], QUIET);
    await pass(node, 4);
    expect(node.proxy.requests).toHaveLength(node.polls());
    for (const minutes of [1, 5, 5, 1]) await pass(node, minutes);
    expect(node.tenantsAsked('plain').sort()).toEqual(['1', '2', '3']);
    expect(await node.metric('livehouse_spot_checks_total{view="plain",outcome="same"}')).toBe(3);
    expect(await node.metric('livehouse_spot_checks_total{view="log",outcome="same"}')).toBe(3);
    expect(all.flat().map(({ results }) => results.length)).toEqual([1, 1, 1, 1, 1, 1]);
  });

  test('switches skipping off for a view whose result has changed unseen', async () => {
    const node = await startNode(SCHEMA, clickhouse.readonlyUrl, QUIET);
    const [first, loose] = [await node.watch('plain(tenant: 1)'), await node.watch('some(tenant: 1)')];
    const second = await node.watch('plain(tenant: 2)');
    await node.settle();
    await addUnseen(node, 1);
    await add(2);
    await pass(node, 5);
    await Promise.all([first.shows(1), loose.shows(1)]);
    expect(second.values()).toEqual([0]);
    await pass(node, 1);
    await second.shows(1);
    expect(node.logs.filter(({ level }) => level === 50).map((line) => line.view)).toEqual(['plain']);
    expect(await node.metric('livehouse_spot_checks_total{view="plain",outcome="differs"}')).toBe(1);
    expect(await node.metric('livehouse_spot_checks_total{view="some",outcome="unsure"}')).toBe(1);

    node.proxy.beforeRequest();
    await node.settle();
    node.forget();
    await add(99);
    await node.settle();
    expect(['plain', 'some'].map((name) => node.tenantsAsked(name).sort())).toEqual([['1', '2'], []]);
  });

  test('leaves alone a view whose `every` stands in for the clock', async () => {
    const hourly = view('hourly', `SELECT count() ${OWN} AND ts > now() - 60`, 'every: "24d",');
    const node = await startNode(`type Subscription { ${hourly} }`, clickhouse.readonlyUrl, QUIET);
    await node.watch('hourly(tenant: 1)');
    await pass(node, 6);
    expect(node.sent('hourly')).toHaveLength(1);
  });

  test('does not blame a result that an insert has changed at the same time', async () => {
    const node = await startNode(SCHEMA, clickhouse.readonlyUrl, QUIET);
    const first = await node.watch('plain(tenant: 1)');
    node.proxy.beforeRequest(async ({ sql }) => {
      if (!sql.includes('livehouse: plain')) return;
      node.proxy.beforeRequest();
      await add(1);
    });
    await pass(node, 5);
    await first.shows(1);
    await node.settle();
    await pass(node, 1);
    expect(await node.metric('livehouse_spot_checks_total')).toBe(0);
  });
});

test('a view whose instances queue says so once, and suggests batchBy', async () => {
  const { node, all } = await watching(['plain(tenant: $)'], { maxQueries: 1 });
  node.proxy.beforeResponse(({ sql }) =>
    sql.includes('livehouse: plain') ? clickhouse.sql('SELECT sleep(1.1)').then(() => {}) : undefined,
  );
  for (const count of [1, 2]) {
    await add(1, 2, 3);
    await Promise.all(all[0].map((operation) => operation.shows(count)));
  }
  expect(node.logs.filter(({ advice }) => advice)).toMatchObject([
    { view: 'plain', advice: expect.stringContaining('batchBy: "tenant"') },
  ]);
});
