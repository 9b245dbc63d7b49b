import { basename } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { SchemaError } from '../../src/catalog/problems.ts';
import { describePlans } from '../../src/cli/describe-plans.ts';
import { scaffold } from '../../src/cli/scaffold/scaffold.ts';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { oneView, openDatabase, planSchema, readValue } from '../support/plans.ts';

let clickhouse: TestClickHouse;
let database: ReturnType<typeof openDatabase>;

beforeAll(async () => {
  clickhouse = await startClickHouse();
  database = openDatabase(clickhouse.readonlyUrl);
  await clickhouse.sql(`CREATE TABLE orders (ts DateTime, id UInt64, shop_id UInt32, region LowCardinality(String),
    channel Enum8('web' = 1, 'app' = 2), amount Decimal(18, 2), \`备注\` Nullable(String)) ENGINE = MergeTree ORDER BY ts`);
  await clickhouse.sql("INSERT INTO orders VALUES (0, 1, 7, 'east', 'web', 1.5, '急')");
  await clickhouse.sql('CREATE TABLE shops (id UInt32, name String) ENGINE = MergeTree ORDER BY id');
});
afterAll(async () => {
  await database.close();
  await clickhouse.stop();
});

/** Each problem as `file:line: message mend`. */
async function problemsOf(files: string | Record<string, string>) {
  const error = await planSchema(database, files).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(SchemaError);
  return error.problems.map(
    ({ place, message, mend }) => `${basename(place.file)}:${place.line}: ${message} ${mend}`,
  );
}

describe('start-up checks', () => {
  it('report every problem at once, each on its own line, inside the SQL too', async () => {
    const sdl = `type Row { region: String!
      gmv: Int!
      ordrs: Int! }
      type Subscription {
        a: [Row!]! @live(sql: "SELECT region, sum(amount) AS gmv, count() AS orders FROM orders GROUP BY region")
        b: Int @live(sql: """
          SELECT count() -- 订单
          FROM orders o x""")
        c(
          unused: Int!
        ): Int @live(sql: """
          SELECT count() FROM orders
          WHERE ts > {from:DateTime}""")
        d: Int @live(file: "d.sql")
        fine: Int @live(sql: "SELECT 1")
      }`;
    const sql = '\ufeff-- regoin is a typo\r\nSELECT count() FROM orders\r\nWHERE regoin = 1;\r\n';
    expect(await problemsOf({ 'views.graphql': sdl, 'd.sql': sql })).toEqual([
      expect.stringMatching(/^d.sql:3: d: .*`regoin`. Did you mean "region"\?$/),
      'views.graphql:2: a: Row.gmv: Int! cannot be read from Decimal(38, 2). Declare it as Decimal, or convert it in the SQL.',
      'views.graphql:3: a: Row.ordrs: no column is named "ordrs". Did you mean "orders"?',
      expect.stringContaining('views.graphql:8: b: Syntax error at "x".'),
      expect.stringContaining('views.graphql:10: c: the argument "unused" is not used'),
      'views.graphql:13: c: the parameter {from} has no argument of that name. Add the argument from: DateTime!.',
    ]);
  });

  const TYPES =
    'enum Channel { WEB APP } enum By { region nope } enum Of { id region } type Row { shopId: Int }';

  it.each<[signature: string, sql: string, expected: RegExp, directiveArguments?: string]>([
    ['v: Int', 'SELECT count() FROM ordrs', /'ordrs'.*Did you mean.*orders/],
    ['v: Int', 'SELECT count() FROM orders WHERE', /Syntax error at the end of the SQL/],
    ['v: Int', 'SELECT id FROM orders GROUP BY region', /Add the column to GROUP BY/],
    ['v: Int', 'SELECT 1 SETTINGS max_threads = 1', /readonly=1 user may change no setting/],
    ['v: Int', 'DROP TABLE orders', /starts with DROP/],
    ['v: Int', 'SELECT 1; DROP TABLE orders', /several statements: "DROP" follows/],
    ['v: Int', 'SELECT 1) UNION ALL (SELECT 2', /closes a bracket/],
    ['v: Int', '-- soon', /the SQL is empty/],
    ['v: Int', 'SELECT 1, 2', /takes one column/],
    ['v: Int', 'SELECT 1', /"ordes".*Did you mean "orders"/, 'tables: ["ordes"]'],
    ['v: [Int!]!', 'SELECT groupArray(id) FROM orders', /arrayJoin/],
    ['v: JSON', 'SELECT uniqState(id) FROM orders', /cannot be read exactly. Use its -Merge/],
    ['v: JSON', 'SELECT 1::Dynamic', /cannot be read exactly. CAST/],
    ['v: Date', 'SELECT ts FROM orders', /Declare it as DateTime/],
    ['v: Decimal', 'SELECT avg(id) FROM orders', /Declare it as Float/],
    ['v: Row', 'SELECT 1 AS shop_id, 2 AS ShopID', /"shop_id" and "ShopID"/],
    ['v: Row', 'SELECT 1 AS shop_id, * FROM (SELECT 2 AS shop_id)', /two columns could be "shopId".*EXCEPT/],
    ['v: Channel', 'SELECT channel FROM orders', /Channel.WEB .*@value.*Did you mean "web"/],
    ['v(c: Channel!): Int', "SELECT 1 WHERE {c:Enum8('web' = 1, 'app' = 2)} = 1", /Channel.WEB .*@value/],
    ['v(n: Int = 1): Int', 'SELECT {n:UInt8}', /"n" can be null.*Write Int! .*Nullable\(UInt8\)/],
    ['v(n: [Int]): Int', 'SELECT length({n:Array(UInt8)})', /an item of "n" can be null/],
    ['v(n: Float!): Int', 'SELECT {n:UInt8}', /Float!, which cannot fill UInt8/],
    ['v(n: Int!): Int', 'SELECT {n:UInt8} + {n:Int64}', /both UInt8 and Int64/],
    ['v(n: Int! = 300): Int', 'SELECT {n:UInt8}', /the default of "n".*from 0 to 255/],
    ['v(n: Int! @range(min: 2, max: 1)): Int', 'SELECT {n:UInt8}', /min is above its max/],
    ['v(s: String! @range(max: 1)): String', 'SELECT {s:String}', /String is not a number/],
    ['v(by: String!): Int', 'SELECT uniq({by:Identifier}) FROM orders', /must be an enum/],
    ['v(by: By!): Int', 'SELECT uniq({by:Identifier}) FROM orders', /`nope`/],
    ['v(of: Of!): Int', 'SELECT {of:Identifier} FROM orders', /Int cannot be read from LowCardinality/],
    ['v(id: Int!): Int', 'SELECT id FROM shops WHERE id = {id:UInt32}', /take as an array/, 'batchBy: "id"'],
    [
      'v(id: Int): Int',
      'SELECT id FROM shops WHERE id IN {id:Array(UInt32)}',
      /can be null/,
      'batchBy: "id"',
    ],
    [
      'v(id: Int!): String',
      'SELECT name FROM shops WHERE id IN {id:Array(UInt32)}',
      /no column is named "id"/,
      'batchBy: "id"',
    ],
    [
      'v(id: ID!): Int',
      'SELECT id FROM shops WHERE id IN {id:Array(String)}',
      /Write \{id:Array\(UInt32\)\}/,
      'batchBy: "id"',
    ],
  ])('refuse %s for %s', async (signature, sql, expected, more) => {
    expect(await problemsOf(oneView(signature, sql, TYPES, more))).toEqual([expect.stringMatching(expected)]);
  });

  it('refuse a cursor, from or to that names nothing', async () => {
    const lookup = (parameter: string, from: string) =>
      `Shop @lookup(sql: "SELECT id, name FROM shops WHERE id IN {${parameter}:Array(UInt32)}", from: "${from}", to: "id")`;
    const sdl = `type Shop { name: String! } type Row { shopId: Int!
      a: ${lookup('id', 'shop_id')}
      b: ${lookup('ids', 'shopId')} }
      type Subscription { f: [Row!]! @feed(cursor: ["tss"], grace: "1s", sql: "SELECT ts, shop_id FROM orders") }`;
    expect(await problemsOf(sdl)).toEqual([
      expect.stringMatching(/:2: Row.a: from names "shop_id".*Did you mean "shopId"/),
      expect.stringMatching(/:3: Row.b: to names "id".*Did you mean "ids"/),
      expect.stringMatching(/:4: f: cursor: no column is named "tss". Did you mean "ts"/),
    ]);
  });

  it('accept parameters that must be a zone, a unit or an interval', async () => {
    const sql = `SELECT date_trunc({unit:String}, toStartOfInterval(ts, INTERVAL {minutes:UInt16} MINUTE), {zone:String}) FROM orders`;
    const { views } = await planSchema(
      database,
      oneView('v(unit: String!, minutes: Int!, zone: String!): DateTime', sql),
    );
    const value = await readValue(database, views[0], { unit: 'hour', minutes: 5, zone: 'Asia/Tokyo' });
    expect(value).toBe('1970-01-01T00:00:00Z');
  });

  it('do not blame the schema for a wrong password', async () => {
    const refused = openDatabase(clickhouse.readonlyUrl.replace('secret', 'wrong'));
    await expect(planSchema(refused, oneView('v: Int', 'SELECT 1'))).rejects.toMatchObject({
      fault: 'login',
    });
    await refused.close();
  });
});

describe('plans', () => {
  const SDL = `
    enum Table { orders shops }
    type Shop { name: String! }
    type Sales { shopId: Int!  gmv: Decimal!
      shop: Shop @lookup(sql: "SELECT id, name FROM shops WHERE id IN {id:Array(UInt32)}", from: "shopId", to: "id") }
    type Subscription {
      sales(shopId: Int!): Sales @live(batchBy: "shopId", throttle: "2s", sql: """
        SELECT shop_id, sum(amount) AS gmv FROM orders WHERE shop_id IN {shopId:Array(UInt32)} GROUP BY shop_id""")
      recent: Int @live(sql: "SELECT count() FROM orders WHERE ts > now() - 60")
      size(of: Table!): Int @live(every: "90s", sql: "SELECT count() FROM {of:Identifier}")
    }`;

  it('follow the tables of lookups and of every Identifier', async () => {
    const { views } = await planSchema(database, SDL);
    expect(views.map(({ variants }) => variants.checked.flatMap(({ followed }) => followed.tables))).toEqual([
      ['default.orders', 'default.shops'],
      ['default.orders'],
      ['default.orders', 'default.shops'],
    ]);
  });

  it("give no key for a parent's value that no row can match", async () => {
    const lookup = (await planSchema(database, SDL)).lookups.get('Sales.shop');
    expect([7, -1, null].map((value) => lookup?.bindKey(value))).toEqual(['7', undefined, undefined]);
  });

  it('change their fingerprint with what they reach, and with nothing else', async () => {
    const fingerprints = async (sdl: string) =>
      (await planSchema(database, sdl)).views.map((view) => view.fingerprint);
    const before = await fingerprints(SDL);
    const changedBy = async (from: string, to: string) =>
      (await fingerprints(SDL.replace(from, to))).map((fingerprint, index) => fingerprint !== before[index]);
    expect(await changedBy('type Shop', '\n# moved\ntype Shop')).toEqual([false, false, false]);
    expect(await changedBy('id, name', 'id, upper(name) AS name')).toEqual([true, false, false]);
    expect(await changedBy('name: String!', 'name: ID!')).toEqual([true, false, false]);
    expect(await changedBy('orders shops', 'orders shops @value(is: "orders")')).toEqual([
      false,
      false,
      true,
    ]);
  });

  it('are described with their tables, footprint, clock, batching and kind of refresh', async () => {
    const [sales, recent, size, lookup] = (
      await describePlans(database, await planSchema(database, SDL))
    ).map(([, text]) => text);
    expect(sales.split('\n').slice(1, 8)).toEqual([
      '  follows  default.orders, default.shops',
      '  rows     default.orders: only where shop_id matches {shopId}',
      '  rows     default.shops: only where id matches what Sales.shop looks up',
      '  clock    none',
      '  throttle 2s',
      '  batching by shopId, on the column shop_id',
      '  diffs    none',
    ]);
    expect(recent).toMatch(
      /^view recent \(.*views.graphql:9\).*orders: all, as no .*Join one.*when a row's ts crosses a bound.*\n {2}refresh {2}\w/s,
    );
    expect(size).toContain('clock    every 90s');
    const ticking = await planSchema(database, oneView('age: Int', 'SELECT now() - max(ts) FROM orders'));
    expect(String(await describePlans(database, ticking))).toContain(
      'every 1s, as now() keeps changing. Round it',
    );
    expect(lookup).toContain('matches  shopId with id');
  });
});

describe('scaffold', () => {
  async function scaffoldAndRead(sql: string, args = {}) {
    const { views } = await planSchema(database, await scaffold(database, sql));
    return readValue(database, views[0], args);
  }

  it('prints exact types and arguments, and names the expressions', async () => {
    const sql = `SELECT shop_id, sum(amount), avg(id) AS mean, count() FROM orders
WHERE region IN {regions:Array(String)} AND ts > {from:Nullable(DateTime)} GROUP BY shop_id;`;
    expect(await scaffold(database, sql, 'byShop')).toBe(`type ByShopRow {
  shopId: BigInt!
  sumAmount: Decimal!
  mean: Float
  count: BigInt!
}

type Subscription {
  byShop(regions: [String!]!, from: DateTime): [ByShopRow!]! @live(sql: """
    SELECT shop_id, sum(amount) AS sumAmount, avg(id) AS mean, count() AS count FROM orders
    WHERE region IN {regions:Array(String)} AND ts > {from:Nullable(DateTime)} GROUP BY shop_id
  """)
}`);
  });

  it.each<[string, object]>([
    ['SELECT * EXCEPT (ts, id, shop_id, channel, amount) FROM orders', { region: 'east', column: '急' }],
    ['SELECT 1 a_b, 2 aB, 3 `1st`, 4 __x, 5 AS `地区`', { a_b: 1, aB: 2, column: 3, x: 4, column2: 5 }],
    ['SELECT DISTINCT id * 2, id > {min:UInt8}, id FROM orders -- end', { id2: '2', id3: 0, id: '1' }],
    ['SELECT o.id, s.id FROM orders o LEFT JOIN shops s ON s.id = o.shop_id', { id: '1', sId: '0' }],
    [
      "SELECT [(1, 'a')]::Array(Tuple(n UInt8, item_name String)) AS items",
      { items: [{ n: 1, itemName: 'a' }] },
    ],
    ['SELECT count(), FROM orders', { count: '1' }],
    ['SELECT id, count(), -- all\nFROM orders GROUP BY id', { id: '1', count: '1' }],
    ['SELECT 1 + 1,', { column: 2 }],
    ['SELECT 1 + 1 OFFSET 0', { plus11: 2 }],
    ['SELECT count() FROM orders HAVING 1', { count: '1' }],
    ['SELECT DISTINCT ON (id) id + 1 FROM orders', { onIdId: '2' }],
    ['SELECT 1 IS DISTINCT FROM 2', { isDistinctFrom12: 1 }],
    ['(SELECT count() FROM orders) EXCEPT (SELECT 5)', { count: '1' }],
    ["SELECT (1, 2) AS pair, map('a', 1) AS m, NULL AS none", { pair: [1, 2], m: { a: 1 }, none: null }],
    ['SELECT \'"""\n  b\\\\\u2028\' AS text', { text: '"""\n  b\\\u2028' }],
  ])('passes check as printed, and reads the same values: %s', async (sql, row) => {
    expect(await scaffoldAndRead(sql, { min: 5 })).toEqual([row]);
  });

  it.each([
    ['SELECT x FROM nope', /^ClickHouse refuses the SQL: .*'nope'\.$/],
    ['DROP TABLE orders', /starts with DROP/],
    ['SELECT 1 AS id, * FROM (SELECT 2 AS id)', /two columns/],
    ['SELECT uniqState(id) FROM orders', /-Merge/],
    ['SELECT {by:Identifier} FROM orders', /Put one name there/],
  ])('says in one line why it cannot take %s', async (sql, cause) => {
    await expect(scaffold(database, sql)).rejects.toThrow(cause);
  });
});
