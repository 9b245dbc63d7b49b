import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { watchValue, wsClient } from '../support/clients.ts';
import { runCommand, startCommand } from '../support/command.ts';
import { ADMIN_TOKEN, readMetric, schemaFolder } from '../support/gateway.ts';
import { startRedis, type TestRedis } from '../support/redis.ts';
import { range, useClickHouse } from '../support/streams.ts';
import { until } from '../support/wait.ts';

const clickhouse = useClickHouse('CREATE TABLE t (n UInt32) ENGINE = MergeTree ORDER BY n');
const SCHEMA = 'type Subscription { count: Int! @live(sql: "SELECT count() * 1 FROM t") }';
let redis: TestRedis;
beforeAll(async () => {
  redis = await startRedis();
});
afterAll(() => redis.stop());

function setUp(schema = SCHEMA) {
  const folder = schemaFolder(schema);
  onTestFinished(folder.remove);
  const env = {
    CLICKHOUSE_URL: clickhouse.url,
    REDIS_URL: redis.url,
    LIVEHOUSE_ADMIN_TOKEN: ADMIN_TOKEN,
    LIVEHOUSE_PORT: '0',
  };
  return { folder, env, args: ['serve', '--schema', folder.path, '--drain', '0s'] };
}

async function start() {
  await clickhouse.sql('TRUNCATE TABLE t');
  await redis.client.flushall();
  const { folder, env, args } = setUp();
  const serve = await startCommand([...args, '--workers', '2'], { env });
  onTestFinished(async () => void (await serve.stop()));
  const headers = { authorization: `Bearer ${ADMIN_TOKEN}` };
  const status = async () => (await fetch(new URL('/admin/status', serve.url), { headers })).json();
  const pids = async () => (await status()).workers.map(({ pid }) => pid);
  /** One at a time, as the workers then take turns. */
  async function watchers(count: number) {
    const all = [];
    for (const _ of range(count)) {
      const client = wsClient(serve.url, { retry: true });
      onTestFinished(client.close);
      all.push(await watchValue(client, 'count'));
    }
    return all;
  }
  return { ...serve, folder, env, status, pids, watchers, metric: (series) => readMetric(serve.url, series) };
}

function isAlive(pid: number) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

test('workers share the port, and report as one', async () => {
  const serve = await start();
  const all = await serve.watchers(6);
  await clickhouse.sql('INSERT INTO t VALUES (1)');
  await Promise.all(all.map((one) => one.shows(1)));
  const { views, connections, workers } = await serve.status();
  expect({ views, connections }).toMatchObject({
    views: [{ name: 'count', subscribers: 6 }],
    connections: 6,
  });
  expect(workers.map(({ connections }) => connections > 0)).toEqual([true, true]);
  for (const _ of range(4)) {
    const series = ['livehouse_subscribers', 'livehouse_messages_total', 'livehouse_redis_up'];
    expect(await Promise.all(series.map(serve.metric))).toEqual([6, 12, 1]);
  }
  const { stdout } = await runCommand(['status', '--port', new URL(serve.url).port], {
    env: { LIVEHOUSE_ADMIN_TOKEN: ADMIN_TOKEN },
  });
  expect(stdout).toMatch(/^Connections: 6\n( {2}Worker \d+: [1-5]\n){2}/);

  serve.folder.write('views.graphql', SCHEMA.replace('* 1', '* 2'));
  process.kill(serve.pid, 'SIGHUP');
  await Promise.all(all.map((one) => one.shows(2)));

  const { code } = await serve.stop();
  expect([code, workers.filter(({ pid }) => isAlive(pid))]).toEqual([0, []]);
});

test('a worker that dies is replaced, and no counter falls', async () => {
  const serve = await start();
  const all = await serve.watchers(4);
  expect(await serve.metric('livehouse_messages_total')).toBe(4);
  const [dead, survivor] = await serve.pids();
  process.kill(dead, 'SIGKILL');
  await serve.prints(/a worker has ended/);
  await until(async () => (await serve.pids()).filter((pid) => pid !== dead).length === 2);
  expect(await serve.pids()).toContain(survivor);
  await clickhouse.sql('INSERT INTO t VALUES (1)');
  await Promise.all(all.map((one) => one.shows(1)));
  expect(await serve.metric('livehouse_subscribers')).toBe(4);
  expect(await serve.metric('livehouse_messages_total')).toBe(all.flatMap(({ results }) => results).length);
});

test('a frozen worker is replaced, and all then serve the schema that the new one has read', async () => {
  const serve = await start();
  const all = await serve.watchers(4);
  const [frozen] = await serve.pids();
  serve.folder.write('views.graphql', SCHEMA.replace('* 1', '+ 7'));
  process.kill(frozen, 'SIGSTOP');
  await serve.prints(/"signal":"SIGKILL".*a worker has ended/);
  await Promise.all(all.map((one) => one.shows(7)));
});

test('the parent ends when no worker is left and none will start', async () => {
  const serve = await start();
  serve.folder.write('views.graphql', 'type {');
  for (const pid of await serve.pids()) process.kill(pid, 'SIGKILL');
  expect(await serve.ended).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/No worker is left.*\n$/),
  });
});

test('no worker outlives a parent that is killed', async () => {
  const serve = await start();
  const pids = await serve.pids();
  expect(pids.map(isAlive)).toEqual([true, true]);
  await serve.stop('SIGKILL');
  await until(() => !pids.some(isAlive));
});

test.each([
  ['without Redis', SCHEMA, { LIVEHOUSE_WORKERS: 'auto', REDIS_URL: '' }, /^--workers needs REDIS_URL.*\n$/],
  ['with a bad count', SCHEMA, { LIVEHOUSE_WORKERS: '0' }, /^LIVEHOUSE_WORKERS \(--workers\): expected.*\n$/],
  [
    'with a bad view',
    SCHEMA.replace('FROM t', 'FROM nope'),
    { LIVEHOUSE_WORKERS: '3' },
    /^(?!.*(:1: .*){2}).*:1: .*nope/s,
  ],
])('%s it says so once, and ends', async (_, schema, more, message) => {
  const { env, args } = setUp(schema);
  expect(await runCommand(args, { env: { ...env, ...more } })).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(message),
  });
});
