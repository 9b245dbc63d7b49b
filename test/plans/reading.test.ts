import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { oneView, openDatabase, planSchema, readValue } from '../support/plans.ts';

let clickhouse: TestClickHouse;
let database: ReturnType<typeof openDatabase>;
let fullDatabase: typeof database;

beforeAll(async () => {
  clickhouse = await startClickHouse();
  database = openDatabase(clickhouse.readonlyUrl);
  fullDatabase = openDatabase(clickhouse.url);
});
afterAll(async () => {
  await Promise.all([database.close(), fullDatabase.close()]);
  await clickhouse.stop();
});

const plan = async (...view: Parameters<typeof oneView>) =>
  (await planSchema(database, oneView(...view))).views[0];
const read = async (type: string, sql: string, types?: string) =>
  readValue(database, await plan(`v: ${type}`, sql, types));

describe('promise 9: a readonly=1 user reads exact values', () => {
  it.each<[string, string, unknown]>([
    ['BigInt', 'toUInt64(18446744073709551615)', '18446744073709551615'],
    ['Int', 'toInt64(-2147483648)', -2147483648],
    ['ID', 'toUInt8(7)', '7'],
    ['Decimal', "toDecimal128('12345678901234567890.10', 2)", '12345678901234567890.1'],
    ['Float', "toDecimal64('19.99', 2)", 19.99],
    ['Float', 'toFloat32(0.1)', 0.1],
    ['[[Float]]', '[nan, inf, -inf, 1.5]', [[null, null, null, 1.5]]],
    ['Boolean', '2 > 1', true],
    ['String', "toLowCardinality(toNullable('华东'))", '华东'],
    ['String', "toFixedString('ab', 4)", 'ab'],
    ['String', "substring('café', 1, 4)", 'caf\ufffd'],
    ['String', "toFixedString(unhex('FF22C3'), 4)", '\ufffd"\ufffd'],
    ['JSON', "map(unhex('E58D'), [(1, unhex('FF'))])", { '\ufffd': [[1, '\ufffd']] }],
    ['String', 'NULL', null],
    ['DateTime', "toDateTime('2026-11-11 08:00:00', 'Asia/Shanghai')", '2026-11-11T00:00:00Z'],
    ['DateTime', "toDateTime64('2026-11-11 08:00:00.12', 6, 'Asia/Shanghai')", '2026-11-11T00:00:00.120000Z'],
    ['Date', "toDate32('1950-01-02')", '1950-01-02'],
    ['BigInt', 'sumSimpleState(toUInt64(9007199254740993))', '9007199254740993'],
    ['JSON', "map('a', 1, 'b', 9007199254740993)", { a: 1, b: '9007199254740993' }],
    [
      'JSON',
      "map(toDateTime(0, 'Asia/Tokyo'), (1, [toDecimal32(1.5, 1)]))",
      { '1970-01-01T00:00:00Z': [1, ['1.5']] },
    ],
    [
      'JSON',
      `'{"a":{"b":18446744073709551615},"c":[0.5]}'::JSON`,
      { a: { b: '18446744073709551615' }, c: [0.5] },
    ],
    ['JSON', `'{"id 1": 9007199254740993, "n": 1.50}'`, { 'id 1': '9007199254740993', n: 1.5 }],
    ['JSON', "map((1, 'x')::Tuple(a UInt8, b String), 2)", { '{"a":1,"b":"x"}': 2 }],
    ['JSON', '[(1.5, 2)]::Ring', [[1.5, 2]]],
    ['[[Int!]!]', '[]', [[]]],
  ])('%s from %s', async (type, expression, value) => {
    expect(await read(type, `SELECT ${expression}`)).toEqual(value);
  });

  it.each([
    ['Int', 'toUInt32(2147483648)', 'fits Int'],
    ['[[Int!]]', '[1, 18446744073709551615]', 'fits Int'],
    ['Float', 'toUInt64(9007199254740993)', 'Float holds exactly'],
    ['Float', "toDecimal128('0.12345678901234567891', 20)", 'Float holds exactly'],
    ['Boolean', '2', '0 or 1'],
    ['JSON', "map(unhex('FE'), 1, unhex('FF'), 2)", 'no key twice'],
    ['JSON', "map('a', 1, 'a', 2)", 'no key twice'],
    ['JSON', "'{broken'", 'JSON text'],
    ['JSON', "'[1.2.3]'", 'JSON text'],
    ['JSON', "'2026-01-02'", 'JSON text'],
    ['JSON', "repeat('[', 5000) || repeat(']', 5000)", 'at most 500 deep'],
    ['JSON', `('{"' || repeat('a.', 600) || 'a":1}')::JSON`, 'at most 500 deep'],
    ['JSON', `('{"' || repeat('a.', 20000) || 'a":1}')::JSON`, 'at most 500 deep'],
    ['JSON', 'map(nan, 1)', 'keys are finite'],
    ['Side', "'hold'", 'a value of Side'],
  ])('%s from %s is an unfit row, never a wrong value', async (type, expression, cause) => {
    const view = await plan(`v: ${type}`, `SELECT ${expression}`, 'enum Side { BUY }');
    expect(await view.read(database, { sql: view.sql })).toEqual([
      { item: undefined, keys: [], unfit: expect.stringContaining(cause) },
    ]);
  });
});

describe('shapes', () => {
  const ROW = 'type Row { n: Int! }';
  const numbers = (count: number) => `SELECT number AS n FROM numbers(${count})`;

  it('reads rows, the only row, the only column and the only value', async () => {
    expect(await read('[Row!]!', numbers(2), ROW)).toEqual([{ n: 0 }, { n: 1 }]);
    expect(await read('Row', numbers(1), ROW)).toEqual({ n: 0 });
    expect(await read('[Int!]!', numbers(2))).toEqual([0, 1]);
    expect(await read('Int', numbers(1))).toBe(0);
  });

  it('gives [] or null for no row, and an error for several where one is declared', async () => {
    expect(await read('[Row!]!', numbers(0), ROW)).toEqual([]);
    expect(await read('Row', numbers(0), ROW)).toBeNull();
    await expect(read('Int', numbers(2))).rejects.toThrow('several rows for a single value');
  });

  it('stops reading at the row after maxRows, even of an endless result', async () => {
    const view = await plan('v: [Row!]!', numbers(3), ROW);
    const readUpTo3 = (sql: string) => view.read(fullDatabase, { sql, maxRows: 3 });
    expect(await readUpTo3(numbers(3))).toHaveLength(3);
    await expect(readUpTo3('SELECT number AS n FROM system.numbers')).rejects.toMatchObject({
      code: 'RESULT_TOO_LARGE',
      fault: 'view',
      message: 'The result has more than 3 rows.',
    });
  });

  it('fills nested objects, lists and enums, whatever the case of the names', async () => {
    const types = `type Row { shopId: Int!, url: String!, topItems: [Item!]! }
      type Item { unitPrice: Decimal!, side: Side! } enum Side { BUY @value(is: "买") SELL @value(is: "卖") }`;
    const sql = `SELECT 7 AS shop_id, 'u' AS URL, 'unread' AS extra,
      [('卖', 1.5, 0)]::Array(Tuple(side Enum8('买' = 1, '卖' = 2), unit_price Decimal(9, 2), more UInt8)) AS top_items`;
    expect(await read('Row', sql, types)).toEqual({
      shopId: 7,
      url: 'u',
      topItems: [{ unitPrice: '1.5', side: 'SELL' }],
    });
  });

  it("needs no column for a user's resolver, and gives it one that is there", async () => {
    const sdl = oneView(
      'v: Row',
      "SELECT toDecimal32('1.5', 1) AS price",
      'type Row { price: String, label: String }',
    );
    const { views } = await planSchema(database, sdl, new Set(['Row.price', 'Row.label']));
    expect(await readValue(database, views[0])).toEqual({ price: '1.5' });
  });

  it('gives a key to a row that is dated beyond what a client may bind', async () => {
    const sql = "SELECT toDateTime64('9999-12-31 23:59:59', 3, 'UTC') AS at";
    const sdl = `type Subscription { f: [DateTime!]! @feed(cursor: ["at"], grace: "1s", sql: "${sql}") }`;
    const { feeds } = await planSchema(database, sdl);
    expect(await feeds[0].read(database, { sql })).toEqual([
      { item: '9999-12-31T23:59:59.000Z', keys: ["'253402300799'"] },
    ]);
  });

  it('gives each row of a batch the key that its argument binds to', async () => {
    const sql = `SELECT at, count() FROM (SELECT toDateTime64('2026-01-01 00:00:00', 6, 'UTC') + number % 2 AS at FROM numbers(3))
      WHERE at IN {at:Array(DateTime64(3, 'Asia/Tokyo'))} GROUP BY at`;
    const view = await plan('v(at: DateTime!): Int', sql, '', 'batchBy: "at"');
    const { at } = view.bind({ at: '2026-01-01T09:00:00+09:00' });
    expect(await view.read(database, { sql, params: { at: `[${at}]` } })).toEqual([{ item: 2, keys: [at] }]);
  });
});

describe('SQL as people write it', () => {
  it.each<[string, number[]]>([
    ['-- top\nWITH 2 AS k SELECT k AS n; -- done', [2]],
    ['SELECT 1 AS n FORMAT Pretty', [1]],
    ['FROM numbers(1) SELECT number AS n', [0]],
    ['(SELECT 1 AS n, 5 AS x) UNION DISTINCT (SELECT 1, 6)', [1, 1]],
    ['SELECT DISTINCT 1 AS n, number % 2 AS x FROM numbers(9)', [1, 1]],
    ['SELECT 1 AS n, arrayJoin([1, 2])', [1, 1]],
    ['SELECT 3 AS n, 1, 1', [3]],
    ['SELECT count() AS n FROM numbers(3) GROUP BY number % 2 WITH TOTALS ORDER BY n', [1, 2]],
    ['SELECT number * 2 AS n FROM numbers(2) ORDER BY n WITH FILL', [0, 1, 2]],
    ['SELECT a.n, b.n FROM (SELECT 1 AS n) AS a, (SELECT 2 AS n) AS b', [1]],
  ])('%s', async (sql, values) => {
    expect(await read('[Row!]!', sql, 'type Row { n: Int! }')).toEqual(values.map((n) => ({ n })));
  });

  it('keeps the order of many rows that are sorted on several threads', async () => {
    const sql =
      'SELECT number FROM numbers_mt(200000) ORDER BY number DESC SETTINGS max_threads = 4, max_block_size = 1000';
    const { views } = await planSchema(fullDatabase, oneView('v: [Int!]!', sql));
    const values = (await readValue(fullDatabase, views[0])) as number[];
    expect(values.length).toBe(200_000);
    expect(values.findIndex((value, index) => value !== 199_999 - index)).toBe(-1);
  });

  it('applies SETTINGS as ClickHouse would without the gateway', async () => {
    const sql = `SELECT b FROM numbers(5) AS l LEFT JOIN (SELECT 1::UInt64 AS b) AS r ON number = b ORDER BY number
      LIMIT 2 OFFSET 1 SETTINGS join_use_nulls = 1`;
    const { views } = await planSchema(fullDatabase, oneView('v: [Int]!', sql));
    expect(await readValue(fullDatabase, views[0])).toEqual([1, null]);
  });

  it.each<[string, number[]]>([
    ['(SELECT 1) UNION ALL (SELECT 2) SETTINGS max_threads = 1', [1, 2]],
    ['SELECT 1 UNION DISTINCT ((SELECT 2)) -- both\nSETTINGS max_threads = 1;', [1, 2]],
    ['(SELECT number FROM numbers(2)) EXCEPT (SELECT 0) FORMAT JSON SETTINGS max_threads = 1', [1]],
    ["(SELECT getSetting('max_block_size')) SETTINGS max_block_size = 7", [7]],
    ["(SELECT toUInt8(getSetting('join_use_nulls'))) SETTINGS join_use_nulls", [1]],
    [
      "SELECT getSetting('max_block_size') + getSetting('max_joined_block_size_rows') SETTINGS max_block_size = 7 FORMAT JSON SETTINGS max_joined_block_size_rows = 1",
      [8],
    ],
    ['SELECT 1,', [1]],
  ])('%s', async (sql, values) => {
    const { views } = await planSchema(fullDatabase, oneView('v: [Int!]!', sql));
    expect(((await readValue(fullDatabase, views[0])) as number[]).sort()).toEqual(values);
  });

  it("takes JavaScript's time for a parameter in whole seconds", async () => {
    const view = await plan('v(from: DateTime!): DateTime', 'SELECT {from:DateTime}');
    expect(await readValue(database, view, { from: '2026-01-02T03:04:05.678Z' })).toBe(
      '2026-01-02T03:04:05Z',
    );
  });

  it('reads a column whose name changes with a parameter', async () => {
    const view = await plan('v(min: Int!): Int', 'SELECT countIf(number >= {min:UInt8}) FROM numbers(10)');
    expect(await readValue(database, view, { min: 7 })).toBe(3);
  });

  it('runs a throwIf that no field reads', async () => {
    const sql = 'SELECT number AS n, throwIf(number = 1) FROM numbers(2)';
    await expect(read('[Row!]!', sql, 'type Row { n: Int! }')).rejects.toMatchObject({ errorNumber: 395 });
  });
});

describe('promise 9: columns that change after start-up', () => {
  async function viewOver(table: string, columns: string, row: string, fields: string) {
    await clickhouse.sql(`CREATE TABLE ${table} (${columns}) ENGINE = MergeTree ORDER BY ()`);
    await clickhouse.sql(`INSERT INTO ${table} VALUES (${row})`);
    return plan('v: Row', `SELECT * FROM ${table}`, `type Row { ${fields} }`);
  }
  async function replace(table: string, select: string) {
    await clickhouse.sql(`CREATE OR REPLACE TABLE ${table} ENGINE = MergeTree ORDER BY () AS ${select}`);
  }
  function counted() {
    const statements: string[] = [];
    const rows = (statement) => {
      statements.push(statement.sql);
      return database.rows(statement);
    };
    return { statements, database: { ...database, rows } as typeof database };
  }

  it('are read at their new width and precision, and then cost one query again', async () => {
    const view = await viewOver('widened', "n UInt8, at DateTime('UTC')", '1, 0', 'n: BigInt, at: DateTime');
    await clickhouse.sql("ALTER TABLE widened MODIFY COLUMN n UInt64, MODIFY COLUMN at DateTime64(3, 'UTC')");
    await clickhouse.sql(
      "ALTER TABLE widened UPDATE n = 9007199254740993, at = '2026-01-01 00:00:00.123' WHERE 1 SETTINGS mutations_sync = 1",
    );
    const row = { n: '9007199254740993', at: '2026-01-01T00:00:00.123Z' };
    expect(await readValue(database, view)).toEqual(row);
    const spy = counted();
    expect(await readValue(spy.database, view)).toEqual(row);
    expect(spy.statements).toHaveLength(1);
  });

  it('are found by name when they move, become nullable or change their elements', async () => {
    const view = await viewOver(
      'moved',
      'a UInt8, b UInt8, t Tuple(x UInt8, y UInt8)',
      '1, 2, (3, 4)',
      'a: Int, b: Int, t: JSON',
    );
    await replace('moved', 'SELECT 2 AS b, 1 AS a, (4, 3)::Tuple(y UInt8, x UInt8) AS t');
    expect(await readValue(database, view)).toEqual({ a: 1, b: 2, t: { x: 3, y: 4 } });
    await replace('moved', 'SELECT 2 AS b, NULL::Nullable(UInt8) AS a, [5] AS t');
    expect(await readValue(database, view)).toEqual({ a: null, b: 2, t: [5] });
  });

  it('fail while they no longer fit, with the cause for the log, and recover', async () => {
    const view = await viewOver('misfit', 'n UInt8', '1', 'n: Int');
    for (const [select, cause] of [
      ['SELECT 1.9 AS n', 'Int cannot be read from Float64'],
      ["SELECT 'x' AS n", 'Int cannot be read from String'],
      ['SELECT 1 AS m', 'no column is named "n"'],
    ]) {
      await replace('misfit', select);
      await expect(readValue(database, view)).rejects.toMatchObject({
        detail: expect.stringContaining(cause),
      });
    }
    await replace('misfit', 'SELECT -5 AS n');
    expect(await readValue(database, view)).toEqual({ n: -5 });
  });

  it('may differ with the arguments, at no further cost', async () => {
    const view = await plan(
      'v(of: Measure!, zone: String!): Row',
      `SELECT {of:Identifier} AS value, toDateTime(0, {zone:String}) AS at
        FROM (SELECT 1 AS orders, toDecimal64('2.5', 2) AS gmv)`,
      'enum Measure { orders gmv } type Row { value: Decimal!, at: DateTime! }',
    );
    await readValue(database, view, { of: 'gmv', zone: 'UTC' });
    const spy = counted();
    const at = '1970-01-01T00:00:00Z';
    expect(await readValue(spy.database, view, { of: 'orders', zone: 'Asia/Tokyo' })).toEqual({
      value: '1',
      at,
    });
    expect(await readValue(spy.database, view, { of: 'gmv', zone: 'Europe/Rome' })).toEqual({
      value: '2.5',
      at,
    });
    expect(spy.statements).toHaveLength(2);
  });
});
