import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { isKnownDeterministic } from '../../../src/analysis/functions.ts';
import { connect } from '../../../src/clickhouse/connect.ts';
import { explainIncremental } from '../../../src/loaders/incremental/incremental.ts';
import type { ViewPlan } from '../../../src/plans/plan.ts';
import { startClickHouse, type TestClickHouse } from '../../support/clickhouse.ts';
import { LIMITS, track } from './support.ts';

const grants = (...tables: string[]) => ({
  grants: { query: ['default.*', ...tables].map((table) => `GRANT SELECT ON ${table}`) as never },
});

let clickhouse: TestClickHouse;

beforeAll(async () => {
  clickhouse = await startClickHouse({
    users: {
      least: grants('system.parts', 'system.mutations', 'system.row_policies'),
      less: grants('system.parts', 'system.mutations'),
      narrowed: { settings: { additional_table_filters: "{'t': 'id IN (SELECT id FROM names)'}" } },
      filtered: { databases: { default: { guarded: { filter: 'id > 1' } } } },
    },
  });
  for (const statement of [
    `CREATE TABLE t (id UInt32, p UInt8, ts DateTime DEFAULT now(), tags Array(UInt8), age Int64 ALIAS now() - ts,
      older Int64 ALIAS age + 1, PROJECTION byId (SELECT * ORDER BY id)) ENGINE = MergeTree ORDER BY p SAMPLE BY p`,
    'INSERT INTO t (id, p) SELECT number, number % 3 FROM numbers(100)',
    'ALTER TABLE t ADD COLUMN added DateTime DEFAULT now()',
    'CREATE TABLE precise (ts DateTime64(3)) ENGINE = MergeTree ORDER BY ts',
    'CREATE TABLE guarded (id UInt32) ENGINE = MergeTree ORDER BY id',
    'CREATE TABLE shadowed (_part String) ENGINE = MergeTree ORDER BY _part',
    'CREATE TABLE latest (id UInt32) ENGINE = ReplacingMergeTree ORDER BY id',
    'CREATE TABLE names (id UInt64, name String) ENGINE = Memory',
    'CREATE DICTIONARY named (id UInt64, name String) PRIMARY KEY id SOURCE(NULL()) LAYOUT(FLAT()) LIFETIME(0)',
    'CREATE TABLE dated (curdate Date) ENGINE = MergeTree ORDER BY curdate',
    'CREATE TABLE chosen (id UInt32) ENGINE = Set',
    'ALTER TABLE t ADD COLUMN known UInt8 DEFAULT id IN default.chosen',
    'CREATE VIEW seen AS SELECT * FROM t',
    'CREATE FUNCTION own AS x -> x + 1',
  ]) {
    await clickhouse.sql(statement);
  }
});

afterAll(() => clickhouse.stop());

const planOf = (sql: string) => ({ definition: { incremental: true }, sql, sampleParams: {} }) as ViewPlan;

function explain(sql: string, url = clickhouse.readonlyUrl) {
  const database = connect(url, LIMITS);
  return explainIncremental(database, planOf(sql)).finally(database.close);
}

test.each([
  'SELECT id % 3 AS id, count() FROM t WHERE id > 0 GROUP BY id ORDER BY id',
  'SELECT p AS id, id % 2 AS p, sum(t.id) FROM t GROUP BY ALL ORDER BY ALL',
  'WITH id * 2 AS twice, now() - 600 AS since SELECT sum(twice) FROM t WHERE ts > since',
  'SELECT p, count() FROM t WHERE id = 77 GROUP BY p',
  'SELECT p FROM t GROUP BY p ORDER BY p OFFSET 1',
  'SELECT 2 AS c, p, count() AS n FROM t GROUP BY p ORDER BY c, n, p LIMIT 1',
  'SELECT nullIf(p, 1) AS k, count() FROM t GROUP BY k ORDER BY k DESC NULLS FIRST',
  "SELECT ['b', 'A', 'a'][p + 1] AS k FROM t GROUP BY k ORDER BY k COLLATE 'en'",
  'SELECT count() AS n FROM t GROUP BY p ORDER BY n LIMIT 1 WITH TIES',
  'SELECT id % 6 AS k, p FROM t GROUP BY k, p ORDER BY k LIMIT 1, 1 BY p',
  'SELECT p, count() FROM t GROUP BY p ORDER BY p DESC WITH FILL FROM 5 TO 0 STEP -1',
  'SELECT sum(id) * 0.1 + 1e-7, toString(1 / -0.0), toString(max(id) + inf), [1.0, NULL], (true, [-1]), [] FROM t',
  'SELECT count() FROM precise WHERE ts > now64() - 60 AND ts <= now()',
  'SELECT DISTINCT count() > 0 FROM t GROUP BY p',
  'SELECT p, count() AS n FROM t GROUP BY p ORDER BY p WITH FILL TO 6',
  "SELECT dictGet('named', 'name', p), count(), today() FROM t GROUP BY p ORDER BY p",
  "SELECT CAST((sum(id), max(ts)), 'Tuple(a UInt64, b DateTime)'), '\\nFROM {x:UInt8}' FROM t",
  'SELECT p, any(p + 1), argMax(id, id) FROM t GROUP BY p HAVING quantile(0.9)(id) > 5 ORDER BY p',
  'SELECT sum(count()) OVER (ORDER BY p ROWS 1 PRECEDING) FROM t GROUP BY p ORDER BY p',
  'SELECT * FROM (SELECT count() AS n FROM t UNION ALL SELECT 1) ORDER BY n',
  'SELECT count() FROM t JOIN latest USING id',
  'SELECT count() FROM t LEFT ARRAY JOIN tags',
  'SELECT count() FROM latest',
  'SELECT sum(seen.id) FROM seen',
  'SELECT p, count() FROM t GROUP BY p WITH TOTALS ORDER BY p',
  'SELECT p, count() AS n FROM t GROUP BY ROLLUP(p) ORDER BY p, n',
  'SELECT * FROM (SELECT count() AS a FROM t WHERE ts > now() - 3600) AS x, (SELECT count() AS b FROM t WHERE ts > now() - 7200 AND ts <= now() - 3600) AS y',
  'SELECT arrayJoin([10, 50]) AS least, countIf(id < least) FROM t GROUP BY least ORDER BY least',
  'SELECT max(n), groupArray(n) FROM (SELECT count() AS n FROM t GROUP BY p ORDER BY p)',
  'SELECT `n` AS `total` FROM (\nSELECT count() AS n FROM t -- as scaffold wraps it\n)',
])('is incremental, with the same result: %s', async (sql) => {
  expect(await explain(sql)).toBe('incremental');
  const database = connect(clickhouse.readonlyUrl, LIMITS);
  const query = track(database, sql);
  expect((await query.refresh()).rows).toEqual(await query.full());
  await database.close();
});

test.each([
  ['SELECT id FROM t', 'does not aggregate'],
  ['SELECT groupArrayIf(id, p = 1) FROM t', 'groupArrayIf()'],
  ['SELECT count() FROM t WHERE id IN (SELECT id FROM names)', 'engine of names is Memory'],
  ['SELECT count() FROM t WHERE id IN names', 'is not a table that it names'],
  ['SELECT count() FROM t RIGHT JOIN latest USING id', 'RIGHT'],
  ['SELECT count() FROM t INNER ANY JOIN latest USING id', 'ANY'],
  ['SELECT count() FROM latest JOIN t USING id', 'Put the large table first'],
  ['SELECT count() FROM t JOIN t AS u USING id', 'reads t twice'],
  ['SELECT count() FROM t WHERE id > (SELECT avg(id) FROM t)', 'reads t twice'],
  ['SELECT id FROM t WHERE id = (SELECT max(id) FROM t)', 'also reads t outside an aggregate'],
  ["SELECT id FROM merge('^t$') WHERE id = (SELECT max(id) FROM t)", 'may stand for the table'],
  ['SELECT sum(id) FROM (SELECT id FROM t LIMIT 5)', 'a LIMIT'],
  ['SELECT count() FROM (SELECT DISTINCT p FROM t)', 'Write GROUP BY instead'],
  ['SELECT any(id) FROM (SELECT id FROM t ORDER BY id DESC)', 'Write argMin() or argMax()'],
  ['WITH g AS (SELECT groupArray(id) AS a FROM t GROUP BY p) SELECT count() FROM g', 'groupArray()'],
  ['SELECT count() FROM t SETTINGS final = 1', 'final in a SETTINGS'],
  [
    'WITH 1 AS k, g AS (SELECT count() AS n FROM t WHERE id > k) SELECT * FROM (SELECT 50 AS k, n FROM g)',
    'name k',
  ],
  [
    'WITH c AS (SELECT 1 AS n), g AS (SELECT sum(n) FROM t, c) SELECT * FROM (WITH c AS (SELECT 2 AS n) SELECT * FROM g)',
    'name c',
  ],
  ["SELECT n FROM (SELECT count() AS n FROM t) AS g, dated WHERE curdate < '2021-01-01'", 'name curdate'],
  ['SELECT count() AS current_date FROM t', 'name current_date'],
  ["SELECT 'a' AS k, count() FROM t GROUP BY k WITH ROLLUP", 'a key of its ROLLUP'],
  ['SELECT a, b, count() FROM (SELECT p AS a, p AS b FROM t) GROUP BY CUBE(a, b)', 'a key of its ROLLUP'],
  [
    'SELECT a + 1, b, count() FROM (SELECT p AS a, p + 1 AS b FROM t) GROUP BY ROLLUP(a, b)',
    'a key of its ROLLUP',
  ],
  ['SELECT sum(known) FROM t', 'column known'],
  [
    'SELECT p, count(), (SELECT max(name) FROM names WHERE names.id = t.p) AS m FROM t GROUP BY p',
    'reads its columns',
  ],
  ['SELECT count() FROM t SAMPLE 0.5', 'SAMPLE'],
  ['SELECT count() FROM latest FINAL', 'FINAL'],
  ['SELECT count() FROM guarded', 'row policy'],
  ['SELECT count() FROM shadowed', 'column named _part'],
  ['SELECT p, count() FROM t GROUP BY GROUPING SETS ((p), ())', 'GROUPING SETS'],
  ['SELECT p, count() AS n FROM t GROUP BY p ORDER BY p WITH FILL INTERPOLATE (n AS 0)', 'INTERPOLATE'],
  ['SELECT count() FROM t WHERE has((SELECT groupArray(id) FROM names), id)', 'groupArray()'],
  ["SELECT countIf(char(id) = '\\xFF') FROM t", 'cannot be written back'],
  ['SELECT count() FROM t WHERE rand() > 5', 'rand()'],
  ["SELECT dictGet('named', 'name', p) AS name, count() FROM t GROUP BY name", 'dictGet()'],
  ['SELECT max(own(id)) FROM t', 'own()'],
  ['SELECT max(_part_offset) FROM t', 'virtual column'],
  ['SELECT max(older) FROM t', 'column age'],
  ['SELECT max(added) FROM t', 'column added'],
  ['SELECT count() FROM precise WHERE ts > now() - 60', 'use now64()'],
  ['SELECT countIf(ts > now() - 60) FROM t', 'clock'],
  ['SELECT count() FROM t WHERE ts > now() - 60 OR p = 1', 'clock'],
  ['SELECT count() FROM t WHERE id > toUInt32(now())', 'not a DateTime'],
])('runs in full: %s', async (sql, reason) => {
  const explanation = await explain(sql, clickhouse.url);
  expect(explanation).toMatch(/^in full: /);
  expect(explanation).toContain(reason);
});

test('a setting that alters no result is kept', async () => {
  expect(await explain('SELECT sum(id) FROM t SETTINGS max_threads = 1', clickhouse.url)).toBe('incremental');
});

test('a filter in the profile, which may read another table, makes it run in full', async () => {
  expect(await explain('SELECT sum(id) FROM t', clickhouse.urlFor('narrowed'))).toContain(
    'additional_table_filters',
  );
});

test('three grants are enough, and a missing one is named', async () => {
  const sql = 'SELECT sum(id) FROM t';
  expect(await explain(sql, clickhouse.urlFor('least'))).toBe('incremental');
  expect(await explain(sql, clickhouse.urlFor('less'))).toContain('GRANT SELECT ON system.row_policies');
  expect(await explain('SELECT count() FROM guarded', clickhouse.urlFor('least'))).toContain('row policy');
});

/** The same server, whose answers are altered as an older one would give them. */
function asVersion(version: string) {
  const database = connect(clickhouse.readonlyUrl, LIMITS);
  onTestFinished(database.close);
  const older = (sql: string) =>
    sql
      .replace('SELECT version()', `SELECT '${version}'`)
      .replace('FROM system.functions', 'FROM (SELECT * EXCEPT deterministic FROM system.functions)');
  const rows = (statement) => database.rows({ ...statement, sql: older(statement.sql) });
  return (sql: string) => explainIncremental({ ...database, rows }, planOf(sql));
}

test('a server that does not say which functions are deterministic gets those that are known to be', async () => {
  const explainOn = asVersion('25.8.1.1');
  expect(
    await explainOn('SELECT toStartOfHour(ts) AS h, sum(id * 2) FROM t WHERE p IN (1, 2) GROUP BY h'),
  ).toBe('incremental');
  expect(await explainOn('SELECT count() FROM t WHERE rand() > 5')).toContain('rand()');
  expect(await asVersion('25.3.9.1')('SELECT count() FROM t')).toContain(
    'needs ClickHouse 25.8 or later, and this is 25.3.9.1',
  );
});

test('no function that ClickHouse calls non-deterministic is among those known to be', async () => {
  const names = await clickhouse.sql('SELECT name FROM system.functions WHERE deterministic = 0');
  expect(names).toContain('rand');
  expect(names.split('\n').filter(isKnownDeterministic)).toEqual([]);
});
