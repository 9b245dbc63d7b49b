import { rm } from 'node:fs/promises';
import { expect, it, onTestFinished } from 'vitest';
import { startClickHouse } from '../support/clickhouse.ts';
import { post } from '../support/clients.ts';
import { startGateway } from '../support/gateway.ts';
import { freePort } from '../support/wait.ts';

it('promise 9: a retry is stored once on two shards, even if a crash of the other server lost its part', async () => {
  const ports = [await freePort(), await freePort()];
  const shard = ports.map((port) => ({ replica: { host: '127.0.0.1', port } }));
  const [near, far] = await Promise.all(
    ports.map(async (port) => {
      const server = await startClickHouse({
        config: { tcp_port: port, remote_servers: { two: { shard } } },
      });
      onTestFinished(server.stop);
      await server.sql('SYSTEM START LISTEN TCP');
      await server.sql(
        'CREATE TABLE events (id UInt32) ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 100',
      );
      return server;
    }),
  );
  await near.sql('CREATE TABLE spread (id UInt32) ENGINE = Distributed(two, default, events, id)');
  const gateway = await startGateway(
    `input Event { id: Int! }
    type Mutation { add(rows: [Event!]!, idempotencyKey: String): Int! @insert(table: "spread") }`,
    { clickhouseUrl: near.url },
  );
  onTestFinished(gateway.close);
  // Odd ids go to the other server, so the one that the gateway talks to drops no duplicate.
  const add = () => post(gateway.url, 'mutation { add(rows: [{ id: 1 }, { id: 3 }], idempotencyKey: "a") }');
  const stored = () => far.sql('SELECT groupArray(id) FROM events');
  expect([await add(), await add(), await stored()]).toEqual([
    { data: { add: 2 } },
    { data: { add: 2 } },
    '[1,3]',
  ]);

  const path = await far.sql("SELECT path FROM system.parts WHERE table = 'events' AND active");
  await far.kill();
  await rm(path, { recursive: true });
  await far.restart();
  await far.sql('SYSTEM START LISTEN TCP');
  expect([await stored(), await add(), await stored()]).toEqual(['[]', { data: { add: 2 } }, '[1,3]']);
});
