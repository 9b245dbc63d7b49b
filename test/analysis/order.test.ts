import { expect, onTestFinished, test } from 'vitest';
import { oneView, openDatabase, planSchema } from '../support/plans.ts';
import { useClickHouse } from '../support/streams.ts';

const clickhouse = useClickHouse(
  'CREATE TABLE t (a UInt8, b UInt8, c UInt8, x UInt8, ts DateTime) ENGINE = Memory',
  'CREATE VIEW by_time AS SELECT * FROM t ORDER BY ts',
  'CREATE VIEW by_b AS SELECT c, b, a FROM t WHERE x = {x:UInt8} ORDER BY b',
);

test.each([
  ['SELECT a, b, c FROM t', false],
  ['SELECT a, b, c FROM t order by b desc nulls last, `a` LIMIT 5', false],
  ['SELECT a, count() AS b, c FROM t GROUP BY ALL ORDER BY count() DESC, 1 WITH FILL STEP 2', false],
  ['SELECT a, sum(x) OVER (ORDER BY ts) AS b, c FROM t', false],
  ['SELECT a, avg(x) AS b, c FROM (SELECT * FROM t ORDER BY ts LIMIT 9) GROUP BY ALL', false],
  ['SELECT a, b, c FROM t WHERE a IN (SELECT a FROM t ORDER BY ts LIMIT 9)', false],
  ['SELECT * FROM (SELECT a, b, c FROM t ORDER BY b)', false],
  ['SELECT a, b, c FROM by_b(x = 1)', false],
  ['SELECT x AS a, b, c FROM (SELECT * FROM t ORDER BY a)', true],
  ['SELECT a, b, c FROM t ORDER BY ts', true],
  ['SELECT a, b, c FROM t ORDER BY a, c', true],
  ['SELECT a, b, c FROM t ORDER BY 3', true],
  ['SELECT a, b, c FROM t ORDER BY ALL', true],
  ['SELECT a, b, c FROM t ORDER BY {by:Identifier}', [false, true]],
  ['SELECT a, b, c FROM (SELECT * FROM t ORDER BY ts)', true],
  ['SELECT a, b, c FROM by_time', true],
  ['SELECT a, (SELECT 1) AS b, c FROM t ORDER BY (SELECT 1) + x', true],
  ['SELECT a, b, c FROM t UNION ALL SELECT a, b, c FROM t ORDER BY c', true],
])(
  'promise 3: order is news only where the SQL sorts by what the rows do not show: %s',
  async (sql, matters) => {
    const database = openDatabase(clickhouse.url);
    onTestFinished(database.close);
    const signature = sql.includes('{by') ? 'v(by: By!): [Row!]!' : 'v: [Row!]!';
    const { views } = await planSchema(
      database,
      oneView(signature, sql, 'type Row { a: Int b: Float } enum By { a c }'),
    );
    expect(views[0].variants.checked.map(({ orderMatters }) => orderMatters)).toEqual([matters].flat());
  },
);
