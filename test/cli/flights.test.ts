// Real data: three million U.S. flights, from the Bureau of Transportation Statistics by way of vega-datasets.
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { startClickHouse } from '../support/clickhouse.ts';
import { sseClient, wsClient } from '../support/clients.ts';
import { makeFolder, startCommand } from '../support/command.ts';
import { startRedis } from '../support/redis.ts';

const PARQUET = fileURLToPath(
  new URL('../../node_modules/vega-datasets/data/flights-3m.parquet', import.meta.url),
);
const FLIGHTS = 3_000_000;
const BATCH = 150_000;

const VIEWS = {
  delayByOrigin: {
    fields: 'origin: String! delay: Float! flights: Int!',
    sql: 'SELECT origin, avg(delay) AS delay, count() AS flights FROM flights GROUP BY origin ORDER BY origin',
  },
  busiestRoutes: {
    fields: 'origin: String! destination: String! flights: Int!',
    sql: 'SELECT origin, destination, count() AS flights FROM flights GROUP BY ALL ORDER BY 3 DESC, 1, 2 LIMIT 20',
  },
  movingDelay: {
    fields: 'day: Date! week: Float!',
    sql: `SELECT toDate(date) AS day, sum(sum(delay)) OVER w / sum(count()) OVER w AS week FROM flights
      GROUP BY day WINDOW w AS (ORDER BY day ROWS 6 PRECEDING) ORDER BY day`,
  },
};

test('promise 1: after a replay of real flights, the last pushed results equal the direct queries', async () => {
  const views = Object.entries(VIEWS);
  const folder = makeFolder(
    Object.fromEntries(
      views.map(([name, { fields, sql }]) => [
        `schema/${name}.graphql`,
        `type ${name}Row { ${fields} } extend type Subscription { ${name}: [${name}Row!]! @live(sql: """${sql}""") }`,
      ]),
    ),
  );
  const [clickhouse, redis] = await Promise.all([startClickHouse(), startRedis()]);
  for (const cleanUp of [folder.remove, clickhouse.stop, redis.stop]) onTestFinished(cleanUp);
  await clickhouse.sql(
    `CREATE TABLE recorded ENGINE = Memory AS SELECT *, _row_number AS n FROM file('${PARQUET}')
     SETTINGS schema_inference_make_columns_nullable = 0`,
  );
  await clickhouse.sql('CREATE TABLE flights AS recorded ENGINE = MergeTree ORDER BY date');
  const gateway = await startCommand(['serve', '--drain', '0s', '--watch-interval', 'off'], {
    cwd: folder.path,
    env: { CLICKHOUSE_URL: clickhouse.url, REDIS_URL: redis.url },
  });
  onTestFinished(async () => void (await gateway.stop()));

  const open = [wsClient(gateway.url), sseClient(gateway.url)].flatMap((client) => {
    onTestFinished(client.close);
    return views.map(([name, { fields, sql }]) => {
      const operation = client.subscribe(
        `subscription { rows: ${name} { ${fields.replace(/: \w+!/g, '')} } }`,
      );
      return { sql, operation };
    });
  });
  for (const { operation } of open) expect((await operation.next()).data.rows).toEqual([]);

  for (let sent = 0; sent < FLIGHTS; sent += BATCH) {
    await clickhouse.sql(
      `INSERT INTO flights SELECT * FROM recorded WHERE n >= ${sent} AND n < ${sent + BATCH}`,
    );
    await redis.client.publish('livehouse:insert', 'flights');
  }

  expect(await clickhouse.sql('SELECT count() FROM flights')).toBe(`${FLIGHTS}`);
  for (const { sql, operation } of open) {
    const direct = await clickhouse.rows(sql);
    expect(direct.length).toBeGreaterThanOrEqual(20);
    await expect.poll(() => operation.last.data.rows).toEqual(direct);
    const versions = operation.results.map(({ extensions }) => extensions.live.version);
    expect(versions).toEqual([...new Set(versions)].sort((a, b) => a - b));
  }
}, 120_000);
