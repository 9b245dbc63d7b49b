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

it('promise 9: each row is stored once when the gateway and ClickHouse are killed and clients retry', async () => {
  const clickhouse = await startClickHouse();
  const folder = schemaFolder(SCHEMA);
  onTestFinished(clickhouse.stop);
  onTestFinished(folder.remove);
  await clickhouse.sql(
    'CREATE TABLE events (id UInt32) ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 10000',
  );
  const env = { CLICKHOUSE_URL: clickhouse.url, LIVEHOUSE_RATE_LIMIT: 'off' };
  const serve = () => startCommand(['serve', '--schema', folder.path], { env });
  let gateway = await serve();
  let isOver = false;
  onTestFinished(async () => {
    isOver = true;
    await gateway.stop('SIGKILL');
  });

  let acknowledged = 0;
  let retries = 0;
  const writers = Array.from({ length: WRITERS }, async (_, id) => {
    while (!isOver) {
      const result = await post(gateway.url, ADD, { id, key: `event ${id}` }).catch(() => undefined);
      if (result?.data?.add === 1) return void acknowledged++;
      retries++;
      await sleep(1000);
    }
  });

  await until(() => acknowledged > WRITERS * 0.1);
  await gateway.stop('SIGKILL');
  gateway = await serve();
  const soFar = acknowledged;
  await until(() => acknowledged > soFar + WRITERS * 0.1);
  await clickhouse.restart();
  expect(acknowledged).toBeLessThan(WRITERS);
  await Promise.all(writers);

  expect(retries).toBeGreaterThan(0);
  expect(await clickhouse.rows('SELECT count() AS rows, uniqExact(id) AS ids FROM events')).toEqual([
    { rows: WRITERS, ids: WRITERS },
  ]);
});
