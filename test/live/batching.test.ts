import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { post } from '../support/clients.ts';
import { range, serve, useClickHouse } from '../support/streams.ts';
import { until } from '../support/wait.ts';

const clickhouse = useClickHouse();

async function serveOrders(sql: string, options = {}, type = '[Row!]!') {
  await clickhouse.sql(
    'CREATE OR REPLACE TABLE orders (shop UInt32, n Int64) ENGINE = MergeTree ORDER BY shop',
  );
  const live = `@live(batchBy: "shop", incremental: false, throttle: "10ms", sql: "${sql.replace('$', '{shop:Array(UInt32)}')}")`;
  const gateway = await serve(
    clickhouse,
    `type Row { n: Int! } type Subscription { v(shop: Int!): ${type} ${live} }`,
    { onlyAnnounced: true, ...options },
  );
  const subscribe = (shop: number) =>
    gateway.subscribe('subscription ($shop: Int!) { v(shop: $shop) { n } }', { shop });
  async function watch(shops: number[]) {
    const all = shops.map(subscribe);
    await until(() => all.every(({ last }) => last));
    return all;
  }
  return { ...gateway, watch };
}

const SUMS = 'SELECT shop, sum(n) AS n FROM orders WHERE shop IN $ GROUP BY shop';
const SHARES = 'SELECT shop, intDiv(60, n) AS n FROM orders WHERE shop IN $';
const isStale = ({ last }) => last.extensions?.live.stale;

describe('batchBy', () => {
  test('promise 4: 5,000 values cost one query a refresh, and only those whose rows changed hear of it', async () => {
    const gateway = await serveOrders(SUMS);
    await gateway.insert('orders', 'SELECT number, number FROM numbers(5000)');
    const all = await gateway.watch(range(5000));
    expect(all.map(({ last }) => last.data.v)).toEqual(range(5000).map((n) => [{ n }]));
    const atStart = await gateway.queries('v');
    expect(atStart).toBeLessThan(250);

    await gateway.insert('orders', 'VALUES (7, 100), (4999, 1)');
    await all[7].until(({ data }) => data.v[0].n === 107);
    await all[4999].until(({ data }) => data.v[0].n === 5000);
    expect((await gateway.queries('v')) - atStart).toBe(1);
    expect(all.flatMap(({ results }, shop) => (results.length > 1 ? shop : []))).toEqual([7, 4999]);
  });

  test.each([
    SUMS,
    'SELECT shop, n FROM orders WHERE shop IN $ ORDER BY n DESC LIMIT 2 BY shop',
    'SELECT shop, sum(o.n) OVER (PARTITION BY shop ORDER BY o.n) AS n FROM orders o WHERE shop IN $ ORDER BY n',
  ])('promise 8: after random inserts, each value holds what it gets alone from %s', async (sql) => {
    const gateway = await serveOrders(sql);
    const row = fc.tuple(fc.nat(8), fc.integer({ min: -50, max: 50 }));
    const watched = new Map();
    for (const [rows, shop] of await fc.sample(fc.tuple(fc.array(row, { minLength: 1 }), fc.nat(9)), {
      seed: 11,
      numRuns: 8,
    })) {
      watched.set(shop, (await gateway.watch([shop]))[0]);
      await gateway.insert('orders', `VALUES ${rows.map((values) => `(${values})`)}`);
      for (const [one, operation] of watched) {
        const alone = await clickhouse.rows(sql.replace('$', `(${one})`));
        await expect.poll(() => operation.last.data.v).toEqual(alone.map(({ n }) => ({ n })));
      }
    }
  });

  test('a value without rows gets none of those that WITH FILL makes from an empty result', async () => {
    const gateway = await serveOrders(
      'SELECT shop, n FROM orders WHERE shop IN $ ORDER BY shop, n WITH FILL FROM 1 TO 4',
    );
    const [empty] = await gateway.watch([5]);
    expect(empty.last.data.v).toEqual([]);
    await gateway.insert('orders', 'VALUES (5, 2)');
    await expect.poll(() => empty.last.data.v).toEqual([{ n: 1 }, { n: 2 }, { n: 3 }]);
  });

  test('promise 8: a value with bad data fails alone, costs one more query from then on, and recovers', async () => {
    const gateway = await serveOrders(SHARES);
    await gateway.insert('orders', 'SELECT number, 1 FROM numbers(200)');
    const all = await gateway.watch(range(200));
    await gateway.insert('orders', 'VALUES (13, 0), (14, 2)');
    await all[14].until(({ data }) => data.v.length === 2);
    await until(() => isStale(all[13]));
    expect(all.filter(isStale)).toEqual([all[13]]);

    const before = await gateway.queries('v');
    await gateway.insert('orders', 'VALUES (15, 2)');
    await all[15].until(({ data }) => data.v.length === 2);
    // The bad value is also retried by itself, on a timer. Searching for it again would take 16 queries.
    expect((await gateway.queries('v')) - before).toBeLessThan(8);

    await clickhouse.sql('DELETE FROM orders WHERE n = 0');
    await gateway.notify('orders');
    await until(() => !isStale(all[13]));
  });

  test('many bad values cost a bounded number of queries, and the good ones still get through', async () => {
    const gateway = await serveOrders(SHARES);
    await gateway.insert('orders', 'SELECT number, number % 4 FROM numbers(120)');
    const fields = range(120).map((shop) => `s${shop}: v(shop: ${shop}) { n }`);
    await post(gateway.url, `{ ${fields.slice(0, 100).join(' ')} }`);
    expect(await gateway.queries('v')).toBeLessThanOrEqual(2 * 100);

    const all = await gateway.watch(range(120));
    const outcomes = () => all.map(({ last }) => last.errors?.[0].extensions.code ?? last.data.v[0].n);
    await expect
      .poll(outcomes)
      .toEqual(range(120).map((shop) => (shop % 4 ? 60 / (shop % 4) : 'QUERY_FAILED')));
  });

  test('promise 6: a value that makes the batch time out is found, and kept from those who already watch', async () => {
    const slow = 'SELECT shop, n + sleepEachRow(0.0005) AS n FROM orders WHERE shop IN $';
    const gateway = await serveOrders(slow, { queryTimeout: '1s' });
    await gateway.insert('orders', 'SELECT number, 1 FROM numbers(4)');
    const all = await gateway.watch(range(4));
    await gateway.insert('orders', 'SELECT if(number = 0, 1, 2), 2 FROM numbers(5000)');
    await all[1].until(({ data }) => data.v.length === 2);
    await until(() => all.map(isStale).join() === 'false,false,true,false');

    const timeouts = () => gateway.metric('livehouse_query_failures_total{view="v"');
    const before = await timeouts();
    for (const length of [3, 4, 5, 6, 7]) {
      await gateway.insert('orders', 'VALUES (1, 3)');
      await all[1].until(({ data }) => data.v.length === length);
    }
    expect((await timeouts()) - before).toBeLessThan(4);
  });

  test('promise 6: a failure that no value causes is not searched for', async () => {
    const gateway = await serveOrders(SUMS);
    await clickhouse.sql('DROP TABLE orders');
    const { errors } = await post(
      gateway.url,
      `{ ${range(64).map((shop) => `s${shop}: v(shop: ${shop}) { n }`)} }`,
    );
    expect(errors[0].extensions.code).toBe('QUERY_FAILED');
    expect(await gateway.queries('v')).toBe(2);
  });

  test.each([
    ['rows', { maxResultRows: 100 }],
    ['bytes', { maxResultBytes: '16kb' }],
  ])('the limit on %s applies to each value, not to the batch', async (_, limit) => {
    const gateway = await serveOrders('SELECT shop, n FROM orders WHERE shop IN $', limit);
    await gateway.insert('orders', 'SELECT least(intDiv(number, 100), 50), 1 FROM numbers(10000)');
    const all = await gateway.watch(range(51));
    const outcomes = all.map(({ last }) => last.errors?.[0].extensions.code ?? last.data.v.length);
    expect(outcomes).toEqual([...Array(50).fill(100), 'RESULT_TOO_LARGE']);
  });

  test('a number that does not fit, or a second row for a single object, fails only its own value', async () => {
    const gateway = await serveOrders('SELECT shop, n FROM orders WHERE shop IN $', {}, 'Row');
    await gateway.insert('orders', 'VALUES (1, 1), (2, 5000000000), (3, 1), (3, 2)');
    const all = await gateway.watch([1, 2, 3, 4]);
    const outcomes = all.map(({ last }) => last.errors?.[0].extensions.code ?? last.data.v);
    expect(outcomes).toEqual([{ n: 1 }, 'QUERY_FAILED', 'QUERY_FAILED', null]);
  });

  test.each([
    ['String', 'String', 'String', ["it's", 'a\\b', 'a,b', '北京\n\t', '', 'NULL']],
    ['String', 'FixedString(4)', 'FixedString(4)', ['a', 'abcd']],
    ['String', 'LowCardinality(Nullable(String))', 'String', ['a', 'A']],
    ['String', "Enum8('a' = 1, 'b' = 2)", 'String', ['a', 'b']],
    ['ID', 'UUID', 'UUID', ['AAAAAAAA-0000-0000-0000-00000000000F', '00000000-0000-0000-0000-000000000000']],
    ['BigInt', 'UInt64', 'UInt128', ['18446744073709551615', '18446744073709551614']],
    ['Decimal', 'Decimal(9, 4)', 'Decimal(18, 2)', ['1.50', '-2']],
    [
      'DateTime',
      "DateTime64(3, 'Asia/Shanghai')",
      'DateTime64(3)',
      ['2026-11-11T08:00:00.500+08:00', '2026-11-11T00:00:00Z'],
    ],
    ['Date', 'Date', 'Date', ['2026-11-11', '1970-01-01']],
  ])('promise 9: a %s finds its own rows in a column of %s', async (scalar, column, parameter, values) => {
    await clickhouse.sql(`CREATE OR REPLACE TABLE keyed (k ${column}, n UInt8) ENGINE = Memory`);
    const lines = values.map((k, n) => JSON.stringify({ k, n })).join('\n');
    await clickhouse.insert('INSERT INTO keyed FORMAT JSONEachRow', lines);
    const sql = `SELECT k, n FROM keyed WHERE k IN {k:Array(${parameter})}`;
    const gateway = await serve(
      clickhouse,
      `type Subscription { v(k: ${scalar}!): Int @live(batchBy: "k", sql: "${sql}") }`,
      { onlyAnnounced: true },
    );
    const { data } = await post(
      gateway.url,
      `{ ${values.map((k, n) => `v${n}: v(k: ${JSON.stringify(k)})`)} }`,
    );
    expect(Object.values(data)).toEqual(range(values.length));
    expect(await gateway.queries('v')).toBe(1);
  });
});
