import { describe, expect, onTestFinished, test } from 'vitest';
import type { Database } from '../../src/clickhouse/database.ts';
import { oneView, openDatabase, planSchema, readValue } from '../support/plans.ts';
import { problemsOf, range, useClickHouse } from '../support/streams.ts';

const clickhouse = useClickHouse(
  "CREATE TABLE events (ts DateTime('UTC'), id UInt32, country String, settings String) ENGINE = MergeTree ORDER BY ts",
  "INSERT INTO events VALUES ('2026-03-04 05:06:07', 1, 'de', '')",
  'CREATE VIEW plain AS SELECT * FROM events',
  'CREATE VIEW cached AS SELECT * FROM events SETTINGS use_query_cache = 1',
  "CREATE VIEW cut_short AS SELECT * FROM events WHERE id > {id:UInt32} SETTINGS read_overflow_mode = 'break'",
  "CREATE TABLE all_cached AS events ENGINE = Merge(currentDatabase(), '^cached$')",
  'CREATE VIEW counts AS SELECT ts, count() AS id FROM events WHERE country = {country:String} GROUP BY ts',
  'CREATE VIEW newest AS SELECT ts, id FROM events ORDER BY ts DESC LIMIT {count:UInt32}',
  'CREATE VIEW of_country AS SELECT ts, id FROM events WHERE country = {country:String}',
);

/** A database that records its statements. */
function recording() {
  const database = openDatabase(clickhouse.url);
  onTestFinished(database.close);
  const statements: string[] = [];
  const rows: Database['rows'] = (statement) => {
    statements.push(statement.sql);
    return database.rows(statement);
  };
  return { database: { ...database, rows }, statements };
}

describe('a setting with which a result could be partial or old', () => {
  const check = (sql: string) => problemsOf(clickhouse, oneView('v: [Int!]!', sql));

  test.each([
    ['SELECT id FROM events SETTINGS use_query_cache = 1', 'the SQL'],
    ['SELECT id FROM events settings max_threads = 1, `use_query_cache` = true', 'the SQL'],
    ['SELECT id FROM events SETTINGS use_query_cache', 'the SQL'],
    ["SELECT id FROM (SELECT id FROM events SETTINGS timeout_overflow_mode = 'break')", 'the SQL'],
    ['SELECT id FROM events WHERE id IN (SELECT id FROM events SETTINGS apply_deleted_mask = 0)', 'the SQL'],
    ['SELECT id FROM events SETTINGS skip_unavailable_shards = 1 UNION ALL SELECT 1', 'the SQL'],
    ['SELECT id FROM events SETTINGS offset = 1', 'Write OFFSET instead'],
    ['SELECT id FROM cached', 'the view default.cached'],
    ['SELECT id FROM all_cached', 'the view default.cached'],
    ['SELECT id FROM cut_short(id = 0)', 'the view default.cut_short'],
  ])('is refused in %s', async (sql, mend) => {
    expect(await check(sql)).toMatchObject([
      { message: expect.stringContaining('partial or old'), mend: expect.stringContaining(mend) },
    ]);
  });

  test.each([
    "SELECT id FROM events SETTINGS use_query_cache = false, read_overflow_mode = 'throw', max_threads = 1",
    "SELECT id FROM events WHERE settings != 'SETTINGS use_query_cache = 1' ORDER BY settings LIMIT 1",
  ])('is not seen in %s', async (sql) => {
    expect(await check(sql)).toEqual([]);
  });
});

describe('an enum whose value decides a type', () => {
  const TRUNCATED = 'SELECT date_trunc({unit:String}, ts) FROM events';

  test.each([
    ['day month', "{unit} is 'month'"],
    ['day fortnight', "{unit} is 'fortnight'"],
  ])('of %s, the value that cannot be served is named', async (values, named) => {
    const problems = await problemsOf(
      clickhouse,
      oneView('v(unit: Unit!): DateTime!', TRUNCATED, `enum Unit { ${values} }`),
    );
    expect(problems).toMatchObject([{ message: expect.stringContaining(named) }]);
  });

  test('values that fit the field are all served, and described only once', async () => {
    const { database, statements } = recording();
    const { views } = await planSchema(
      database,
      oneView('v(unit: Unit!): JSON!', TRUNCATED, 'enum Unit { day month }'),
    );
    const read = async () => [
      await readValue(database, views[0], { unit: 'day' }),
      await readValue(database, views[0], { unit: 'month' }),
    ];
    expect(await read()).toEqual(['2026-03-04T00:00:00Z', '2026-03-01']);
    statements.length = 0;
    await read();
    expect(statements).toHaveLength(2);
  });

  test('each value is tried once, and not at all where it is only compared with a column', async () => {
    const { database, statements } = recording();
    const sql = 'SELECT concat({a:String}, {b:String}) FROM events WHERE country = {c:String}';
    await planSchema(database, oneView('v(a: E!, b: E!, c: E!): String!', sql, 'enum E { k l m n o }'));
    expect(statements.filter((statement) => statement.startsWith('DESCRIBE'))).toHaveLength(1 + 4 + 4);
  });
});

test.each([
  ["counts(country = 'de')", ['cannot aggregate']],
  ["view(SELECT * FROM counts(country = 'de'))", ['cannot aggregate']],
  ['newest(count = 5)', ['A LIMIT or OFFSET']],
  ["of_country(country = 'de')", []],
])('the check of a feed sees into %s', async (source, messages) => {
  const feed = `@feed(cursor: ["ts", "id"], grace: "1s", sql: "SELECT ts, id FROM ${source}")`;
  const problems = await problemsOf(
    clickhouse,
    `type Event { id: Float } type Subscription { f: [Event!]! ${feed} }`,
  );
  expect(problems).toMatchObject(messages.map((message) => ({ message: expect.stringContaining(message) })));
});

test('each further view costs two statements, as lineage and shared views are read once', async () => {
  async function statementsFor(count: number) {
    const { database, statements } = recording();
    const views = range(count).map(
      (at) => `v${at}(id: Int!): [Int!]! @live(batchBy: "id", tables: ["events"],
        sql: "SELECT id, ${at} AS n FROM plain WHERE id IN {id:Array(UInt32)}")`,
    );
    await planSchema(database, `type Subscription { ${views.join('\n')} }`);
    return statements.length;
  }
  expect((await statementsFor(21)) - (await statementsFor(1))).toBe(2 * 20);
});
