import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { generate } from 'selfsigned';
import { afterAll, afterEach, beforeAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { remoteControl } from '../../src/cluster/remote-control.ts';
import { OperatorError } from '../../src/errors.ts';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { makeFolder, runCommand } from '../support/command.ts';
import { startRedis } from '../support/redis.ts';
import { freePort, until } from '../support/wait.ts';
import { createRig, type Rig } from './harness.ts';

const PASSWORD = 'p@ss/wörd:#%';

let clickhouse: TestClickHouse;
let rig: Rig;

async function redisWith(...args: string[]) {
  const redis = await startRedis(args);
  onTestFinished(redis.stop);
  return redis;
}

function folderWith(files: Record<string, string>) {
  const folder = makeFolder(files);
  onTestFinished(folder.remove);
  return (name: string) => join(folder.path, name);
}

beforeAll(async () => {
  clickhouse = await startClickHouse();
});
beforeEach(async () => {
  rig = await createRig(clickhouse, undefined, { onlyAnnounced: true });
});
afterEach(() => rig.close());
afterAll(() => clickhouse.stop());

test('a user with only the rights that the docs list works, in a numbered database', async () => {
  const redis = await redisWith();
  const rights = `~${rig.prefix}:* &${rig.prefix}:* +@connection +@read +@write +@pubsub +@scripting +info +time`;
  await redis.client.acl('SETUSER', 'gateway', 'on', `>${PASSWORD}`, ...rights.split(' '));
  const redisUrl = `redis://gateway:${encodeURIComponent(PASSWORD)}@127.0.0.1:${redis.port}/3`;
  const nodes = await rig.addNodes(2, { redisUrl });
  for (const { query } of nodes) await query('large');
  expect((await nodes[0].admin('hold', { table: 'other' })).status).toBe(200);
  expect(rig.queries('large')).toBe(1);
  expect(await redis.client.info('keyspace')).toContain('db3');
  for (const { metric } of nodes) expect(await metric('livehouse_redis_errors_total')).toBe(0);
});

test('a wrong or missing password stops the start, and is not repeated in the message', async () => {
  const { port } = await redisWith('--requirepass', PASSWORD);
  for (const login of [':guess@', '']) {
    const error = await rig
      .addNode({ redisUrl: `redis://${login}127.0.0.1:${port}` })
      .catch((cause) => cause);
    expect(error).toBeInstanceOf(OperatorError);
    expect(error.message).toMatch(/^Redis refused the login/);
    expect(error.message).not.toContain('guess');
  }
});

test('Redis Cluster is refused at the start', async () => {
  const { url } = await redisWith('--cluster-enabled', 'yes', '--cluster-port', String(await freePort()));
  await expect(rig.addNode({ redisUrl: url })).rejects.toThrow('Redis Cluster is not supported');
});

test.each([
  ['redis://127.0.0.1/first', 'must be a number'],
  ['redis+sentinel://127.0.0.1', 'must name the master'],
  ['redis://:100%@127.0.0.1', '%25'],
])('%s is refused', async (redisUrl, message) => {
  await expect(rig.addNode({ redisUrl })).rejects.toThrow(message);
});

test('a command says so when Redis cannot be reached', async () => {
  const control = remoteControl({
    redisUrl: `redis://127.0.0.1:${await freePort()}`,
    redisPrefix: 'livehouse',
  });
  await expect(control.announce('sales')).rejects.toThrow(/^Cannot reach the Redis.*ECONNREFUSED/);
  await control.close();
});

test('TLS works, and only with a certificate that is trusted', async () => {
  const { private: key, cert } = await generate([{ name: 'commonName', value: 'localhost' }], {
    algorithm: 'sha256',
    extensions: [{ name: 'subjectAltName', altNames: [{ type: 7, ip: '127.0.0.1' }] }],
  });
  const path = folderWith({ 'key.pem': key, 'cert.pem': cert });
  const port = await freePort();
  const tls = [
    '--tls-key-file',
    path('key.pem'),
    '--tls-cert-file',
    path('cert.pem'),
    '--tls-auth-clients',
    'no',
  ];
  const watcher = await (
    await rig.addNode({ redisUrl: (await redisWith('--tls-port', `${port}`, ...tls)).url })
  ).watch('total');
  await rig.sell(1);

  const env = { REDIS_URL: `rediss://127.0.0.1:${port}`, LIVEHOUSE_REDIS_PREFIX: rig.prefix };
  const [untrusted, trusted] = await Promise.all([
    runCommand(['notify', 'sales'], { env }),
    runCommand(['notify', 'sales'], { env: { ...env, NODE_EXTRA_CA_CERTS: path('cert.pem') } }),
  ]);
  expect(untrusted).toMatchObject({ code: 1, stderr: expect.stringContaining('certificate') });
  expect(trusted.code).toBe(0);
  await watcher.shows(1);
});

test('with Sentinel, nodes follow a failover', async () => {
  const master = await redisWith('--requirepass', 'data', '--repl-diskless-sync-delay', '0');
  const replica = await redisWith(
    '--requirepass',
    'data',
    '--masterauth',
    'data',
    '--replicaof',
    '127.0.0.1',
    `${master.port}`,
  );
  await until(async () => (await replica.client.info('replication')).includes('master_link_status:up'));
  const path = folderWith({
    'sentinel.conf': `sentinel monitor main 127.0.0.1 ${master.port} 1\nsentinel auth-pass main data\n`,
  });
  const sentinel = await redisWith(path('sentinel.conf'), '--sentinel', '--requirepass', 'watch');
  const search = `sentinel=127.0.0.1:${sentinel.port}&sentinelPassword=watch`;
  const nodes = await rig.addNodes(2, {
    redisUrl: `redis+sentinel://:data@127.0.0.1:${await freePort()}/main?${search}`,
  });
  await Promise.all(nodes.map(({ sees }) => sees(2)));
  const watchers = await Promise.all(nodes.map(({ watch }) => watch('total')));

  await until(() => sentinel.client.call('SENTINEL', 'FAILOVER', 'main'));
  await until(async () => (await replica.client.pubsub('NUMSUB', `${rig.prefix}:insert`))[1] === 2);
  await Promise.all(nodes.map(({ sees }) => sees(2)));
  await rig.sell(1);
  await replica.client.publish(`${rig.prefix}:insert`, 'sales');
  for (const watcher of watchers) await watcher.shows(1);
});

test('promise 5: a primary that becomes a replica counts as down, and nodes connect again', async () => {
  const [old, next] = [await redisWith(), await redisWith()];
  // As a DNS name does, it leads new connections to the primary and leaves the open ones alone.
  let primary = old;
  const address = createServer((client) =>
    pipeline(client, connect(primary.port, '127.0.0.1'), client, () => {}),
  );
  await once(address.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void address.close());
  const [first, second] = await rig.addNodes(2, { redisUrl: `redis://127.0.0.1:${address.address().port}` });
  await first.sees(2);
  await old.client.replicaof('127.0.0.1', next.port);
  await Promise.all([first.sees(1, 'down'), second.sees(1, 'down')]);
  expect((await first.admin('hold', { table: 'other' })).status).toBe(503);

  primary = next;
  await Promise.all([first.sees(2), second.sees(2)]);
  expect((await first.admin('hold', { table: 'other' })).status).toBe(200);
});
