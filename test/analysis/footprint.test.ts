import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Lineage } from '../../src/analysis/lineage.ts';
import { defaultEveryMs, readsOf, traceSources } from '../../src/analysis/sources.ts';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { openDatabase } from '../support/plans.ts';

const ROW =
  '(tenant UInt32, site UInt32, ts DateTime, day Date, n Float64, tags Array(UInt32), twice UInt64 ALIAS tenant * 2)';
const TABLES = [
  `CREATE TABLE t ${ROW} ENGINE = MergeTree ORDER BY ts`,
  `CREATE TABLE d ${ROW} ENGINE = MergeTree ORDER BY ts`,
  `CREATE TABLE expiring ${ROW} ENGINE = MergeTree ORDER BY ts TTL ts + INTERVAL 1 YEAR`,
  'CREATE TABLE fading (tenant UInt32, ts DateTime, n UInt8 TTL ts + INTERVAL 1 DAY) ENGINE = MergeTree ORDER BY ts',
  `CREATE TABLE by_tenant ${ROW} ENGINE = ReplacingMergeTree ORDER BY (tenant, site)`,
  `CREATE TABLE by_site ${ROW} ENGINE = ReplacingMergeTree ORDER BY (site, intHash32(tenant))`,
  `CREATE TABLE commented ${ROW} ENGINE = MergeTree ORDER BY ts COMMENT 'it has no TTL at all'`,
  `CREATE TABLE guarded ${ROW} ENGINE = MergeTree ORDER BY ts`,
  `CREATE TABLE memory ${ROW} ENGINE = Memory`,
  'CREATE VIEW everyone AS SELECT * FROM t',
  'CREATE VIEW one AS SELECT * FROM t WHERE tenant = {who:UInt64}',
  'CREATE VIEW narrow (tenant UInt8) AS SELECT tenant FROM t',
  'CREATE VIEW renamed (at, tenant) AS SELECT ts, site FROM t',
  "CREATE TABLE both AS t ENGINE = Merge(default, '^(t|d)$')",
  "CREATE TABLE wrapped (tenant UInt8) ENGINE = Merge(default, '^t$')",
];
const PARAMS = { t: '1', s: '1', list: '[1]', text: "'1'", from: "'1700000000'", tz: "'Asia/Tokyo'" };
const OWN = 'tenant = {t:UInt32}';

let clickhouse: TestClickHouse;
let database: ReturnType<typeof openDatabase>;
let lineage: Lineage;

beforeAll(async () => {
  const databases = { default: { guarded: { filter: 'n > 0' } } };
  clickhouse = await startClickHouse({ users: { limited: { databases } } });
  for (const sql of TABLES) await clickhouse.sql(sql);
  database = openDatabase(clickhouse.readonlyUrl);
  lineage = await Lineage.read(database);
});
afterAll(async () => {
  await database.close();
  await clickhouse.stop();
});

const trace = (sql: string) => traceSources(lineage, [{ sql, params: PARAMS }]);
const keysOf = async (sql: string) =>
  readsOf(await trace(sql))
    .map(
      ({ table, keys }) =>
        `${table.slice('default.'.length)}: ${keys.map(({ column }) => column).join(' ') || 'all'}`,
    )
    .sort();

describe('a condition reaches its table', () => {
  test.each([
    [`SELECT n FROM t WHERE n > 1 AND ${OWN} ORDER BY n LIMIT 5`, ['t: tenant']],
    ['SELECT n FROM t PREWHERE {t:UInt32} = tenant WHERE site IN {list:Array(UInt32)}', ['t: site tenant']],
    ['SELECT n FROM t WHERE has({list:Array(UInt32)}, tenant)', ['t: tenant']],
    [`SELECT n FROM t WHERE ${OWN} AND ({s:UInt32} = 0 OR site = {s:UInt32})`, ['t: tenant']],
    [`SELECT site AS tenant FROM t WHERE ${OWN}`, ['t: site']],
    [`SELECT 1 FROM renamed WHERE ${OWN}`, ['t: site']],
    [`SELECT n FROM everyone WHERE ${OWN}`, ['t: tenant']],
    ['SELECT n FROM one(who = {t:UInt32})', ['t: tenant']],
    [`SELECT tenant, count() FROM t GROUP BY tenant HAVING ${OWN}`, ['t: tenant']],
    [`SELECT * FROM (SELECT * FROM t ORDER BY n LIMIT 1 BY tenant) WHERE ${OWN}`, ['t: tenant']],
    [`SELECT * FROM (SELECT tenant, sum(n) OVER (PARTITION BY tenant) FROM t) WHERE ${OWN}`, ['t: tenant']],
    [
      `SELECT * FROM (SELECT tenant FROM t UNION ALL SELECT site FROM d) WHERE ${OWN}`,
      ['d: site', 't: tenant'],
    ],
    [`SELECT n / (SELECT sum(n) FROM t WHERE ${OWN}) FROM t WHERE ${OWN}`, ['t: tenant']],
    [`SELECT d.n FROM t LEFT JOIN d ON t.tenant = d.tenant WHERE t.${OWN}`, ['d: tenant', 't: tenant']],
    [`SELECT d.n FROM t JOIN d USING (tenant) WHERE ${OWN}`, ['d: tenant', 't: tenant']],
    [`SELECT d.n FROM t LEFT JOIN d ON t.site = d.site AND d.${OWN}`, ['d: tenant', 't: all']],
    [`SELECT tag FROM t ARRAY JOIN tags AS tag WHERE ${OWN}`, ['t: tenant']],
    [`SELECT n FROM by_tenant FINAL WHERE ${OWN}`, ['by_tenant: tenant']],
    [`SELECT n FROM commented WHERE ${OWN}`, ['commented: tenant']],
    ['SELECT n FROM t WHERE tenant = toUInt64({t:UInt32})', ['t: tenant']],
    [`SELECT n FROM expiring WHERE ${OWN}`, ['expiring: tenant']],
    [`SELECT n FROM both WHERE ${OWN}`, ['d: tenant', 't: tenant']],
  ])('%s', async (sql, expected) => expect(await keysOf(sql)).toEqual(expected));
});

describe('every row counts, and the reason is given', () => {
  test.each([
    [`SELECT n FROM t WHERE ${OWN} OR n > 1`, 'Join one to WHERE with AND'],
    ['SELECT n FROM t WHERE tenant + 1 = {t:UInt32}', 'bare column'],
    ['SELECT n FROM t WHERE tenant = toUInt8({t:UInt32})', 'bare column'],
    ['SELECT countIf(ts < now()) FROM t', 'bare column'],
    ['SELECT n FROM t WHERE twice = {t:UInt32}', 'bare column'],
    ['SELECT n FROM t WHERE tenant = {text:String}', 'same type'],
    [`SELECT tenant % 2 AS tenant FROM t WHERE ${OWN}`, 'bare column'],
    [`SELECT n / (SELECT sum(n) FROM t) FROM t WHERE ${OWN}`, 'no "column = {parameter}"'],
    [`SELECT * FROM (SELECT * FROM t ORDER BY n LIMIT 5) WHERE ${OWN}`, 'after a LIMIT'],
    [`SELECT * FROM (SELECT tenant, sum(n) OVER () FROM t) WHERE ${OWN}`, 'a window function'],
    [
      `SELECT * FROM (SELECT tenant, sum(n) FROM t GROUP BY tenant WITH ROLLUP) WHERE ${OWN}`,
      'an aggregation',
    ],
    [`SELECT * FROM (SELECT max(t.tenant) AS tenant FROM t) WHERE ${OWN}`, 'computes the column'],
    [`SELECT t.n FROM d LEFT JOIN t ON t.site = d.site WHERE t.${OWN}`, 'a join'],
    ['SELECT 1 FROM t ARRAY JOIN tags WHERE tags = {t:UInt32}', 'an ARRAY JOIN'],
    [`SELECT 1 FROM narrow WHERE ${OWN}`, 'computes the column'],
    [`SELECT 1 FROM wrapped WHERE ${OWN}`, 'no "column = {parameter}"'],
    [`SELECT n FROM by_site FINAL WHERE ${OWN}`, 'Put it in ORDER BY'],
    [`SELECT n FROM fading WHERE ${OWN}`, 'the TTL of a column'],
    [`SELECT n FROM memory WHERE ${OWN}`, 'the Memory engine'],
    [`SELECT n FROM t WHERE ${OWN} SETTINGS transform_null_in = 0`, 'the setting transform_null_in'],
    ['SELECT n FROM t WHERE ts > {from:DateTime}', 'no "column = {parameter}"'],
  ])('%s', async (sql, reason) => {
    expect(readsOf(await trace(sql)).map(({ whyAll }) => whyAll)).toContainEqual(
      expect.stringContaining(reason),
    );
  });
});

test.each(['_part', 'rowNumberInAllBlocks()'])(
  'there is no footprint where %s shows merges',
  async (value) => {
    expect((await trace(`SELECT ${value} FROM t WHERE ${OWN}`)).footprint).toContain(
      'how the rows are stored',
    );
  },
);

describe('the clock', () => {
  test.each([
    ['ts >= now() - 300', 0, true],
    ['ts >= toStartOfDay(now(), {tz:String})', 0, true],
    ['ts >= today() - 7', 1, false],
    ['ts >= now() - 300 OR n > 1', 0, true],
    ['ts + 5 >= now() - 300', 1, false],
    ['ts >= now() - 300 AND toHour(ts) = toHour(now())', 1, true],
    ['ts >= now() - 300 AND day >= today()', 1, true],
  ])('WHERE %s', async (condition, forAll, isSliding) => {
    const sources = await trace(`SELECT count() FROM t WHERE ${condition}`);
    expect(sources.footprint.clock).toHaveLength(forAll);
    expect(readsOf(sources)[0].time?.bounds[0].isSliding ?? false).toBe(isSliding);
    expect(defaultEveryMs(sources)).toBe(Number.POSITIVE_INFINITY);
  });

  test('counts for all instances if a bound reaches only one of the tables behind it', async () => {
    const { footprint } = await trace(
      'SELECT count() FROM (SELECT ts FROM t UNION ALL SELECT ts + 5 FROM d) WHERE ts > now() - 60',
    );
    expect(footprint.clock).toHaveLength(1);
  });

  test.each([
    ['SELECT count() FROM memory', 60_000],
    ['SELECT count() FROM guarded', 60_000],
    ['SELECT rand() FROM t', 60_000],
    ['SELECT nowInBlock() FROM t', 1000],
    ["SELECT today() FROM t SETTINGS session_timezone = 'Asia/Tokyo'", 60_000],
    ['SELECT count() FROM system.processes', 60_000],
  ])('is kept for what cannot be watched exactly: %s', async (sql, everyMs) => {
    expect(defaultEveryMs(await trace(sql))).toBe(everyMs);
  });
});

test.each([
  ['SELECT site, sum(n), uniq(ts) FROM t GROUP BY site', true],
  ['SELECT site, count() AS c FROM t GROUP BY site ORDER BY c DESC, site LIMIT 5', true],
  ['SELECT site, count() AS c FROM t GROUP BY site ORDER BY c DESC LIMIT 5', false],
  ['SELECT round(sum(n), 2) FROM t', false],
  ['SELECT any(site) FROM t', false],
  ['SELECT quantile(0.9)(site) FROM t', false],
])('%s is repeatable: %s', async (sql, expected) => {
  expect((await trace(sql)).footprint.isRepeatable).toBe(expected);
});
