import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { createClient } from 'graphql-ws';
import { WebSocket } from 'ws';
import type { TestClickHouse } from '../test/support/clickhouse.ts';
import { startGateway } from '../test/support/gateway.ts';
import { type Figure, median } from './report.ts';
import { type Stage, timed } from './stage.ts';

const SUMS =
  'SELECT region, sum(amount) AS value, count() AS orders FROM sales GROUP BY region ORDER BY region';
const UNIQ = SUMS.replace('sum(amount)', 'uniq(buyer)');
const INELIGIBLE = SUMS.replace('sum(amount)', 'anyLast(amount)');
/** Eligible, but its states are nearly as many as the rows that they stand for. */
const MANY_GROUPS = `SELECT 'all' AS region, sum(amount) AS value, sum(n) AS orders
  FROM (SELECT max(amount) AS amount, count() AS n FROM sales GROUP BY buyer % 500000)`;
const ORDERS = 'count() AS orders FROM sales';
/** Other SQL that people write. Each gives the columns of `SUMS`, and counts every row once. */
const SHAPES = {
  'A sum by a LowCardinality key': `SELECT symbol AS region, sum(amount) AS value, ${ORDERS} GROUP BY symbol`,
  'The latest price': `SELECT symbol AS region, argMax(amount, ts) AS value, ${ORDERS} GROUP BY symbol`,
  Candles: `SELECT concat(symbol, hour) AS region, close - open + high - low AS value, orders FROM (
    SELECT symbol, toStartOfHour(ts) AS hour, argMin(amount, ts) AS open, argMax(amount, ts) AS close,
      max(amount) AS high, min(amount) AS low, ${ORDERS} GROUP BY symbol, hour)`,
  'A joined dimension': `SELECT sector AS region, sum(amount) AS value, ${ORDERS} JOIN sectors USING symbol GROUP BY sector`,
  'A batch of 20 tenants': `SELECT shop, symbol AS region, sum(amount) AS value, ${ORDERS}
    WHERE shop IN {shop:Array(UInt8)} GROUP BY shop, symbol`,
};
const SHOPS = 20;

const INSERT_ROWS = 1000;
const INSERTS = 500;
/** Enough for a view to be adopted, if it is going to be. */
const WARM_UPS = 4;

function addSales(clickhouse: TestClickHouse, rows: number): Promise<string> {
  return clickhouse.sql(`INSERT INTO sales
    SELECT now(), transform(toUInt8(rand(1) % 30), range(30), arrayMap(n -> concat('region ', n), range(30)), ''),
      rand(2) % 100000 / 100, rand(3) % 5000000, toString(rand(4) % 50), rand(5) % ${SHOPS} FROM numbers_mt(${rows})`);
}

/** A gateway with one view, and a subscriber to it: to each shop, if it is batched. */
async function watch(clickhouse: TestClickHouse, sql: string, incremental: boolean) {
  const isBatched = sql.includes('{shop');
  const gateway = await startGateway(
    `type Sales { region: String!  value: Decimal!  orders: Int! }
     type Subscription { sales${isBatched ? '(shop: Int!)' : ''}: [Sales!]!
       @live(throttle: "0s", every: "1h", incremental: ${incremental}, ${isBatched ? 'batchBy: "shop",' : ''} sql: """${sql}""") }`,
    { clickhouseUrl: clickhouse.url, queryTimeout: '1m', watchInterval: 'off' },
  );
  const client = createClient({ url: gateway.url.replace('http', 'ws'), webSocketImpl: WebSocket });
  const subscribers = Array.from({ length: isBatched ? SHOPS : 1 }, (_, shop) =>
    client.iterate<{ sales: { orders: number }[] }>({
      query: `subscription { sales${isBatched ? `(shop: ${shop})` : ''} { orders } }`,
    }),
  );
  const nextRows = async (): Promise<{ orders: number }[]> =>
    (await Promise.all(subscribers.map((results) => results.next()))).flatMap(
      ({ value }) => value.data.sales,
    );
  let [lastMs] = await timed(nextRows);

  /** The time from the notification of an insert to the subscriber's result. */
  async function change(): Promise<number> {
    // A view rests for as long as its last refresh took, which is no part of the next one.
    await sleep(lastMs);
    await addSales(clickhouse, INSERT_ROWS);
    const [ms, [, rows]] = await timed(() => Promise.all([gateway.notify('sales'), nextRows()]));
    const orders = rows.reduce((sum, row) => sum + row.orders, 0);
    assert.equal(orders, Number(await clickhouse.sql('SELECT count() FROM sales')));
    lastMs = ms;
    return ms;
  }

  async function medianMs(changes: number): Promise<number> {
    const times: number[] = [];
    while (times.length < changes) times.push(await change());
    return median(times);
  }

  if (incremental) await medianMs(WARM_UPS);
  return {
    medianMs,
    async [Symbol.asyncDispose](): Promise<void> {
      assert.equal(await gateway.metric('livehouse_incremental_mismatches_total'), 0);
      await client.dispose();
      await gateway.close();
    },
  };
}

export async function incremental({ clickhouse, options: { scale } }: Stage): Promise<Figure[]> {
  const [small, large] = [10e6 * scale, 100e6 * scale];
  const rowsSelected = async (): Promise<number> =>
    Number(await clickhouse.sql("SELECT value FROM system.events WHERE event = 'SelectedRows'"));
  async function refreshMs(sql: string, isIncremental: boolean, changes: number): Promise<number> {
    await using view = await watch(clickhouse, sql, isIncremental);
    return await view.medianMs(changes);
  }
  /** The merges that follow a bulk load would take half of the machine from whatever is timed first. */
  async function load(rows: number): Promise<void> {
    await addSales(clickhouse, rows);
    do await sleep(300);
    while ((await clickhouse.sql('SELECT count() FROM system.merges')) !== '0');
  }

  await clickhouse.sql(`CREATE OR REPLACE TABLE sales
    (ts DateTime, region String, amount Decimal(18, 2), buyer UInt32, symbol LowCardinality(String), shop UInt8)
    ENGINE = MergeTree ORDER BY ts`);
  await clickhouse.sql(`CREATE OR REPLACE TABLE sectors ENGINE = MergeTree ORDER BY symbol
    AS SELECT toLowCardinality(toString(number)) AS symbol, concat('sector ', number % 8) AS sector FROM numbers(50)`);
  await load(small);
  const smallMs = await refreshMs(SUMS, true, 100);
  const plainMs = await refreshMs(INELIGIBLE, false, 15);
  const ineligibleMs = await refreshMs(INELIGIBLE, true, 15);
  const manyPlainMs = await refreshMs(MANY_GROUPS, false, 30);
  const manyMs = await refreshMs(MANY_GROUPS, true, 30);
  await load(large - small);

  const fullMs = await refreshMs(SUMS, false, 3);
  await using view = await watch(clickhouse, SUMS, true);
  const selectedBefore = await rowsSelected();
  const largeMs = await view.medianMs(INSERTS);
  const selected = (await rowsSelected()) - selectedBefore;

  const uniqFullMs = await refreshMs(UNIQ, false, 3);
  const uniqMs = await refreshMs(UNIQ, true, 30);
  const shapes: Figure[] = [];
  for (const [name, sql] of Object.entries(SHAPES)) {
    const [inFullMs, ms] = [await refreshMs(sql, false, 3), await refreshMs(sql, true, 30)];
    shapes.push(
      { measure: `${name}, in full`, value: inFullMs, unit: 'ms' },
      { measure: `${name}, incremental`, value: ms, unit: 'ms' },
      { measure: `${name}, faster by`, value: inFullMs / ms, unit: 'x', atLeast: 15 },
    );
  }
  await clickhouse.sql('DROP TABLE sales');

  return [
    { measure: 'sum and count, in full', value: fullMs, unit: 'ms' },
    { measure: 'sum and count, incremental', value: largeMs, unit: 'ms' },
    { measure: 'sum and count, faster by', value: fullMs / largeMs, unit: 'x', atLeast: 20 },
    { measure: 'uniq, in full', value: uniqFullMs, unit: 'ms' },
    { measure: 'uniq, incremental', value: uniqMs, unit: 'ms' },
    { measure: 'uniq, faster by', value: uniqFullMs / uniqMs, unit: 'x', atLeast: 10 },
    ...shapes,
    { measure: 'Refresh time on ten times the rows', value: largeMs / smallMs, unit: 'x', atMost: 1.5 },
    {
      measure: `Fewer rows read over ${INSERTS} inserts`,
      value: (INSERTS * large) / selected,
      unit: 'x',
      atLeast: 100,
    },
    {
      measure: 'An ineligible view, over incremental: false',
      value: ineligibleMs / plainMs,
      unit: 'x',
      atMost: 1.1,
    },
    {
      measure: 'Half a million groups, over incremental: false',
      value: manyMs / manyPlainMs,
      unit: 'x',
      atMost: 1.1,
    },
  ];
}
