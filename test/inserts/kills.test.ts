import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it, onTestFinished } from 'vitest';
import { startClickHouse } from '../support/clickhouse.ts';
import { post } from '../support/clients.ts';
import { startCommand } from '../support/command.ts';
import { schemaFolder } from '../support/gateway.ts';
import { until } from '../support/wait.ts';

const SCHEMA = `input Event { id: Int! }
  type Mutation { add(rows: [Event!]!, idempotencyKey: String): Int! @insert(table: "events") }`;
const ADD = 'mutation ($id: Int!, $key: String) { add(rows: [{ id: $id }], idempotencyKey: $key) }';
const WRITERS = 1000;
const WINDOW = 'SETTINGS non_replicated_deduplication_window = 10000';

/** Kills the gateway and then ClickHouse under writers that retry until they get a count or a final error. */
async function writeThroughKills(writers: number, ...more: string[]) {
  const clickhouse = await startClickHouse();
  const folder = schemaFolder(SCHEMA);
  onTestFinished(clickhouse.stop);
  onTestFinished(folder.remove);
  for (const thing of [`TABLE events (id UInt32) ENGINE = MergeTree ORDER BY id ${WINDOW}`, ...more]) {
    await clickhouse.sql(`CREATE ${thing}`);
  }
  const env = { CLICKHOUSE_URL: clickhouse.url, LIVEHOUSE_RATE_LIMIT: 'off' };
  const serve = () => startCommand(['serve', '--schema', folder.path], { env });
  let gateway = await serve();
  let isOver = false;
  onTestFinished(async () => {
    isOver = true;
    await gateway.stop('SIGKILL');
  });

  const acknowledged: number[] = [];
  const errors: string[] = [];
  let retries = 0;
  const writing = Array.from({ length: writers }, async (_, id) => {
    while (!isOver) {
      const result = await post(gateway.url, ADD, { id, key: `event ${id}` }).catch(() => undefined);
      if (result?.data?.add === 1) return void acknowledged.push(id);
      const [error] = result?.errors ?? [];
      if (error?.extensions.code === 'QUERY_FAILED') return void errors.push(error.message);
      retries++;
      await sleep(1000);
    }
  });

  await until(() => acknowledged.length > writers * 0.1);
  await gateway.stop('SIGKILL');
  gateway = await serve();
  const soFar = acknowledged.length;
  await until(() => acknowledged.length > soFar + writers * 0.1);
  await clickhouse.restart();
  expect(acknowledged.length).toBeLessThan(writers);
  await Promise.all(writing);
  expect(retries).toBeGreaterThan(0);
  return { clickhouse, acknowledged, errors };
}

it('promise 9: each row is stored once when the gateway and ClickHouse are killed and clients retry', async () => {
  const { clickhouse, errors } = await writeThroughKills(WRITERS);
  expect(errors).toEqual([]);
  expect(await clickhouse.rows('SELECT count() AS rows, uniqExact(id) AS ids FROM events')).toEqual([
    { rows: WRITERS, ids: WRITERS },
  ]);
});

it('promise 9: behind a materialized view, each row is stored once or its writer is told otherwise', async () => {
  const { clickhouse, acknowledged, errors } = await writeThroughKills(
    WRITERS / 2,
    `TABLE counts (id UInt32, n UInt64) ENGINE = SummingMergeTree ORDER BY id ${WINDOW}`,
    'MATERIALIZED VIEW counting TO counts AS SELECT id, count() AS n FROM events GROUP BY id',
  );
  for (const error of errors) expect(error).toMatch(/cannot be confirmed|may have lost/);
  // Only the inserts that were under way at the kill are in doubt.
  expect(errors.length).toBeLessThan(acknowledged.length / 4);
  for (const counted of ['count() AS total FROM events', 'sum(n) AS total FROM counts']) {
    const rows = await clickhouse.rows<{ id: number; total: number }>(`SELECT id, ${counted} GROUP BY id`);
    expect(rows.filter(({ total }) => total !== 1)).toEqual([]);
    expect(rows.map(({ id }) => id)).toEqual(expect.arrayContaining(acknowledged));
  }
});
