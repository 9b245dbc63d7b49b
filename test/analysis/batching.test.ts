import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { problemsOf, useClickHouse } from '../support/streams.ts';

const clickhouse = useClickHouse(
  'CREATE TABLE orders (shop UInt32, n Int32) ENGINE = MergeTree ORDER BY shop SAMPLE BY shop',
  'INSERT INTO orders SELECT cityHash64(number) % 4, cityHash64(number, 1) % 6 FROM numbers(20)',
  'CREATE TABLE shops (id UInt32, size Int32) ENGINE = ReplacingMergeTree ORDER BY id',
  'INSERT INTO shops VALUES (0, 1), (1, 2), (2, 2), (4, 3)',
  'CREATE VIEW sized AS SELECT shop, n FROM orders ANY JOIN shops ON n = size',
  'CREATE VIEW top AS SELECT shop, n FROM orders WHERE shop IN {shops:Array(UInt32)} LIMIT 1',
  'CREATE VIEW total_of AS SELECT sum(n) AS total FROM orders WHERE shop IN {ids:Array(UInt32)}',
  'CREATE VIEW sized_above AS SELECT shop, n FROM orders ANY JOIN shops ON n = size WHERE n > {least:Int32}',
  'CREATE VIEW nested AS SELECT shop, n FROM sized_above(least = {least:Int32} - 1)',
  'CREATE VIEW above AS SELECT shop, n FROM orders WHERE n > {least:Int32}',
  'CREATE VIEW plain AS SELECT shop, n FROM orders',
  'CREATE VIEW ranked AS SELECT shop, toInt32(rank() OVER (ORDER BY orders.n)) AS n FROM orders',
  'CREATE VIEW firsts AS SELECT shop, n FROM orders ORDER BY n, shop LIMIT 2 BY n',
  'CREATE VIEW sampled AS SELECT shop, n FROM orders SAMPLE 10',
  "CREATE TABLE merged (shop UInt32, n Int32) ENGINE = Merge(currentDatabase(), '^(orders|plain)$')",
  "CREATE TABLE merged_sized (shop UInt32, n Int32) ENGINE = Merge(currentDatabase(), '^(orders|sized)$')",
  'CREATE TABLE sized_alias ENGINE = Alias(sized)',
  'CREATE TABLE buffered_sized AS orders ENGINE = Buffer(currentDatabase(), sized, 1, 9, 9, 9, 9, 999, 999)',
  'CREATE TABLE noise (shop UInt32, n Int32) ENGINE = GenerateRandom',
  'CREATE TABLE names (id UInt32, size Int32) ENGINE = Join(ANY, LEFT, id)',
);

const fill = (sql: string) => sql.replaceAll('$', '{shop:Array(UInt32)}');
const field = (sql: string, name = 'v') =>
  `${name}(shop: Int!): [Row!]! @live(batchBy: "shop", sql: """${fill(sql)}""")`;
const schemaOf = (fields: string) => `type Row { shop: Int n: Float } type Subscription { ${fields} }`;
const check = (sql: string) => problemsOf(clickhouse, schemaOf(field(sql)));
const OWN = 'SELECT shop, n FROM orders WHERE shop IN $';
/** Walks from each row to those with the next number. */
const chain = (filter: string) => `WITH RECURSIVE chain AS (
  SELECT shop, n FROM orders WHERE n = 0 AND ${filter}
  UNION ALL SELECT o.shop, o.n FROM orders o JOIN chain ON o.n = chain.n + 1 WHERE o.n < 3 AND ${filter.replace('shop', 'o.shop')})
  SELECT shop, n FROM chain`;
const IDS = 'WITH $ AS ids';
const SUMS = 'SELECT shop, sum(n) AS n FROM orders WHERE shop IN $ GROUP BY shop';

describe('the Batching rule', () => {
  test.each([
    OWN,
    SUMS,
    'select shop, count() n from orders prewhere (shop > 1 or shop = 0) and shop global in ($) group by all; -- fine',
    'SELECT shop, n FROM orders WHERE has($, shop)',
    'SELECT id AS shop, size AS n FROM shops FINAL WHERE shop IN $',
    'SELECT toUInt32(id + 1) AS shop, count() AS n FROM shops WHERE shop IN $ GROUP BY 1',
    'SELECT shop, count() AS n FROM orders GROUP BY shop HAVING shop IN $',
    'SELECT DISTINCT shop, n FROM orders WHERE shop IN $',
    'SELECT DISTINCT ON (shop) shop, n FROM orders WHERE shop IN $',
    `${OWN} ORDER BY n DESC LIMIT 5 BY shop`,
    `${OWN} ORDER BY n LIMIT 2 OFFSET 1 BY n, shop`,
    `${OWN} ORDER BY shop, n WITH FILL`,
    `${OWN} AND n > (SELECT avg(n) FROM orders) AND n IN (SELECT size FROM shops LIMIT 2)`,
    'SELECT shop, sum(count()) OVER w AS n FROM orders WHERE shop IN $ GROUP BY shop WINDOW w AS (PARTITION BY shop)',
    'SELECT shop, n FROM orders ARRAY JOIN [1, 2] AS twice WHERE shop IN $',
    'SELECT * FROM (SELECT shop, n FROM orders ORDER BY n LIMIT 5) WHERE shop IN $',
    `WITH own AS (${OWN}) SELECT shop, max(n) AS n FROM own GROUP BY shop`,
    `WITH own AS (${OWN}) SELECT a.shop AS shop, b.n AS n FROM own a JOIN own b USING (shop)`,
    `WITH $ AS wanted SELECT shop, n FROM orders WHERE shop IN wanted`,
    `${OWN} UNION ALL SELECT id, size FROM shops WHERE id IN $`,
    'SELECT id AS shop, n FROM orders o JOIN shops ON id = o.shop WHERE o.shop IN $',
    `SELECT id AS shop, n FROM shops LEFT JOIN (${SUMS}) s ON s.shop = id WHERE id IN $`,
    `SELECT shop, n / total AS n FROM (${SUMS}) s, (SELECT count() AS total FROM orders) t`,
    'SELECT shop, n FROM orders SAMPLE 0.5 WHERE shop IN $',
    ...[
      'plain',
      'above(least = 1)',
      'default.above(least = 1) AS a',
      'merged',
      "merge('^plain')",
      'view(SELECT * FROM plain)',
    ].map((source) => `SELECT shop, n FROM ${source} WHERE shop IN $`),
    `SELECT * FROM view(${OWN})`,
    'SELECT shop, size AS n FROM orders LEFT JOIN shops ON id = shop PREWHERE shop IN $',
    'WITH 2 AS k SELECT above.shop AS shop, size AS n FROM above(least = k) JOIN shops ON id = above.shop WHERE shop IN $',
    `${chain('1')} WHERE shop IN $`,
    `${OWN} AND has((SELECT groupArray(size) FROM shops), n)`,
    `${OWN} AND EXISTS (SELECT 1 FROM shops WHERE id = shop)`,
    `${OWN} AND n IN (SELECT n FROM sized) AND n < toUInt32(CURRENT_TIMESTAMP) + rand()`,
    "SELECT shop, joinGet(names, 'size', shop) + arrayJoin([1, 2]) AS n FROM orders WHERE shop IN $",
    'SELECT toUInt32(number) AS shop, 1 AS n FROM numbers(9) WHERE shop IN $',
    `SELECT id AS shop, n FROM shops ASOF JOIN (${OWN}) o ON id = o.shop AND size >= n`,
    `${SUMS} SETTINGS max_threads = 1, join_use_nulls = 1, use_query_cache = 0`,
  ])('accepts %s', async (sql) => {
    expect(await check(sql)).toEqual([]);
  });

  const MISPLACED = 'Use it only as "WHERE shop IN {shop:Array(…)}"';
  test.each([
    [`${OWN} OR n > 3`, MISPLACED],
    ['SELECT shop, n FROM orders WHERE NOT (shop IN $)', MISPLACED],
    ['SELECT shop, n FROM orders WHERE shop NOT IN $', MISPLACED],
    ['SELECT shop, length($) AS n FROM orders WHERE shop IN $', MISPLACED],
    ['SELECT shop, countIf(shop IN $) AS n FROM orders GROUP BY shop', MISPLACED],
    [`${OWN} AND n = (SELECT max(n) FROM orders WHERE shop IN $)`, MISPLACED],
    [`${OWN} AND n IN (SELECT size FROM shops WHERE id IN $)`, MISPLACED],
    [`WITH own AS (${OWN}) SELECT shop, n - (SELECT max(n) FROM own) AS n FROM own`, MISPLACED],
    ['SELECT shop, n FROM top(shops = $) WHERE shop IN $', MISPLACED],
    ['SELECT shop, n FROM orders LEFT JOIN shops ON size = n AND id IN $ WHERE shop IN $', MISPLACED],
    ['SELECT size AS shop, 1 AS n FROM shops WHERE id IN $', 'Select the filtered column itself'],
    ['SELECT id + 1 AS shop, 1 AS n FROM shops WHERE id IN $', 'Select the filtered column itself'],
    ['SELECT id, size AS shop, 1 AS n FROM shops WHERE id IN $', 'Select the filtered column itself'],
    ['SELECT id AS shop, size AS n FROM shops FINAL PREWHERE id IN $', 'Write "WHERE shop IN'],
    [`${OWN} AND n IN $`, 'Filter one column only'],
    ['SELECT any(id) AS shop, count() AS n FROM shops WHERE id IN $', 'GROUP BY shop'],
    ['SELECT min(id) AS shop, count() AS n FROM shops WHERE id IN $ GROUP BY size', 'GROUP BY shop'],
    [`${SUMS} WITH TOTALS`, 'OVER (PARTITION BY shop)'],
    [`${SUMS} WITH ROLLUP`, 'OVER (PARTITION BY shop)'],
    [SUMS.replace('BY shop', 'BY GROUPING SETS ((shop), ())'), 'OVER (PARTITION BY shop)'],
    ['SELECT shop, sum(count()) OVER () AS n FROM orders WHERE shop IN $ GROUP BY shop', 'PARTITION BY shop'],
    [`${OWN} QUALIFY rank() OVER (ORDER BY n) = 1`, 'PARTITION BY shop'],
    ['SELECT shop, rowNumberInAllBlocks() AS n FROM orders WHERE shop IN $', 'PARTITION BY shop'],
    [`${OWN} ORDER BY n WITH FILL, shop`, 'ORDER BY shop, … WITH FILL'],
    [`${OWN} ORDER BY shop WITH FILL`, 'ORDER BY shop, … WITH FILL'],
    [`${OWN} ORDER BY n DESC LIMIT 5`, 'LIMIT 5 BY shop'],
    [`SELECT * FROM (${OWN} LIMIT 7)`, 'LIMIT 7 BY shop'],
    [`${OWN} ORDER BY n OFFSET 1`, 'BY shop'],
    [`${OWN} SETTINGS limit = 3`, 'Write LIMIT instead'],
    [`${OWN} LIMIT 1 BY n`, 'BY shop'],
    ['SELECT DISTINCT ON (n) shop, n FROM orders WHERE shop IN $', 'BY shop'],
    [`${SUMS} SETTINGS max_rows_to_group_by = 2, group_by_overflow_mode = 'any'`, 'Remove it'],
    ['SELECT shop, n FROM orders SAMPLE 1000 WHERE shop IN $', 'SAMPLE 0.1'],
    [`${OWN} UNION ALL SELECT id, size FROM shops`, 'in each part'],
    [`${OWN} UNION ALL SELECT toUInt32(size), toInt32(id) AS i FROM shops WHERE i IN $`, 'in each part'],
    [`SELECT a.shop AS shop, b.n AS n FROM (${OWN}) a, (${SUMS}) b`, 'INNER or LEFT JOIN'],
    [`SELECT a.shop AS shop, b.n AS n FROM (${OWN}) a JOIN (${OWN}) b ON a.n = b.n`, 'INNER or LEFT JOIN'],
    [`SELECT shop, n FROM shops LEFT JOIN (${SUMS}) s ON shop = id`, 'INNER or LEFT JOIN'],
    [`SELECT shop, n FROM (${OWN}) o FULL JOIN shops ON shop = id`, 'INNER or LEFT JOIN'],
    [`SELECT shop, n FROM (${OWN}) o ANY JOIN shops ON n = size`, 'ANY LEFT JOIN'],
    ['SELECT shop, n FROM orders ANY JOIN shops ON n = size WHERE shop IN $', 'ANY LEFT JOIN'],
    ['SELECT shop, n FROM sized WHERE shop IN $', 'ANY LEFT JOIN'],
    [
      'SELECT * FROM (SELECT shop, rowNumberInAllBlocks() AS n FROM orders) WHERE shop IN $',
      'PARTITION BY shop',
    ],
    ['SELECT id AS shop, size AS n FROM shops PREWHERE id IN $ SETTINGS final = 1', 'Write "WHERE shop IN'],
    [`${OWN} ORDER BY shop, n WITH FILL FROM 0 TO 6 INTERPOLATE`, 'Drop FROM or INTERPOLATE'],
    ['SELECT shop, size AS n FROM orders o RIGHT JOIN shops ON o.n = size PREWHERE shop IN $', MISPLACED],
    [
      `SELECT toUInt32(b.n) AS shop, size AS n FROM shops LEFT JOIN (${OWN}) b ON size = b.n AND b.shop = toUInt32(b.n)
      WHERE toUInt32(b.n) IN $`,
      'INNER or LEFT JOIN',
    ],
    [chain('shop IN $'), 'out of the recursive query'],
    [
      `${IDS} SELECT shop, total AS n FROM orders CROSS JOIN total_of(ids = ids) WHERE shop IN ids`,
      MISPLACED,
    ],
    [`${IDS} SELECT shop, n FROM above(least = length(ids)) WHERE shop IN ids`, MISPLACED],
    [
      `${IDS} SELECT shop, arraySum((SELECT groupArray(size) FROM shops WHERE id IN ids)) AS n FROM orders WHERE shop IN ids`,
      MISPLACED,
    ],
    [
      `${IDS} SELECT shop, n FROM orders WHERE shop IN ids AND EXISTS (SELECT 1 FROM shops WHERE id IN ids)`,
      MISPLACED,
    ],
    [`${IDS} SELECT shop, n FROM orders, numbers(length(ids)) AS m WHERE shop IN ids`, MISPLACED],
    [
      `${IDS} SELECT shop, n FROM orders WHERE shop IN ids ORDER BY shop, n WITH FILL STEP length(ids)`,
      MISPLACED,
    ],
    [`WITH own AS (${OWN}) SELECT shop, length((SELECT groupArray(n) FROM own)) AS n FROM own`, MISPLACED],
    ...[
      'sized_above(least = 0)',
      'nested(least = 1)',
      'view(SELECT * FROM sized)',
      'merged_sized',
      "merge('^size.\\\\z')",
      'sized_alias',
      'buffered_sized',
    ].map((source) => [`SELECT shop, n FROM ${source} WHERE shop IN $`, 'ANY LEFT JOIN']),
    [
      'WITH sized AS (SELECT * FROM orders) SELECT shop, n FROM view(SELECT * FROM sized) WHERE shop IN $',
      'in another way',
    ],
    ['SELECT shop, n FROM noise WHERE shop IN $', 'a table that stores its rows'],
    [
      "SELECT shop, n FROM generateRandom('shop UInt32, n Int32') WHERE shop IN $",
      'a table that stores its rows',
    ],
    ['SELECT shop, n FROM sampled WHERE shop IN $', 'SAMPLE 0.1'],
    ['SELECT shop, n FROM orders SAMPLE 2000 / 2 WHERE shop IN $', 'SAMPLE 0.1'],
    ['SELECT shop, size AS n FROM orders PASTE JOIN shops WHERE shop IN $', 'INNER or LEFT JOIN'],
    [
      `SELECT a.shop AS shop, a.n AS n FROM (${OWN}) a ASOF JOIN (${OWN}) b USING (n, shop)`,
      'INNER or LEFT JOIN',
    ],
    [
      'SELECT shop, lowCardinalityIndices(toLowCardinality(orders.n)) AS n FROM orders WHERE shop IN $',
      'PARTITION BY shop',
    ],
    ['SELECT shop, isConstant(orders.n) AS n FROM orders WHERE shop IN $', 'PARTITION BY shop'],
    [`${OWN} SETTINGS any_join_distinct_right_table_keys = 1`, 'Remove it'],
    [`${OWN} SETTINGS additional_result_filter = 'rowNumberInAllBlocks() < 3'`, 'Remove it'],
  ])('refuses %s', async (sql, mend) => {
    expect(await check(sql)).toMatchObject([{ mend: expect.stringContaining(mend) }]);
  });

  test('refuses a list as the argument', async () => {
    const problems = await problemsOf(clickhouse, schemaOf(field(OWN).replace('Int!', '[Int!]!')));
    expect(problems).toMatchObject([{ message: expect.stringContaining('It must be a single value') }]);
  });

  test('names the view and the line at fault', async () => {
    const [problem] = await check(`${OWN}\nORDER BY n\nLIMIT 5`);
    expect(problem).toMatchObject({
      place: { line: 3 },
      message: expect.stringMatching(/^v: A plain LIMIT/),
    });
  });

  test('tries every column that an Identifier can name', async () => {
    const view = field('SELECT shop, n FROM orders WHERE {by:Identifier} IN $').replace(
      'Int!',
      'Int!, by: By!',
    );
    expect(await problemsOf(clickhouse, `enum By { shop } ${schemaOf(view)}`)).toEqual([]);
    expect(await problemsOf(clickhouse, `enum By { shop n } ${schemaOf(view)}`)).toHaveLength(1);
  });

  test('holds a lookup to the same rule', async () => {
    const lookup = `@lookup(sql: "${fill(OWN)} LIMIT 1", from: "id", to: "shop")`;
    const schema = `type Shop { id: Int! first: Row ${lookup} } ${schemaOf('v: [Shop!]! @live(sql: "SELECT id FROM shops")')}`;
    expect(await problemsOf(clickhouse, schema)).toMatchObject([{ mend: 'Write "LIMIT 1 BY shop".' }]);
  });

  // For a longer search: SEED=5 npx vitest run analysis/batching -t generated
  test('promise 8: every generated query that it accepts gives each value what that value gets alone', async () => {
    const step = (...forms: ((rows: string) => string)[]) => fc.constantFrom(...forms);
    const steps = step(
      (r) => `SELECT shop, n FROM ${r} WHERE shop IN $`,
      (r) => `SELECT shop, n FROM ${r} WHERE shop IN $ OR n = 2`,
      (r) => `SELECT toUInt32(abs(t.n)) AS shop, toInt64(t.shop) AS n FROM ${r} t`,
      (r) => `SELECT shop, sum(t.n) AS n FROM ${r} t GROUP BY shop`,
      (r) => `SELECT max(t.shop) AS shop, n FROM ${r} t GROUP BY n`,
      (r) => `SELECT shop, sum(t.n) OVER (PARTITION BY shop) AS n FROM ${r} t`,
      (r) => `SELECT shop, sum(t.n) OVER () AS n FROM ${r} t`,
      (r) => `SELECT shop, n FROM ${r} ORDER BY shop, n WITH FILL`,
      (r) => `SELECT shop, sum(t.n) AS n FROM ${r} t GROUP BY ROLLUP(shop)`,
      (r) => `SELECT DISTINCT shop, n FROM ${r}`,
      (r) => `SELECT shop, n FROM ${r} ORDER BY n, shop LIMIT 2 BY shop`,
      (r) => `SELECT shop, n FROM ${r} ORDER BY n, shop LIMIT 1 BY n`,
      (r) => `SELECT shop, n FROM ${r} ORDER BY n, shop LIMIT 3`,
      (r) => `SELECT shop, n FROM ${r} UNION ALL ${OWN}`,
      (r) => `SELECT shop, n FROM ${r} EXCEPT ${OWN} AND n < 3`,
      (r) => `SELECT shop, n FROM view(SELECT * FROM ${r}) WHERE shop IN $`,
      (r) => `WITH c AS ${r} SELECT shop, n FROM c WHERE n IN (SELECT max(n) FROM c)`,
      (r) => `WITH c AS ${r} SELECT shop, t.n + arraySum((SELECT groupArray(n) FROM c)) AS n FROM c t`,
      (r) => `${IDS} SELECT shop, t.n + total AS n FROM ${r} t, total_of(ids = ids) s WHERE shop IN ids`,
      (r) => `${IDS} SELECT shop, t.n + total AS n FROM ${r} t, total_of(ids = [1]) s WHERE shop IN ids`,
      (r) => `SELECT shop, t.n + k AS n FROM ${r} t ARRAY JOIN [1, 2] AS k`,
    );
    const joins = fc
      .tuple(
        fc.constantFrom('INNER', 'LEFT', 'RIGHT', 'FULL', 'LEFT ANTI', 'LEFT SEMI'),
        fc.constantFrom('orders', 'above(least = 1)', `(${OWN})`, `(${SUMS})`),
        fc.constantFrom('a.shop = b.shop', 'a.shop = b.shop AND a.n = b.n', 'a.n = b.n'),
        fc.constantFrom('a', 'b'),
        fc.constantFrom('', 'WHERE a.shop IN $', 'WHERE b.shop IN $'),
      )
      .map(([kind, right, on, side, where]) => (r: string) => {
        return `SELECT ${side}.shop AS shop, a.n + b.n AS n FROM ${r} a ${kind} JOIN ${right} b ON ${on} ${where}`;
      });
    const queries = fc
      .tuple(
        fc.oneof(
          fc.constantFrom(OWN, 'SELECT shop, n FROM orders'),
          fc.constantFrom(
            chain('shop IN $'),
            chain('1'),
            ...['ranked', 'firsts', 'merged', 'merged_sized', 'above(least = 1)', 'nested(least = 1)'].map(
              (source) => `SELECT shop, n FROM ${source} WHERE shop IN $`,
            ),
          ),
        ),
        fc.array(fc.oneof(steps, joins), { minLength: 1, maxLength: 2 }),
      )
      .map(([first, rest]) => rest.reduce((sql, next) => next(`(${sql})`), first))
      .filter((sql) => sql.includes('$'));
    const sample = [
      ...new Set(await fc.sample(queries, { seed: Number(process.env.SEED ?? 4), numRuns: 240 })),
    ];
    const problems = await problemsOf(
      clickhouse,
      schemaOf(sample.map((sql, at) => field(sql, `v${at}`)).join('\n')),
    );
    const refused = new Set(problems.map(({ message }) => /^v(\d+)/.exec(message)?.[1]));
    const accepted = sample.filter((_, at) => !refused.has(String(at)));
    expect(accepted.length).toBeGreaterThan(40);
    expect(refused.size).toBeGreaterThan(40);

    const rowsOf = async (sql: string, shops: number[]) =>
      (await clickhouse.rows(fill(sql), { shop: `[${shops}]` })).map(({ shop, n }) => `${shop}:${n}`);
    for (const sql of accepted) {
      const batched = await rowsOf(sql, [0, 1, 4]);
      for (const shop of [0, 1, 4]) {
        const own = batched.filter((row) => row.startsWith(`${shop}:`));
        expect(own.sort(), sql).toEqual((await rowsOf(sql, [shop])).sort());
      }
    }
  });
});
