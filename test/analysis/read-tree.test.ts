import { expect, onTestFinished, test } from 'vitest';
import { Lineage } from '../../src/analysis/lineage.ts';
import { print } from '../../src/analysis/print.ts';
import { readTrees } from '../../src/analysis/read-tree.ts';
import { findAll } from '../../src/analysis/walk.ts';
import type { Database } from '../../src/clickhouse/database.ts';
import { openDatabase } from '../support/plans.ts';
import { useClickHouse } from '../support/streams.ts';

const clickhouse = useClickHouse(
  `CREATE TABLE t (id UInt32, n Nullable(Int32), ts DateTime, tags Array(String), kind Enum8('a, b: c' = 1), doc JSON,
    m Map(String, UInt8), nest Nested(a UInt8), \`it's odd\` DateTime('UTC')) ENGINE = ReplacingMergeTree ORDER BY id`,
  'CREATE TABLE u (id UInt64, name String) ENGINE = Memory',
  'CREATE VIEW of_id AS SELECT id, ts FROM t WHERE id = {id:UInt32}',
  `CREATE VIEW of_all AS SELECT id FROM t WHERE hasAny(tags, {tags:Array(String)}) AND ts > {ts:DateTime}
    AND n != {n:Nullable(Int32)} AND toDate(ts, {zone:String}) < today()`,
);

const PARAMS = { id: '7', text: "'a'", tags: "['it\\'s']", none: 'NULL', column: "'id'" };

async function treeOf(sql: string, through = (database: Database) => database) {
  const database = openDatabase(clickhouse.url);
  onTestFinished(database.close);
  const [tree] = await readTrees(await Lineage.read(through(database)), [{ sql, params: PARAMS }]);
  return tree;
}

test.each([
  'SELECT * FROM t FINAL',
  'SELECT * EXCEPT doc APPLY toString, doc.a.b, doc.a.:Int64, m[{text:String}], n.null FROM t',
  'SELECT count() FROM t GROUP BY ALL ORDER BY ALL',
  'SELECT id, ts FROM t ORDER BY ALL LIMIT 1 BY ALL LIMIT {id:UInt32} OFFSET {id:UInt32}',
  'SELECT DISTINCT ON (id) id, untuple((ts, n)) FROM t',
  'SELECT any(n) RESPECT NULLS, anyLast(n) IGNORE NULLS, quantile({id:UInt32} / 10)(id) FROM t',
  'SELECT first_value(n) IGNORE NULLS OVER w FROM t WINDOW w AS (ORDER BY ts ROWS {id:UInt32} PRECEDING)',
  'SELECT id, grouping(id), count() FROM t GROUP BY CUBE(id, n) WITH TOTALS',
  'SELECT ts, id FROM t ORDER BY ts WITH FILL STEP INTERVAL {id:UInt32} DAY STALENESS INTERVAL 9 DAY INTERPOLATE (id AS id + 1)',
  'SELECT id FROM t GLOBAL FULL JOIN u USING id',
  'SELECT name FROM t NATURAL JOIN u',
  'SELECT name FROM t LEFT ARRAY JOIN tags, nest JOIN u ON t.id = u.id OR tags = name',
  'SELECT id FROM t WHERE id IN (1, {id:UInt32}) OR id = ANY (SELECT id FROM u)',
  'SELECT (SELECT max(name) FROM u WHERE u.id = t.id) FROM t',
  'WITH x -> x + 1 AS next SELECT next(id), arrayMap(lower, tags), arrayFold((a, x) -> a || x, tags, {text:String}) FROM t',
  'WITH c AS MATERIALIZED (SELECT id FROM t) SELECT a.id FROM c a, c b SETTINGS enable_materialized_cte = 1',
  'FROM t SELECT {column:Identifier}, {id:UInt32}::String SETTINGS max_threads = {id:UInt32}',
  "SELECT * FROM values('a UInt8', 1, {id:UInt32}) v, format(CSV, '1,2') f",
  "SELECT 1 FROM of_all(tags = {tags:Array(String)}, ts = now() - 60, n = {none:Nullable(Int32)}, zone = 'Asia/Tokyo')",
  'SELECT 1 FROM of_id(id = 1) JOIN `default`.`of_id`(id = 2) b USING id WHERE id IN (SELECT id FROM of_id(id = 3))',
  'SELECT 1 INTERSECT (SELECT 2 EXCEPT DISTINCT SELECT 3)',
])('understands all of %s', async (sql) => {
  expect(findAll('unknown', [await treeOf(sql)]).map(({ reason }) => reason)).toEqual([]);
});

test('shows a parameter wherever it ends up: through an alias, and inside a parameterised view', async () => {
  const tree = await treeOf(
    'WITH {id:UInt32} AS wanted SELECT ts FROM of_id(id = wanted) WHERE id != wanted',
  );
  const conditions = findAll('query', [tree]).flatMap(({ where }) => where.map((one) => print(one)));
  expect(conditions).toEqual([
    expect.stringMatching(/^notEquals\(\w+\.`id`, \{id:UInt32\}\)$/),
    expect.stringMatching(/^equals\(\w+\.`id`, _CAST\(\{id:UInt32\}/),
  ]);
});

test('a clause that it does not know makes the query unknown, and its tables are still found', async () => {
  const tree = await treeOf('SELECT id FROM u WHERE id > 1', (database) => ({
    ...database,
    rows: async (statement) =>
      JSON.parse(JSON.stringify(await database.rows(statement)).replace('"  WHERE"', '"  UNLESS"')),
  }));
  expect(tree.root).toMatchObject({ kind: 'unknown', reason: 'UNLESS is not understood' });
  expect(findAll('table', [tree])).toMatchObject([{ name: 'default.u' }]);
});
