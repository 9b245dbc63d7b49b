import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import { connect } from '../../src/clickhouse/connect.ts';
import { rowsRequest } from '../../src/clickhouse/request.ts';
import { Server } from '../../src/clickhouse/server.ts';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { post } from '../support/clients.ts';
import { startGateway } from '../support/gateway.ts';
import { startProxy } from '../support/proxy.ts';

const BREAKING = { result_overflow_mode: 'break', max_result_rows: 50 };
const LIMITS = { queryTimeoutMs: 20_000, maxResultBytes: 2 ** 26 };

let clickhouse: TestClickHouse;
beforeAll(async () => {
  clickhouse = await startClickHouse({
    users: {
      breaking: { settings: BREAKING },
      stuck: { settings: { ...BREAKING, readonly: 1 } },
      paging: { settings: { limit: 1, offset: 1, use_query_cache: 1, wait_for_async_insert: 0 } },
    },
  });
});
afterAll(() => clickhouse.stop());

async function behindProxy(url: string, ...alsoKept: string[]) {
  const proxy = await startProxy(url, {
    keptParameters: ['query', 'database', 'default_format', ...alsoKept],
  });
  onTestFinished(proxy.stop);
  return proxy.url;
}

async function open(url: string, ...alsoKept: string[]) {
  const database = connect(await behindProxy(url, ...alsoKept), LIMITS);
  onTestFinished(database.close);
  return database;
}

it('overrules a profile that would cut results short, or refuses the user who may not', async () => {
  const statement = { sql: 'SELECT * FROM numbers(100)' };
  await expect((await open(clickhouse.urlFor('breaking'))).rows(statement)).rejects.toMatchObject({
    errorNumber: 396,
  });
  await expect((await open(clickhouse.urlFor('stuck'))).rows(statement)).rejects.toMatchObject({
    fault: 'login',
    detail: expect.stringContaining('result_overflow_mode'),
  });
  expect(await (await open(clickhouse.readonlyUrl)).rows(statement)).toHaveLength(100);
});

it.each([
  'SELECT * FROM numbers(4) -- a comment',
  'SELECT * FROM numbers(2) UNION ALL SELECT * FROM (SELECT * FROM numbers(2))',
  'SELECT * FROM numbers({n:UInt8}) SETTINGS max_threads = 1',
  'DESCRIBE (SELECT 1, 2, 3, 4)',
  'DESCRIBE (SELECT 1, 2, 3, 4) SETTINGS max_threads = 1',
  'SELECT * FROM numbers(2) UNION ALL (SELECT * FROM numbers(2)) SETTINGS max_threads = 1',
])('gives all rows of %s', async (sql) => {
  const database = await open(clickhouse.urlFor('paging'));
  expect(await database.rows({ sql, params: { n: '4' } })).toHaveLength(4);
});

it('finds out that settings are dropped where the id of a query is not', async () => {
  const paging = await open(clickhouse.urlFor('paging'), 'query_id');
  expect(await paging.rows({ sql: 'SELECT * FROM numbers(4)' })).toHaveLength(4);
  const plain = await open(clickhouse.url, 'query_id');
  expect(await plain.rows({ sql: "SELECT getSetting('max_execution_time')" })).toEqual([[20]]);
});

it("carries the time limit, and a statement's own settings", async () => {
  const sql = "SELECT getSetting('max_execution_time'), getSetting('max_block_size')";
  const database = await open(clickhouse.url);
  expect((await database.rows({ sql }))[0]?.[0]).toBe(20);
  expect(await database.rows({ sql, settings: { max_block_size: 7 } })).toEqual([[20, 7]]);
  expect(
    await database.rows({ sql: `(${sql}) SETTINGS max_execution_time = 3, max_block_size = 7` }),
  ).toEqual([[3, 7]]);
});

it('does not take a query that it cannot find for one that has ended', async () => {
  const server = new Server(await behindProxy(clickhouse.url), LIMITS);
  onTestFinished(() => server.close());
  const running = () =>
    clickhouse.sql("SELECT count() FROM system.processes WHERE query LIKE '/* livehouse: slow%'");
  const abort = new AbortController();
  const runningAtEnd = new Promise((resolve) => {
    const options = { name: 'slow', signal: abort.signal, onEnd: () => resolve(running()) };
    server.run(rowsRequest({ sql: 'SELECT sleep(3)' }), options).catch(() => {});
  });
  await expect.poll(running).toBe('1');
  abort.abort();
  expect(await runningAtEnd).toBe('0');
});

it('stores equal rows once for each key, and serves them', async () => {
  await clickhouse.sql(
    'CREATE TABLE events (id UInt32) ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 100',
  );
  const gateway = await startGateway(
    `input Event { id: Int! }
    type Mutation { add(rows: [Event!]!, idempotencyKey: String): Int! @insert(table: "events") }
    type Subscription { total: Int! @live(sql: "SELECT count() FROM events") }`,
    { clickhouseUrl: await behindProxy(clickhouse.urlFor('paging')) },
  );
  onTestFinished(gateway.close);
  for (const key of ['a', 'b', 'c', 'a']) {
    const { data } = await post(gateway.url, `mutation { add(rows: [{ id: 1 }], idempotencyKey: "${key}") }`);
    expect(data).toEqual({ add: 1 });
  }
  expect((await post(gateway.url, '{ total }')).data).toEqual({ total: 3 });
});
