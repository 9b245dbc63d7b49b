import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { FeedQueries } from '../../src/feeds/feed-queries.ts';
import type { Row } from '../../src/plans/plan.ts';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { oneView, openDatabase, planSchema } from '../support/plans.ts';

let clickhouse: TestClickHouse;
let database: ReturnType<typeof openDatabase>;

beforeAll(async () => {
  clickhouse = await startClickHouse();
  database = openDatabase(clickhouse.readonlyUrl);
});
afterAll(async () => {
  await database.close();
  await clickhouse.stop();
});

async function rowsOf(...view: Parameters<typeof oneView>) {
  const [plan] = (await planSchema(database, oneView(...view))).views;
  return plan.read(database, { sql: plan.sql });
}
const outcomeOf = ({ item, unfit }: Row) => unfit ?? item;

async function planFeed(table: string, row: string) {
  const sdl = `type Row { ${row} }
    type Subscription { f: [Row!]! @feed(cursor: ["at", "k"], grace: "1s", sql: "SELECT * FROM ${table}") }`;
  return (await planSchema(database, sdl)).feeds[0];
}

/** Reads a feed one row at a time, each time after the last row's keys. */
async function walk(plan: Awaited<ReturnType<typeof planFeed>>) {
  const queries = new FeedQueries(plan, {});
  const rows: Row[] = [];
  while (rows.length < 20) {
    const floor = { atMs: 0, after: rows.at(-1)?.keys };
    const [row] = await queries.page(database, { floor, beforeMs: Date.now(), buckets: [] }, 1);
    if (!row) break;
    rows.push(row);
  }
  return rows;
}

describe('a row that cannot be served exactly', () => {
  it('keeps its keys, and leaves the other rows as they are', async () => {
    const sql = '(SELECT toDateTime(1e9) AS at, number AS k, [1, 3000000000, 3][k + 1] AS n FROM numbers(3))';
    expect(await walk(await planFeed(sql, 'n: Int!'))).toEqual([
      { item: { n: 1 }, keys: ["'1000000000'", '0'] },
      {
        item: undefined,
        keys: ["'1000000000'", '1'],
        unfit: 'Row.n: expected a number that fits Int; BigInt holds any',
      },
      { item: { n: 3 }, keys: ["'1000000000'", '2'] },
    ]);
  });

  it('may have an enum value in its key that was added after the start', async () => {
    await clickhouse.sql("CREATE TABLE grown (at DateTime, k Enum8('A' = 1, 'C' = 3)) ORDER BY at");
    const plan = await planFeed('grown', 'k: String!');
    await clickhouse.sql("ALTER TABLE grown MODIFY COLUMN k Enum8('A' = 1, 'B' = 2, 'C' = 3)");
    await clickhouse.sql("INSERT INTO grown VALUES (1e9, 'B')");
    expect(await plan.read(database, { sql: plan.sql })).toEqual([
      { item: { k: 'B' }, keys: ["'1000000000'", "'B'"] },
    ]);
  });

  const NULL = 'expected a value, not null';
  const NAN = 'expected a finite number, not null, NaN or infinity';
  it.each<[string, string, string, unknown]>([
    ['[Int!]!', '', 'NULL', NULL],
    ['[Float!]', '', '1 / 0', NAN],
    ['[JSON!]!', '', "'null'", NULL],
    ['[Row!]!', 'x: Float!', 'nan', `Row.x: ${NAN}`],
    ['[Row!]!', 'x: [Int!]!', '[1, NULL]', `Row.x: ${NULL}`],
    ['[Row!]!', 'x: Inner!', 'tuple(NULL)::Tuple(n Nullable(Int8))', `Row.x: Inner.n: ${NULL}`],
    // GraphQL stops these nulls before they reach the list.
    ['[Row!]!', 'x: Inner', 'tuple(NULL)::Tuple(n Nullable(Int8))', { x: { n: null } }],
    ['[Row!]!', 'x: [Int!]', '[1, NULL]', { x: [1, null] }],
    ['[Row]!', 'x: Float!', 'nan', { x: null }],
    ['Row!', 'x: Float!', 'nan', { x: null }],
  ])('is one whose null would null the list: %s { %s } from %s', async (type, field, value, outcome) => {
    const types = `type Row { ${field || 'x: Int'} } type Inner { n: Int! }`;
    expect((await rowsOf(`v: ${type}`, `SELECT ${value} AS x`, types)).map(outcomeOf)).toEqual([outcome]);
  });
});

describe('a key that is not UTF-8', () => {
  const KEYS = ['', '27FF5C', '61', '61C3', '61C3A9', '61EFBFBD', '61FE', '61FF', '61FF0A', '62'];

  it.each(['String', 'LowCardinality(String)', 'FixedString(4)'])(
    'lets a feed pass each row once, as %s',
    async (type) => {
      await clickhouse.sql(`CREATE OR REPLACE TABLE texts ORDER BY at AS SELECT toDateTime(1e9) AS at,
        arrayJoin(['${KEYS.join("','")}']) AS hex, CAST(unhex(hex) AS ${type}) AS k`);
      const rows = await walk(await planFeed('texts', 'hex: String!'));
      expect(rows.map(outcomeOf)).toEqual(KEYS.map((hex) => ({ hex })));
      expect(rows.slice(3, 6).map(({ keys }) => keys[1])).toEqual(["'a\\xc3'", "'aé'", "'a\ufffd'"]);
    },
  );

  it('is not the key of the value with U+FFFD in a batch', async () => {
    const from = "(SELECT unhex(arrayJoin(['FE', 'FF', 'EFBFBD'])) AS k)";
    const sql = `SELECT k, hex(k) FROM ${from} WHERE k IN {k:Array(String)}`;
    const [plan] = (await planSchema(database, oneView('v(k: String!): [String!]!', sql, '', 'batchBy: "k"')))
      .views;
    const { k } = plan.bind({ k: '\ufffd' });
    const rows = await plan.read(database, { sql, params: { k: `[${k},'\\xFE','\\xFF']` } });
    expect(rows.filter(({ keys }) => keys[0] === k).map(outcomeOf)).toEqual(['EFBFBD']);
    expect(new Set(rows.map(({ keys }) => keys[0])).size).toBe(3);
  });

  it.each([
    ['Owner', 'k', 'Owner.k'],
    ['Row', '[tuple(k)]::Array(Tuple(k String)) AS owners', 'Row.owners'],
  ])('is never looked up as that value, from %s', async (type, column, field) => {
    const types = `type Row { owners: [Owner!]! } type Owner { k: String!
      n: Int @lookup(from: "k", to: "id", sql: "SELECT id, 1 FROM (SELECT 'a' AS id) WHERE id IN {id:Array(String)}") }`;
    const sql = `SELECT ${column} FROM (SELECT unhex(arrayJoin(['FF', 'EFBFBD'])) AS k)`;
    expect((await rowsOf(`v: [${type}!]!`, sql, types)).map(({ unfit }) => unfit)).toEqual([
      `expected UTF-8 text in ${field}, which a lookup matches`,
      undefined,
    ]);
  });
});
