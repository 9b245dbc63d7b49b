import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { flagOf, SETTINGS, variableOf } from '../../src/settings.ts';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { wsClient } from '../support/clients.ts';
import { makeFolder, runCommand, spawnCommand, startCommand } from '../support/command.ts';
import { startRedis } from '../support/redis.ts';
import { freePort, until } from '../support/wait.ts';

const TABLE = 'CREATE TABLE orders (id UInt64) ENGINE = MergeTree ORDER BY id';
const SECRET = 'hunter2-hunter2';
const folder = makeFolder({
  'schema/tables.sql': TABLE,
  'schema/views.graphql': 'type Subscription { orders: Int! @live(sql: "SELECT count() FROM orders") }',
  'broken/views.graphql': `type Subscription {
    a: Int! @live(sql: "SELECT count() FROM ordrs")
    b: Int! @live(sql: "SELECT count() FROM orders WHERE id > {least:UInt64}")
  }`,
});
let clickhouse: TestClickHouse;
let env: Record<string, string>;
let nowhere: string;

beforeAll(async () => {
  clickhouse = await startClickHouse();
  await clickhouse.sql(TABLE);
  env = { CLICKHOUSE_URL: clickhouse.url };
  nowhere = `127.0.0.1:${await freePort()}`;
});
afterAll(async () => {
  await clickhouse.stop();
  folder.remove();
});

const run = (args: string[], variables = {}, stdin?: string) =>
  runCommand(args, { cwd: folder.path, env: variables, stdin });

async function serve(args: string[], variables = {}) {
  const gateway = await startCommand(['serve', '--drain', '0s', ...args], {
    cwd: folder.path,
    env: { ...env, ...variables },
  });
  onTestFinished(async () => void (await gateway.stop()));
  return gateway;
}

test('help lists the flag and variable of every setting, and no value from the environment', async () => {
  const { stdout } = await run(['serve', '--help'], { LIVEHOUSE_JWT_SECRET: SECRET });
  for (const name of Object.keys(SETTINGS))
    expect(stdout).toMatch(new RegExp(`${flagOf(name)} .*${variableOf(name)}`, 's'));
  expect(stdout).not.toContain(SECRET);
});

test.each<[string, () => string[], RegExp]>([
  ['a misspelt command', () => ['chek'], /Did you mean check/],
  ['a misspelt flag', () => ['serve', `--jwt-secrt=${SECRET}`], /Did you mean --jwt-secret/],
  ['a bad setting', () => ['check', '--clickhouse-url', `tcp://me:${SECRET}@db`], /^CLICKHOUSE_URL .* http:/],
  ['no ClickHouse URL', () => ['serve'], /^Set CLICKHOUSE_URL/],
  ['a missing folder', () => ['dev', '--schema', 'scheme'], /^There is no folder scheme/],
  [
    'an unreachable ClickHouse',
    () => ['check', '--clickhouse-url', `http://me:${SECRET}@${nowhere}`],
    /not answering.*ECONNREFUSED/,
  ],
  [
    'an unreachable Redis',
    () => ['notify', 'orders', '--redis-url', `redis://:${SECRET}@${nowhere}`],
    /Redis/,
  ],
  [
    'a wrong password',
    () => ['serve', '--port', '0', '--clickhouse-url', clickhouse.url.replace(/:\w+@/, `:${SECRET}@`)],
    /Authentication failed/,
  ],
  [
    'a port in use',
    () => ['serve', '--clickhouse-url', clickhouse.url, '--port', new URL(clickhouse.url).port],
    /in use/,
  ],
  [
    'bad SQL',
    () => ['sql', '-- A comment\nSELECT nothing', '--clickhouse-url', clickhouse.url],
    /Unknown .*nothing/,
  ],
])('%s ends it with the cause, and with no stack trace or secret', async (_, args, cause) => {
  const { code, stdout, stderr } = await run(args());
  expect(code).toBe(1);
  expect(stderr).toMatch(cause);
  expect(stderr.trim().split('\n(Did you mean')[0]).not.toContain('\n');
  expect(stdout + stderr).not.toContain(SECRET);
});

describe('schema and check', () => {
  test('schema needs no database, prints no SQL, and notices a misspelt variable', async () => {
    const { stdout, stderr } = await run(['schema'], { LIVEHOUSE_JWT_SECERT: SECRET, LIVEHOUSE_SCHEMA: '' });
    expect(stdout).toContain('ordersUpdates');
    expect(stdout).not.toContain('SELECT');
    expect(stderr).toBe('LIVEHOUSE_JWT_SECERT is not a setting. Did you mean LIVEHOUSE_JWT_SECRET?\n');
  });

  test('check reports every problem with its line, and a flag beats its variable', async () => {
    expect(await run(['check', '--schema', 'broken'], { ...env, LIVEHOUSE_SCHEMA: 'schema' })).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/^broken\/views.graphql:2: .*ordrs.*\nbroken\/views.graphql:3: .*least/s),
    });
  });

  test('check warns of a field that nothing answers', async () => {
    folder.write('forgetful/views.graphql', 'type Subscription { total: Int }');
    expect(await run(['check', '--schema', 'forgetful'], env)).toMatchObject({
      code: 0,
      stderr: expect.stringContaining('Nothing answers Subscription.total'),
    });
  });

  test('check without a ClickHouse prints the plans against tables.sql', async () => {
    expect(await run(['check'])).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('default.orders'),
    });
  });
});

test('sql prints exact values for a read-only user, and a script stops at the line that fails', async () => {
  const script =
    'SELECT 18446744073709551615;\nSELECT 1 AS a FORMAT JSONEachRow;\nDROP TABLE orders;\nSELECT 2';
  expect(await run(['sql'], { CLICKHOUSE_URL: clickhouse.readonlyUrl }, script)).toEqual({
    code: 1,
    stdout: '18446744073709551615\n{"a":1}\n',
    stderr: expect.stringMatching(/^sql:3: .*readonly/),
  });
});

test.each([
  ['on standard input', 'INSERT INTO notes VALUES;', "('a;b')", ['a;b']],
  ['in CSV, as they stand', "INSERT INTO notes FORMAT CSV\nit's; -- fine", '', ["it's; -- fine"]],
  [
    'in JSON, before another statement',
    `INSERT INTO notes FORMAT JSONEachRow {"format":"a"}; INSERT INTO notes SELECT format || 'b' FROM notes`,
    '',
    ['a', 'ab'],
  ],
  [
    'from a file in the working folder of the server',
    `INSERT INTO notes SELECT * FROM file('LICENSE', LineAsString) LIMIT 1`,
    '',
    ['MIT License'],
  ],
])('sql stores rows %s', async (_, statement, stdin, stored) => {
  await clickhouse.sql('CREATE OR REPLACE TABLE notes (format String) ENGINE = Log');
  expect(await run(['sql', statement], env, stdin)).toMatchObject({ code: 0, stderr: '' });
  expect(await clickhouse.rows('SELECT format FROM notes')).toEqual(stored.map((format) => ({ format })));
});

describe('serve', () => {
  test('waits for a ClickHouse that is down, and can be stopped meanwhile', async () => {
    const port = await freePort();
    const waiting = spawnCommand(['serve', '--port', `${port}`, '--clickhouse-url', `http://${nowhere}`], {
      cwd: folder.path,
    });
    expect((await until(() => fetch(`http://127.0.0.1:${port}/ready`))).status).toBe(503);
    expect((await waiting.stop()).code).toBe(0);
  });

  test.each(['Redis', 'the admin routes'])(
    'is held and released through %s, and SIGTERM makes clients reconnect',
    async (way) => {
      const redis = await startRedis();
      onTestFinished(redis.stop);
      const variables = way === 'Redis' ? { REDIS_URL: redis.url } : { LIVEHOUSE_ADMIN_TOKEN: SECRET };
      const gateway = await serve([], variables);
      const order = (...args: string[]) => run([...args, '--port', new URL(gateway.url).port], variables);
      const client = wsClient(gateway.url);
      onTestFinished(client.close);
      const orders = client.subscribe('subscription { orders }');
      await orders.next();

      expect(await order('hold', 'ordrs')).toMatchObject({
        code: 1,
        stderr: expect.stringContaining('reads ordrs'),
      });
      expect(await order('hold', 'orders', '--for', '90s')).toMatchObject({
        code: 0,
        stdout: expect.stringContaining('90s'),
      });
      expect((await orders.next()).extensions.live.stale).toBe(true);
      expect((await order('release', 'orders')).code).toBe(0);
      expect((await orders.next()).extensions.live.stale).toBe(false);

      expect((await gateway.stop()).code).toBe(0);
      await expect.poll(() => client.closeCodes[0]).toBeOneOf([1001, 1012]);
    },
  );
});

test('under a loader that gives graphql a second copy, it says what to do', async () => {
  const program = [process.execPath, '--import=tsx', 'src/cli/main.ts'];
  const args = ['schema', '--subgraph', '--schema', 'schema/demo'];
  const { code, stderr } = await runCommand(args, { cwd: process.cwd(), program });
  expect([code, stderr]).toEqual([1, expect.stringContaining('Run the program with node')]);
});
