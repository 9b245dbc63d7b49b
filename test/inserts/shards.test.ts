import { rm } from 'node:fs/promises';
import { expect, it, onTestFinished } from 'vitest';
import { startShards } from '../deployments/set-ups.ts';
import { post } from '../support/clients.ts';
import { startGateway } from '../support/gateway.ts';

async function start() {
  const [near, far] = await startShards();
  for (const server of [near, far]) {
    onTestFinished(server.stop);
    await server.sql(
      'CREATE TABLE events (id UInt32) ENGINE = MergeTree ORDER BY tuple() SETTINGS non_replicated_deduplication_window = 100',
    );
  }
  await near.sql('CREATE TABLE spread (id UInt32) ENGINE = Distributed(two, default, events, id)');
  const gateway = await startGateway(
    `input Event { id: Int! }
    type Mutation { add(rows: [Event!]!, idempotencyKey: String): Int! @insert(table: "spread") }`,
    { clickhouseUrl: near.url },
  );
  onTestFinished(gateway.close);
  return { far, gateway };
}

it('promise 9: a retry is stored once on two shards, even if a crash of the other server lost its part', async () => {
  const { far, gateway } = await start();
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

it('promise 9: a value that only the other shard would alter is refused, from the moment of its ALTER', async () => {
  const { far, gateway } = await start();
  const add = (id: number) => post(gateway.url, `mutation { add(rows: [{ id: ${id} }]) }`);
  expect(await add(1)).toEqual({ data: { add: 1 } });
  await far.sql('ALTER TABLE events MODIFY COLUMN id UInt8');
  expect((await add(301)).errors[0].extensions.code).toBe('BAD_USER_INPUT');
  expect([await add(3), await far.sql('SELECT id FROM events ORDER BY id')]).toEqual([
    { data: { add: 1 } },
    '1\n3',
  ]);
});
