import * as fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Budget } from '../../src/budget.ts';
import { applyUpdate, GapError } from '../../src/client/index.ts';
import { Instance } from '../../src/live/instance.ts';
import { Subscriber } from '../../src/live/subscriber.ts';
import { readSettings } from '../../src/settings.ts';
import { startClickHouse } from '../support/clickhouse.ts';
import { wsClient } from '../support/clients.ts';
import { startGateway } from '../support/gateway.ts';

test('promise 2: whatever a subscriber received, however slowly, adds up to the true rows in the true order', async () => {
  const key = ['a', 'b'];
  const rows = fc.uniqueArray(
    fc.record({ a: fc.nat(3), b: fc.constantFrom('1', 1, null), value: fc.nat(2) }),
    {
      selector: ({ a, b }) => JSON.stringify([a, b]),
    },
  );
  const step = fc.record({ rows, fails: fc.nat(5).map((n) => n === 0), readers: fc.subarray([0, 1, 2]) });
  const received = { diffs: 0, wholes: 0 };
  const property = fc.property(fc.array(step, { size: 'medium' }), (steps) => {
    const instance = new Instance(
      { unit: { orderMatters: true, key }, budget: new Budget(readSettings({})), baseVersion: 0 },
      {},
      {},
      0,
    );
    Object.assign(instance, { startedTick: 1, expiresAtMs: Number.POSITIVE_INFINITY });
    const readers = [0, 1, 2].map(() => ({
      mailbox: new Subscriber('reader', instance, 'diffs', { changedTick: 0, atMs: 0 }, () => {}).mailbox,
      held: undefined,
    }));
    let truth: unknown;
    for (const { rows, fails, readers: reading } of steps) {
      if (fails) instance.markStale();
      else instance.accept({ value: rows, json: JSON.stringify(rows) }, '');
      if (!fails) truth = rows;
      const diffs = new Set();
      for (const reader of reading.map((position) => readers[position])) {
        const envelope = reader.mailbox.take()?.envelope;
        if (envelope) reader.held = applyUpdate(reader.held, envelope, key);
        if (envelope) received[envelope.baseVersion ? 'diffs' : 'wholes']++;
        if (envelope?.baseVersion) diffs.add(envelope);
        expect(reader.held?.rows).toEqual(truth);
      }
      expect(diffs.size).toBeLessThanOrEqual(1);
    }
  });
  await fc.assert(property, { seed: 5, numRuns: 100 });
  expect(Math.min(received.diffs, received.wholes)).toBeGreaterThan(500);
});

describe('applyUpdate', () => {
  const diff = { version: 5, baseVersion: 4, upserts: [], deletes: [], order: null };

  test('detects a gap', () => {
    expect(() => applyUpdate({ version: 3, rows: [] }, diff, ['id'])).toThrow(GapError);
    expect(() => applyUpdate(undefined, diff, ['id'])).toThrow(GapError);
  });

  test('names a field that was not selected', () => {
    expect(() => applyUpdate({ version: 4, rows: [] }, { ...diff, order: undefined }, ['id'])).toThrow(
      /order/,
    );
    expect(() => applyUpdate({ version: 4, rows: [{ name: 'a' }] }, diff, ['id'])).toThrow(/key field "id"/);
  });
});

test('a keyed view sends what changed, and duplicate keys are an error', async () => {
  const clickhouse = await startClickHouse();
  onTestFinished(clickhouse.stop);
  await clickhouse.sql(
    "CREATE TABLE t ENGINE = Memory AS SELECT * FROM values('id UInt8, score UInt8', (1, 30), (2, 20), (3, 10))",
  );
  const gateway = await startGateway(
    `type Row { id: Int! score: Int! }
    type Subscription {
      top(n: Int! = 3): [Row!]! @live(key: ["id"], sql: "SELECT id, score FROM t ORDER BY score DESC LIMIT {n:UInt8}")
    }`,
    { clickhouseUrl: clickhouse.url },
  );
  const client = wsClient(gateway.url);
  onTestFinished(() => client.close().then(gateway.close));
  const subscribe = (n) =>
    client.subscribe(
      `subscription { u: topUpdates(n: ${n}) { stale baseVersion upserts { id score } deletes { id } order { id } } }`,
    );
  const top = subscribe(3);
  async function after(statement) {
    await clickhouse.sql(statement);
    await gateway.notify('t');
    return (await top.next()).data.u;
  }
  const unchanged = { stale: false, upserts: [], deletes: [], order: null };

  expect((await top.next()).data.u).toMatchObject({
    baseVersion: null,
    upserts: [{ id: 1 }, { id: 2 }, { id: 3 }],
  });
  expect(await after('ALTER TABLE t UPDATE score = 25 WHERE id = 2 SETTINGS mutations_sync = 1')).toEqual({
    ...unchanged,
    baseVersion: 1,
    upserts: [{ id: 2, score: 25 }],
  });
  expect(await after('INSERT INTO t VALUES (4, 27)')).toEqual({
    stale: false,
    baseVersion: 2,
    upserts: [{ id: 4, score: 27 }],
    deletes: [{ id: 3 }],
    order: [{ id: 1 }, { id: 4 }, { id: 2 }],
  });
  expect((await subscribe(3).next()).data.u).toMatchObject({
    baseVersion: null,
    upserts: [{ id: 1 }, { id: 4 }, { id: 2 }],
  });
  expect(await after('INSERT INTO t VALUES (1, 40)')).toEqual({ ...unchanged, stale: true, baseVersion: 3 });
  expect((await subscribe(2).next()).errors[0].message).toBe('Two rows have the same key (id).');
});
