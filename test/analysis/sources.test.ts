import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { Lineage } from '../../src/analysis/lineage.ts';
import { traceSources } from '../../src/analysis/sources.ts';
import type { Database } from '../../src/clickhouse/database.ts';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { oneView, openDatabase, planSchema } from '../support/plans.ts';

const ROW = '(id UInt64, name String)';
const TABLES = [
  'CREATE DATABASE other',
  ...[
    'plain',
    'named',
    'target',
    'buffered',
    'shard',
    'far',
    'log_a',
    'log_b',
    'other.log_c',
    '`订单 表`',
  ].map((name) => `CREATE TABLE ${name} ${ROW} ENGINE = MergeTree ORDER BY id`),
  `CREATE TABLE raw ${ROW} ENGINE = Null`,
  `CREATE TABLE staged ${ROW} ENGINE = Null`,
  `CREATE TABLE joined ${ROW} ENGINE = Join(ANY, LEFT, id)`,
  'CREATE TABLE chosen (id UInt64) ENGINE = Set',
  `CREATE TABLE filed ${ROW} ENGINE = File(CSV)`,
  'CREATE MATERIALIZED VIEW first_hop TO staged AS SELECT * FROM raw',
  'CREATE MATERIALIZED VIEW second_hop TO target AS SELECT * FROM staged',
  'CREATE MATERIALIZED VIEW other.own ENGINE = MergeTree ORDER BY id AS SELECT * FROM default.filed',
  'CREATE MATERIALIZED VIEW stamped ENGINE = Memory AS SELECT id, now() AS at FROM log_a',
  'CREATE VIEW inner_view AS SELECT id FROM plain WHERE now() > 0',
  'CREATE VIEW outer_view AS SELECT id FROM inner_view',
  'CREATE VIEW by_id AS WITH recent AS (SELECT id FROM plain WHERE now() > 0) SELECT id FROM recent WHERE id = {id:UInt64} AND id IN chosen',
  'CREATE VIEW by_id_too AS SELECT a.id FROM by_id(id = {id:UInt64}) AS a JOIN log_a AS b ON a.id = b.id, log_b',
  'CREATE VIEW above AS SELECT id FROM plain WHERE id > {id:UInt64}',
  'CREATE VIEW secret SQL SECURITY DEFINER AS SELECT id FROM other.log_c',
  'CREATE TABLE buffer AS buffered ENGINE = Buffer(currentDatabase(), buffered, 1, 9, 9, 9, 9, 999, 999)',
  'CREATE TABLE spread AS shard ENGINE = Distributed(here, currentDatabase(), shard)',
  'CREATE TABLE spread_far AS far ENGINE = Distributed(there, currentDatabase(), far)',
  "CREATE TABLE logs AS plain ENGINE = Merge(currentDatabase(), '^log_\\\\w$')",
  "CREATE TABLE all_logs AS plain ENGINE = Merge(REGEXP('.'), '^log_[bc]')",
  'CREATE TABLE nickname ENGINE = Alias(log_b)',
  `CREATE DICTIONARY names ${ROW} PRIMARY KEY id SOURCE(CLICKHOUSE(TABLE 'named')) LAYOUT(FLAT()) LIFETIME(0)`,
  `CREATE DICTIONARY direct ${ROW} PRIMARY KEY id SOURCE(CLICKHOUSE(TABLE 'named')) LAYOUT(DIRECT())`,
  "CREATE TABLE aliased (id UInt64, name String ALIAS dictGet(names, 'name', id), at DateTime DEFAULT now()) ENGINE = Log",
  'CREATE VIEW by_name AS SELECT id FROM aliased WHERE name = {name:String}',
  "CREATE TABLE over_aliased (id UInt64, name String) ENGINE = Merge(currentDatabase(), '^aliased$')",
  'CREATE VIEW any_column AS SELECT toString({name:Identifier}) AS text FROM aliased',
  'CREATE TABLE grown (id UInt64, at DateTime DEFAULT now()) ENGINE = MergeTree ORDER BY id',
  'INSERT INTO grown (id) VALUES (1)',
  "ALTER TABLE grown ADD COLUMN name String DEFAULT dictGet(names, 'name', id), ADD COLUMN label String DEFAULT upper(name)",
  'CREATE TABLE aging (id UInt64) ENGINE = MergeTree ORDER BY id',
  'INSERT INTO aging VALUES (1)',
  'ALTER TABLE aging ADD COLUMN seen DateTime DEFAULT now(), ADD COLUMN age Int64 ALIAS now() - toDateTime(id)',
  'CREATE VIEW older AS SELECT id FROM aging WHERE age > {age:Int64}',
];

let clickhouse: TestClickHouse;

async function trace(
  sql: string,
  { url = clickhouse.readonlyUrl, params = {}, through = (database: Database) => database } = {},
) {
  const database = openDatabase(url);
  onTestFinished(database.close);
  const sources = await traceSources(await Lineage.read(through(database)), [{ sql, params }]);
  const short = (name: string) => name.replace('default.', '').replace(/\.inner_id\..*/, 'inner');
  const polled = Object.fromEntries(sources.polled.map(({ source, reason }) => [short(source), reason]));
  return { ...sources, tables: sources.tables.map(short).sort(), polled, sources };
}

beforeAll(async () => {
  const replica = (port: number) => ({ shard: { replica: { host: '127.0.0.1', port } } });
  clickhouse = await startClickHouse({
    // Neither is ever read: only their descriptions are.
    config: { remote_servers: { here: replica(9000), there: replica(9) } },
    users: {
      few: { grants: { query: 'GRANT SELECT, dictGet ON default.*' } },
      sequential: { settings: { select_sequential_consistency: 1 } },
    },
  });
  for (const sql of TABLES) await clickhouse.sql(sql);
});
afterAll(() => clickhouse.stop());

test.each([
  ['no table', 'SELECT number FROM numbers(3) UNION ALL SELECT 1', ''],
  ['a table', 'SELECT id FROM plain', 'plain'],
  ['a name that needs quotes', 'SELECT id FROM `订单 表`', '订单 表'],
  [
    'joins, subqueries and another database',
    'SELECT (SELECT max(id) FROM log_a) FROM plain JOIN other.log_c USING id WHERE id IN chosen',
    'chosen,log_a,other.log_c,plain',
  ],
  ['a WITH name that hides a table', 'WITH plain AS (SELECT id FROM log_a) SELECT id FROM plain', 'log_a'],
  ['views of views', 'SELECT id FROM outer_view', 'inner_view,outer_view,plain'],
  ['a parameterised view', 'SELECT id FROM by_id(id = 1)', 'by_id,chosen,plain'],
  ['one inside another', 'SELECT * FROM by_id_too(id = 1)', 'by_id,by_id_too,chosen,log_a,log_b,plain'],
  [
    'a subquery in its arguments',
    'SELECT id FROM above(id = (SELECT count() FROM log_a))',
    'above,log_a,plain',
  ],
  [
    'a recursive WITH',
    'WITH RECURSIVE r AS (SELECT id FROM plain UNION ALL SELECT id FROM r WHERE id < 0) SELECT id FROM r',
    'plain',
  ],
  ['view()', 'SELECT id FROM view(SELECT id FROM plain)', 'plain'],
  ['a chain of materialized views', 'SELECT id FROM target', 'first_hop,raw,second_hop,staged,target'],
  ['a materialized view by its name', 'SELECT id FROM second_hop', 'first_hop,raw,second_hop,staged,target'],
  ['one with its own storage', 'SELECT id FROM other.own', 'filed,other.inner,other.own'],
  ['a Buffer', 'SELECT id FROM buffer', 'buffer,buffered'],
  ['the table behind a Buffer', 'SELECT id FROM buffered', 'buffer,buffered'],
  ['a Distributed table', 'SELECT id FROM spread', 'shard,spread'],
  ['the table behind a Distributed one', 'SELECT id FROM shard', 'shard,spread'],
  ['a Merge table', 'SELECT id FROM logs', 'log_a,log_b,logs'],
  ['a Merge table over several databases', 'SELECT id FROM all_logs', 'all_logs,log_b,other.log_c'],
  ['merge()', "SELECT id FROM merge('^log_\\\\w$')", 'log_a,log_b'],
  ['merge() of another database', "SELECT id FROM merge(other, '^log')", 'other.log_c'],
  ['merge() of the current database', "SELECT id FROM merge(currentDatabase(), '^log_a')", 'log_a'],
  ['an Alias', 'SELECT id FROM nickname', 'log_b'],
  ['a dictionary', "SELECT dictGetOrNull(names, 'name', 1)", 'named,names'],
  ['a dictionary in an ALIAS column', 'SELECT name FROM aliased', 'aliased,named,names'],
  ['one behind a parameterised view', "SELECT id FROM by_name(name = 'a')", 'aliased,by_name,named,names'],
  ['one behind a Merge table', 'SELECT name FROM over_aliased', 'aliased,named,names,over_aliased'],
  [
    'a column that the argument of a view names',
    "SELECT any_column.text FROM any_column(name = 'name')",
    'aliased,any_column,named,names',
  ],
  ['a subquery that gives an array', 'SELECT (SELECT groupArray(id) FROM plain)', 'plain'],
  [
    'such subqueries in WITH, in a call and within each other, beside others',
    `WITH (SELECT groupArray(id) FROM plain WHERE has((SELECT groupArray(id) FROM log_b), id)) AS ids, c AS (SELECT 1 AS one)
    SELECT length((SELECT groupArray(id) FROM far)) FROM (SELECT id FROM log_a) a, (SELECT 2) b, c
    WHERE id IN ids AND id IN (SELECT 1) AND EXISTS (SELECT 1) UNION ALL (SELECT 3)`,
    'far,log_a,log_b,plain,spread_far',
  ],
  ['a PASTE JOIN', 'SELECT a.id FROM plain a PASTE JOIN log_a b', 'log_a,plain'],
  ['joinGet', "SELECT joinGet('default.joined', 'name', toUInt64(1))", 'joined'],
])('traces %s for a read-only user, and polls nothing', async (_name, sql, expected) => {
  const { tables, polled } = await trace(sql);
  expect(tables.filter((name) => name !== 'nickname').join()).toBe(expected);
  expect(polled).toEqual({});
});

test.each([
  ['SELECT now64(3)', true],
  ['SELECT current_timestamp', true],
  ['SELECT id FROM outer_view', true],
  ['SELECT id FROM by_id(id = 1)', true],
  ['SELECT id FROM above(id = toUInt64(now() - 60))', true],
  ["SELECT 'now()', today() AS now", false],
  ['SELECT at FROM stamped', false],
  ['SELECT at FROM aliased', false],
  ['SELECT at FROM grown', false],
  ['SELECT seen FROM aging', true],
  ['SELECT id FROM older(age = 1)', true],
  ['SELECT (SELECT [now()])', true],
])('%s reads the clock: %s', async (sql, expected) => {
  expect((await trace(sql)).readsClock).toBe(expected);
});

test.each([
  ['SELECT id FROM filed', { filed: 'the File engine cannot be watched' }],
  ['SELECT id FROM spread_far', { spread_far: 'it has a remote shard' }],
  ["SELECT dictGet(direct, 'name', id) FROM plain", { direct: 'its layout asks the source at query time' }],
  ["SELECT x FROM generateRandom('x UInt8')", { 'generateRandom()': 'its contents cannot be watched' }],
  [
    'SELECT count() FROM system.processes',
    { 'system.processes': expect.stringContaining('not a local table') },
  ],
])('polls %s, and says why', async (sql, expected) => {
  expect((await trace(sql)).polled).toEqual(expected);
});

test('polls what a user without grants cannot watch, and still names it for notifications', async () => {
  const sql =
    "SELECT dictGet(names, 'name', id) FROM spread WHERE id IN (SELECT id FROM secret) AND id IN chosen";
  const { tables, polled } = await trace(sql, { url: clickhouse.urlFor('few') });
  expect(tables).toEqual(['chosen', 'named', 'names', 'other.log_c', 'secret', 'shard', 'spread']);
  expect(polled).toEqual({
    names: 'this user lacks the grant SELECT ON system.dictionaries',
    shard: 'this user lacks the grant SELECT ON system.parts',
    spread: 'this user lacks the grant SELECT ON system.clusters',
    'other.log_c': 'it is not a local table that this user can see',
  });
});

test('traces dictionary(), and polls a query that cannot be traced', async () => {
  const sql = 'SELECT id FROM dictionary(names)';
  expect(await trace(sql, { url: clickhouse.url })).toMatchObject({ tables: ['named', 'names'], polled: {} });
  expect((await trace('SELECT id FROM nowhere')).polled).toEqual({
    'the query': expect.stringContaining('error 60'),
  });
});

test('follows extra tables, and refuses one that does not exist', async () => {
  const database = openDatabase(clickhouse.readonlyUrl);
  onTestFinished(database.close);
  const plan = (...tables: string[]) =>
    planSchema(database, oneView('v: Int!', 'SELECT 1', '', `tables: ${JSON.stringify(tables)}`));
  const { views } = await plan(' `other`.`log_c` ', 'buffer');
  expect(views[0].sources.tables).toEqual(['default.buffer', 'default.buffered', 'other.log_c']);
  await expect(plan('plian')).rejects.toThrow(/"plian".*Did you mean "plain"/s);
});

test('polls what a parameter names, as the sample value says nothing of the others', async () => {
  const params = { name: "'names'", column: "'id'" };
  expect((await trace("SELECT dictGet({name:String}, 'name', 1)", { params })).polled).toHaveProperty([
    'dictGet()',
  ]);
  expect(
    (await trace('SELECT text FROM any_column(name = {column:String})', { params })).polled,
  ).toHaveProperty('any_column');
});

test('follows a default with dictGet only while some part lacks the column', async () => {
  const sql = 'SELECT label FROM grown';
  expect((await trace(sql)).tables).toEqual(['grown', 'named', 'names']);
  expect((await trace('SELECT id FROM grown')).tables).toEqual(['grown']);
  await clickhouse.sql('OPTIMIZE TABLE grown FINAL');
  expect((await trace(sql)).tables).toEqual(['grown']);
});

test('polls a replicated table that is read with sequential consistency, since a quorum changes no part', async () => {
  // The embedded server has no Keeper, so a plain table is listed as a replicated one.
  const through = (database: Database): Database => ({
    ...database,
    rows: (statement) =>
      database.rows({
        ...statement,
        sql: statement.sql.replace('name, engine FROM', "name, concat('Replicated', engine) FROM"),
      }),
  });
  const sql = 'SELECT id FROM plain';
  const polled = { plain: expect.stringContaining('quorum') };
  expect((await trace(sql, { through })).polled).toEqual({});
  expect((await trace(sql, { through, url: clickhouse.urlFor('sequential') })).polled).toEqual(polled);
  const own = `${sql} SETTINGS select_sequential_consistency = 1`;
  expect((await trace(own, { through, url: clickhouse.url })).polled).toEqual(polled);
});

test('polls only for those additional filters that may read a table or the clock', async () => {
  const polled = async (filter: string) =>
    (
      await trace(`SELECT id FROM plain SETTINGS additional_table_filters = {'plain': '${filter}'}`, {
        url: clickhouse.url,
      })
    ).polled;
  expect(await polled('id IN (1, 2) AND id > 0')).toEqual({});
  for (const filter of ['id IN (SELECT id FROM log_a)', 'id IN chosen', 'id < now()']) {
    expect(await polled(filter)).toHaveProperty('additional_table_filters');
  }
});
