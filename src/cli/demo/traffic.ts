import { setTimeout as sleep } from 'node:timers/promises';
import { type Database, QueryError } from '../../clickhouse/database.ts';

const HISTORY_MS = 60 * 60_000;
const PAUSE_MS = 250;

/**
 * Makes up the orders of the last `spanMs`, about 25 a second. Demand comes in waves and taste drifts from
 * product to product, so that the chart has a shape and the ranking keeps changing.
 */
const insertOrders = (spanMs: number): string => `
  INSERT INTO orders (ts, region, product_id, amount)
  SELECT ts, region, products.id, products.price * quantity
  FROM (
    SELECT
      now64(3) - toIntervalMillisecond(rand(1) % ${spanMs}) AS ts,
      toFloat64(ts) AS seconds,
      ['Asia', 'North America', 'Europe', 'South America', 'Africa', 'Oceania']
        [1 + toUInt8(6 * randCanonical(2) * sqrt(randCanonical(3)))] AS region,
      1 + toUInt64(seconds / 40 + 12 * pow(randCanonical(4), 1.5)) % 12 AS product_id,
      if(rand(5) % 25 = 0, 5 + rand(6) % 20, 1) AS quantity
    FROM numbers(intDiv(${spanMs}, 25))
    WHERE randCanonical(7) < 0.6 + 0.25 * sin(seconds / 290) + 0.12 * sin(seconds / 70)
  ) AS picks
  JOIN products ON products.id = picks.product_id`;

/** Resolves once an hour of history is stored. Orders then keep coming until the result is called. */
export async function startTraffic(
  database: Database,
  notify: (table: string) => unknown,
): Promise<() => Promise<void>> {
  const insert = async (spanMs: number): Promise<void> => {
    await database.write({ sql: insertOrders(spanMs) }, '');
    await notify('orders');
  };
  await insert(HISTORY_MS);

  let stopped = false;
  const running = (async (): Promise<void> => {
    while (!stopped) {
      // The gateway logs an outage of ClickHouse, and the sale goes on after it.
      await insert(PAUSE_MS).catch((error) => {
        if (!(error instanceof QueryError)) throw error;
      });
      await sleep(PAUSE_MS);
    }
  })();

  return () => {
    stopped = true;
    return running;
  };
}
