import { beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { startNode } from '../changes/tenants.ts';
import { startClickHouse } from '../support/clickhouse.ts';
import { post, TRANSPORTS } from '../support/clients.ts';
import { openDatabase, planSchema } from '../support/plans.ts';
import { problemsOf, range, useClickHouse } from '../support/streams.ts';
import { sleepUntil, until } from '../support/wait.ts';

const clickhouse = useClickHouse(
  'CREATE TABLE sales (shop UInt32, region String, amount UInt32) ENGINE = MergeTree ORDER BY shop',
  'CREATE TABLE notes (shop UInt32, text String) ENGINE = MergeTree ORDER BY shop',
  'CREATE TABLE regions (code String, name String) ENGINE = MergeTree ORDER BY code',
  'CREATE VIEW plain AS SELECT * FROM sales',
  'CREATE TABLE raw AS sales ENGINE = Null',
  'CREATE MATERIALIZED VIEW fed TO sales AS SELECT * FROM raw',
  "CREATE TABLE merged AS sales ENGINE = Merge(default, '^sales$')",
);
beforeEach(async () => {
  await clickhouse.sql(
    'CREATE OR REPLACE TABLE sales (shop UInt32, region String, amount UInt32) ENGINE = MergeTree ORDER BY shop',
  );
  for (const table of ['notes', 'regions']) await clickhouse.sql(`TRUNCATE ${table}`);
  await clickhouse.sql("INSERT INTO sales VALUES (1, 'n', 5), (1, 's', 2), (2, 'n', 100)");
  await clickhouse.sql("INSERT INTO regions VALUES ('n', 'North'), ('s', 'South')");
});

const OWN = 'FROM sales WHERE shop = {shop:UInt32}';
const SCHEMA = `
  enum Direction { ASC DESC }
  type Region { region: String!  total: Int!
    name: String @lookup(from: "region", to: "code", sql: "SELECT code, max(name) FROM regions WHERE code IN {code:Array(String)} GROUP BY code") }
  type Shop {
    total: Int! @live(sql: "SELECT sum(amount) ${OWN}")
    above(least: Int! = 0): Int! @live(sql: "SELECT count() ${OWN} AND amount >= {least:UInt32}")
    regions(order: Direction! = DESC): [Region!]!
      @live(sql: "SELECT region, sum(amount) AS total ${OWN} GROUP BY region ORDER BY total {order:SQL}")
    notes: [String!]! @live(sql: "SELECT text FROM notes WHERE shop = {shop:UInt32}")
    fragile: Int! @live(sql: "SELECT throwIf(sum(amount) = 13) ${OWN}")
  }
  type Subscription { shop(shop: Int!): Shop! @board(throttle: "0ms") }`;

const start = (options = {}) => startNode(SCHEMA, clickhouse.readonlyUrl, options);
const sell = (shop: number, amount: number) =>
  clickhouse.sql(`INSERT INTO sales VALUES (${shop}, 's', ${amount})`);
const boardOf = (panels: string) => `type B { ${panels} } type Subscription { b: B! @board }`;

test.each(Object.entries(TRANSPORTS))(
  'all selected panels arrive in one message with one version, over %s',
  async (_, connect) => {
    const node = await start();
    const client = connect(node.url);
    onTestFinished(client.close);
    const board = client.subscribe('subscription { shop(shop: 1) { total regions { name total } } }');
    const regions = (...pairs) => pairs.map(([name, total]) => ({ name, total }));
    expect(await board.next()).toMatchObject({
      data: { shop: { total: 7, regions: regions(['North', 5], ['South', 2]) } },
      extensions: { live: { version: 1, stale: false } },
    });
    await sell(1, 10);
    expect(await board.next()).toMatchObject({
      data: { shop: { total: 17, regions: regions(['South', 12], ['North', 5]) } },
      extensions: { live: { version: 2 } },
    });
  },
);

test('it has a twin on Query, and one with an envelope', async () => {
  const node = await start();
  expect((await node.query('shop(shop: 2) { __typename total }')).data.value).toEqual({
    __typename: 'Shop',
    total: 100,
  });
  const { data } = await post(
    node.url,
    '{ a: shop(shop: 1) { total } b: shop(shop: 2) { ...on Shop { above } } }',
  );
  expect(data).toEqual({ a: { total: 7 }, b: { above: 1 } });
  expect((await node.watch('shopUpdates(shop: 1) { version stale data { total } }')).values()).toEqual([
    { version: 1, stale: false, data: { total: 7 } },
  ]);
});

test('aliases take different arguments and choices, and only what is selected runs', async () => {
  const node = await start();
  node.forget();
  const { data } = await node.query(`shop(shop: 1) { all: above  big: above(least: 5)  same: above(least: 0)
    down: regions { region }  up: regions(order: ASC) { region }  total @skip(if: true) }`);
  const [north, south] = [{ region: 'n' }, { region: 's' }];
  expect(data.value).toEqual({ all: 2, big: 1, same: 2, down: [north, south], up: [south, north] });
  expect(node.sent('shop').map(({ sql }) => sql.match(/FROM sales/g).length)).toEqual([4]);
});

test('promise 4: the same panels share one refresh, whatever their order, aliases and fields', async () => {
  const node = await start();
  const viewers = await Promise.all(
    [
      'total regions { total }',
      'regions { region } sum: total',
      'total again: total regions(order: DESC) { total }',
    ].map((panels) => node.watch(`shop(shop: 1) { ${panels} }`)),
  );
  await node.settle();
  node.forget();
  await sell(1, 10);
  await Promise.all(viewers.map((viewer) => viewer.next()));
  await node.settle();
  expect(node.sent('shop')).toHaveLength(1);
});

test("it is refreshed only when a change meets a selected panel's footprint, or a selected lookup's", async () => {
  const node = await start();
  const [total, notes, named] = await Promise.all(
    ['total', 'notes', 'regions { name }'].map((panels) => node.watch(`shop(shop: 1) { ${panels} }`)),
  );
  const queriesFor = async (insert: string) => {
    await node.settle();
    node.forget();
    await clickhouse.sql(`INSERT INTO ${insert}`);
    await node.settle(5);
    return node.sent('shop').filter(({ sql }) => sql.includes('toJSONString(tuple')).length;
  };
  expect(await queriesFor("sales VALUES (2, 'n', 1)")).toBe(0);
  expect(await queriesFor("notes VALUES (1, 'hello')")).toBe(1);
  expect(await queriesFor("regions VALUES ('w', 'West')")).toBe(0);
  expect(await queriesFor("regions VALUES ('s', 'Sud')")).toBe(1);
  expect([total, notes, named].map(({ last }) => last.data.value)).toEqual([
    { total: 7 },
    { notes: ['hello'] },
    { regions: [{ name: 'North' }, { name: 'Sud' }] },
  ]);
});

test('promise 3: rows of a panel that only swap places send nothing', async () => {
  const node = await startNode(
    boardOf(
      'ids: [Int!]! @live(sql: "SELECT arrayJoin(arrayShuffle(range(toUInt32(count() * 0 + 9)))) FROM sales")',
    ),
    clickhouse.url,
  );
  const board = await node.watch('b { ids }');
  await sell(1, 1);
  await node.settle(5);
  expect([node.sent('b').length, board.results.length]).toEqual([2, 1]);
});

test('promise 5: if one panel fails, the board is stale, and recovers', async () => {
  const board = await (await start()).watch('shop(shop: 1) { total fragile }');
  await sell(1, 6);
  await board.shows({ total: 7, fragile: 0 }, true);
  await sell(1, 1);
  await board.shows({ total: 14, fragile: 0 });
});

test('a hold makes it stale', async () => {
  const node = await start();
  const board = await node.watch('shop(shop: 1) { total }');
  await node.admin('hold', { table: 'sales' });
  await board.shows({ total: 7 }, true);
  await node.admin('release', { table: 'sales' });
  await board.shows({ total: 7 });
});

test('promise 9: each panel keeps its order and its exact values, and a bad row is left out', async () => {
  const node = await startNode(
    boardOf(`
      long: [Int!]! @live(sql: "SELECT 49999 - number * 7919 % 50000 AS n FROM numbers_mt(50000) ORDER BY n SETTINGS max_block_size = 100, max_threads = 4")
      odd: JSON! @live(sql: """SELECT CAST((18446744073709551615, '1.10', toDateTime64(1.5, 3, 'Asia/Tokyo'), concat('"租', unhex('E7'), '\\\\\\\\'), nan)
        AS Tuple(wide UInt64, exact Decimal(30, 20), at DateTime64(3), text String, none Float64))""")
      some: [Int!]! @live(sql: "SELECT arrayJoin([1, 5000000000, 2])")
      totalled: [Int!]! @live(sql: "SELECT sum(amount) FROM sales GROUP BY shop WITH TOTALS ORDER BY shop")
      tree: [Int!]! @live(sql: "WITH RECURSIVE t AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM t WHERE n < 3) SELECT n FROM t ORDER BY n")`),
    clickhouse.url,
  );
  const { data, errors } = await node.query('b { long odd some totalled tree }');
  expect(data.value).toEqual({
    long: range(50_000),
    odd: {
      wide: '18446744073709551615',
      exact: '1.1',
      at: '1970-01-01T00:00:01.500Z',
      text: '"租\ufffd\\\\',
      none: null,
    },
    some: [1, 2],
    totalled: [7, 100],
    tree: [1, 2, 3],
  });
  expect(errors).toMatchObject([{ message: expect.stringContaining('A row was left out') }]);
});

test('after a column has changed its type, all panels are still read together', async () => {
  const node = await startNode(
    boardOf(
      'most: Int! @live(sql: "SELECT max(amount) FROM sales")  shops: Int! @live(sql: "SELECT uniq(shop) FROM sales")',
    ),
    clickhouse.url,
  );
  const board = await node.watch('b { most shops }');
  await clickhouse.sql('ALTER TABLE sales MODIFY COLUMN amount UInt64');
  await sell(3, 200);
  await board.shows({ most: 200, shops: 3 });
  expect(node.sent('b').at(-1).sql).toMatch(/max\(amount\).*uniq\(shop\)/s);
});

test('promise 7: too many panels, or too many rows together, are refused', async () => {
  const node = await start({ maxResultRows: 3 });
  const many = range(65).map((n) => `a${n}: above(least: ${n})`);
  expect((await node.query(`shop(shop: 1) { ${many} }`)).errors[0].extensions.code).toBe('BAD_USER_INPUT');
  const twice = await node.query('shop(shop: 1) { a: regions { total } b: regions(order: ASC) { total } }');
  expect(twice.errors[0].extensions.code).toBe('RESULT_TOO_LARGE');
});

test('a reload keeps the subscribers of an unchanged board', async () => {
  const node = await start();
  const board = await node.watch('shop(shop: 1) { total }');
  await node.reload();
  await sell(1, 1);
  await board.shows({ total: 8 });
});

describe('one snapshot', () => {
  const COUNTS = {
    bare: 'SELECT count() FROM sales',
    ones: 'SELECT sum(1) FROM sales',
    summed: 'SELECT sum(amount) FROM sales',
    highest: 'SELECT max(shop) FROM sales',
    grouped: 'SELECT sum(n) FROM (SELECT count() AS n FROM sales GROUP BY region)',
    scalar: 'SELECT (SELECT count() FROM sales)',
    viewed: 'SELECT count() FROM plain',
    fed: 'SELECT count() FROM fed',
    merged: 'SELECT count() FROM merged',
    joined: 'SELECT count() FROM sales AS a JOIN sales AS b USING shop',
    within: 'SELECT count() FROM numbers(100000) WHERE number IN (SELECT shop FROM sales)',
  };

  test('under 50 inserts a second, no message has panels that disagree', async () => {
    await clickhouse.sql('TRUNCATE sales');
    const panels = Object.entries(COUNTS).map(([name, sql]) => `${name}: Int @live(sql: "${sql}")`);
    const node = await startNode(
      boardOf(panels.join('\n')).replace('@board', '@board(throttle: "0ms")'),
      clickhouse.url,
    );
    const board = await node.watch(`b { ${Object.keys(COUNTS)} }`);
    let count = 0;
    for (const startMs = performance.now(); board.results.length < 25 || count < 250;) {
      await sell(++count, 1);
      void node.notify('sales');
      await sleepUntil(startMs + count * 20);
    }
    await until(() => board.last.data.value.bare === count);
    const disagreeing = board
      .values()
      .flatMap((value) => Object.keys(value).filter((name) => value[name] !== value.summed));
    expect(new Set(disagreeing)).toEqual(new Set());
  }, 90_000);

  test('check refuses what a user or a server cannot give, and says what is needed', async () => {
    const server = await startClickHouse({
      users: {
        old: { settings: { readonly: 1, compatibility: '25.8' } },
        prepared: { settings: { readonly: 1, optimize_trivial_count_query: 0 } },
      },
      config: { remote_servers: { one: { shard: { replica: { host: '127.0.0.1', port: 9000 } } } } },
    });
    onTestFinished(server.stop);
    await server.sql('CREATE TABLE t (n UInt8) ENGINE = MergeTree ORDER BY n');
    await server.sql('CREATE TABLE spread AS t ENGINE = Distributed(one, default, t)');
    await server.sql('CREATE VIEW defined DEFINER = CURRENT_USER SQL SECURITY DEFINER AS SELECT * FROM t');
    async function outcomeOf(url: string, sql: string) {
      const database = openDatabase(url);
      const planned = planSchema(database, boardOf(`p: Int! @live(sql: "${sql}")`)).finally(database.close);
      return planned.then(
        () => 'accepted',
        ({ message }) => message,
      );
    }
    const COUNT = 'SELECT count() FROM t';
    expect(await outcomeOf(server.urlFor('old'), 'SELECT max(n) FROM t')).toMatch(
      /Put enable_shared_storage_snapshot_in_query = 1 in/,
    );
    expect(await outcomeOf(server.readonlyUrl, COUNT)).toMatch(
      /b.p: .*\n +Put optimize_trivial_count_query = 0 in/,
    );
    expect(await outcomeOf(server.readonlyUrl, `${COUNT} WHERE n > 1`)).toBe('accepted');
    expect(await outcomeOf(server.url, 'SELECT max(n) FROM defined')).toMatch(/takes its own snapshot/);
    expect(await outcomeOf(server.urlFor('prepared'), COUNT)).toBe('accepted');
    expect(await outcomeOf(server.url, 'SELECT max(n) FROM spread')).toMatch(
      /default.spread reads other servers/,
    );
    expect(await outcomeOf(server.url, `${COUNT} SETTINGS final = 1`)).toBe('accepted');
    expect(await outcomeOf(server.url, `SELECT (${COUNT}) SETTINGS final = 1`)).toMatch(
      /shares a subquery's value/,
    );
    expect(await outcomeOf(server.url, `${COUNT} SETTINGS optimize_trivial_count_query = 1`)).toMatch(
      /cannot hold for one panel/,
    );
  });
});

test.each([
  [
    'type B { p: Int! @live(sql: "SELECT 1", throttle: "1s") }',
    'b: B! @board',
    /B.p is a panel, and takes no "throttle"/,
  ],
  ['type B { p: [Int!]! @live(sql: "SELECT 1", batchBy: "n") }', 'b: B! @board', /takes no "batchBy"/],
  [
    'type B { p(n: Int!): Int! @live(sql: "SELECT {n:UInt8}") }',
    'b(n: Int!): B! @board',
    /which its board has too/,
  ],
  ['type B { p: Int! @live(sql: "SELECT 1") }', 'b(n: Int!): B! @board', /b: the argument "n" is not used/],
  ['type B { p(n: Int!): Int! @live(sql: "SELECT 1") }', 'b: B! @board', /b.p: the argument "n" is not used/],
  ['type B { p: Int! @live(sql: "SELECT 1") }', 'b: [B!]! @board', /has @board, but no panels/],
  [
    'type B { p: Int! @live(sql: "SELECT 1") }',
    'b: B! @board  c: B @live(sql: "SELECT 1 AS p")',
    /c gives a board's type/,
  ],
  [
    'type B { p: Int! @live(sql: "SELECT 1") }',
    'b: B @live(sql: "SELECT 1 AS p")',
    /or give this type to a field with @board/,
  ],
  ['type B { p: Int! @live(sql: "SELECT nope") }', 'b: B! @board', /b.p: Unknown expression identifier/],
])('check refuses %s with %s', async (type, fields, problem) => {
  const problems = await problemsOf(clickhouse, `${type} type Subscription { ${fields} }`);
  expect(problems.map(({ message, mend }) => `${message} ${mend}`).join('\n')).toMatch(problem);
});
