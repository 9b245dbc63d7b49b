import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { sseClient, wsClient } from '../support/clients.ts';
import { makeFolder, runCommand, startCommand } from '../support/command.ts';
import { startRedis, type TestRedis } from '../support/redis.ts';

const folder = makeFolder({
  'schema/views.graphql': `type Subscription {
    count: Int! @live(every: "1d", sql: "SELECT count(1) FROM logged")
    average: Float @live(every: "1d", sql: "SELECT avg(id) FROM (SELECT id FROM kept ORDER BY id DESC LIMIT 10)")
  }`,
});
let clickhouse: TestClickHouse;
let redis: TestRedis;
beforeAll(async () => {
  [clickhouse, redis] = await Promise.all([startClickHouse(), startRedis()]);
});
afterAll(async () => {
  await Promise.all([clickhouse.stop(), redis.stop()]);
  folder.remove();
});

describe.each(['notification', 'watcher'])('promise 1: through `serve`, by the %s alone', (way) => {
  const isNotified = way === 'notification';
  let gateway: Awaited<ReturnType<typeof startCommand>>;

  beforeAll(async () => {
    await clickhouse.sql('CREATE OR REPLACE TABLE logged (id UInt32) ENGINE = Log');
    await clickhouse.sql(
      'CREATE OR REPLACE TABLE kept ENGINE = Memory AS SELECT arrayJoin(range(1, 11)) AS id',
    );
    const flags = isNotified ? ['--watch-interval', 'off', '--redis-url', redis.url] : [];
    gateway = await startCommand(['serve', '--drain', '0s', ...flags], {
      cwd: folder.path,
      env: { CLICKHOUSE_URL: clickhouse.url },
    });
  });
  afterAll(() => gateway.stop());

  /** What a WebSocket and an SSE subscriber get next, as value and version. */
  function subscribe(field: string) {
    const operations = [wsClient(gateway.url), sseClient(gateway.url)].map((client) => {
      onTestFinished(client.close);
      return client.subscribe(`subscription { ${field} }`);
    });
    return async () =>
      (await Promise.all(operations.map((operation) => operation.next()))).map(({ data, extensions }) => [
        data[field],
        extensions.live.version,
      ]);
  }
  const both = (value: number, version: number) => Array(2).fill([value, version]);

  test('the count of a Log table goes from 0 to 10', async () => {
    const next = subscribe('count');
    expect(await next()).toEqual(both(0, 1));
    await clickhouse.sql('INSERT INTO logged SELECT number FROM numbers(10)');
    if (isNotified) await redis.client.publish('livehouse:insert', 'logged');
    expect(await next()).toEqual(both(10, 2));
  });

  test('the average of the last 10 rows of a Memory table goes from 5.5 to 6.5', async () => {
    const next = subscribe('average');
    expect(await next()).toEqual(both(5.5, 1));
    await clickhouse.sql('INSERT INTO kept VALUES (11)');
    if (isNotified) await runCommand(['notify', 'default.kept'], { env: { REDIS_URL: redis.url } });
    expect(await next()).toEqual(both(6.5, 2));
  });
});
