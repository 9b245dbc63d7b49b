import * as fc from 'fast-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { applyUpdate } from '../../src/client/index.ts';
import { startClickHouse } from '../support/clickhouse.ts';
import { TRANSPORTS } from '../support/clients.ts';
import { startGateway } from '../support/gateway.ts';
import { startRedis } from '../support/redis.ts';
import { until } from '../support/wait.ts';

const SQL = 'SELECT k, count() AS rows FROM t WHERE k >= {from:UInt8} GROUP BY k ORDER BY rows DESC, k';
const SCHEMA = `
  type Count { k: Int! rows: Int! }
  type Subscription { counts(from: Int!): [Count!]! @live(key: ["k"], throttle: "10ms", sql: "${SQL}") }`;
const WHOLE = 'subscription ($from: Int!) { counts(from: $from) { k rows } }';
const DIFFS = `subscription ($from: Int!) {
  countsUpdates(from: $from) { version baseVersion upserts { k rows } deletes { k } order { k } } }`;
const ROWS_PER_INSERT = 3;

let clickhouse: Awaited<ReturnType<typeof startClickHouse>>;
let redis: Awaited<ReturnType<typeof startRedis>>;

beforeAll(async () => {
  [clickhouse, redis] = await Promise.all([startClickHouse(), startRedis()]);
  await clickhouse.sql('CREATE TABLE t (k UInt8) ENGINE = MergeTree ORDER BY k');
});
afterAll(() => Promise.all([clickhouse.stop(), redis.stop()]));

const action = fc.oneof(
  fc.record({ type: fc.constant('insert'), k: fc.nat(7), announced: fc.boolean(), awaited: fc.boolean() }),
  fc.record({
    type: fc.constant('subscribe'),
    transport: fc.constantFrom(...Object.keys(TRANSPORTS)),
    query: fc.constantFrom(WHOLE, DIFFS),
    from: fc.nat(2),
  }),
  fc.record({ type: fc.constantFrom('unsubscribe', 'disconnect'), who: fc.nat(100) }),
  fc.record({ type: fc.constant('listen'), who: fc.nat(100) }),
);

/** Each result that a subscriber has held, in turn. */
function historyOf({ results }) {
  let held: Parameters<typeof applyUpdate>[0];
  return results.map(({ data, extensions: { live } }) => {
    held = data.counts
      ? { version: live.version, rows: data.counts }
      : applyUpdate(held, data.countsUpdates, ['k']);
    return { ...held, stale: live.stale };
  });
}

test.each([1, 2, 3])(
  'promises 1 to 3 hold through random inserts, lost notifications and comings and goings (seed %i)',
  async (seed) => {
    await clickhouse.sql('TRUNCATE TABLE t');
    const gateway = await startGateway(SCHEMA, {
      clickhouseUrl: clickhouse.url,
      redisUrl: redis.url,
      watchInterval: '200ms',
    });
    const everyone = [];
    const present = [];
    const inserts = [];

    for (const step of await fc.sample(action, { seed, numRuns: 200, unbiased: true })) {
      if (step.type === 'insert') {
        const insert = clickhouse
          .sql(`INSERT INTO t SELECT ${step.k} FROM numbers(${ROWS_PER_INSERT})`)
          .then(() => step.announced && redis.client.publish('livehouse:insert', 't'));
        inserts.push(insert);
        if (step.awaited) await insert;
      } else if (step.type === 'subscribe') {
        for (let copies = 0; copies < 2; copies++) {
          const client = TRANSPORTS[step.transport](gateway.url);
          everyone.push({
            client,
            from: step.from,
            operation: client.subscribe(step.query, { from: step.from }),
          });
          present.push(everyone.at(-1));
        }
      } else if (present.length > 0) {
        const position = step.who % present.length;
        const { client, operation } = present[position];
        if (step.type === 'listen') await until(() => operation.last);
        else present.splice(position, 1);
        if (step.type === 'unsubscribe') operation.stop();
        if (step.type === 'disconnect') await client.close();
      }
    }
    await Promise.all(inserts);

    expect(present.length).toBeGreaterThan(10);
    for (const { from, operation } of present) {
      const truth = (await clickhouse.rows(SQL, { from })).map(({ k, rows }) => ({ k, rows: Number(rows) }));
      await expect.poll(() => historyOf(operation).at(-1)).toMatchObject({ rows: truth, stale: false });
    }
    for (const { operation } of everyone) {
      const history = historyOf(operation).map(({ version, stale, rows }) => ({
        version,
        stale,
        total: rows.reduce((sum, row) => sum + row.rows, 0),
      }));
      history.forEach(({ version, stale, total }, position) => {
        const before = history[position - 1] ?? { version: 0, total: -1, stale };
        expect(total % ROWS_PER_INSERT).toBe(0);
        expect(version).toBeGreaterThan(before.version);
        expect(total).toBeGreaterThanOrEqual(stale === before.stale ? before.total + 1 : before.total);
      });
    }

    await Promise.all(everyone.map(({ client }) => client.close()));
    await expect.poll(gateway.status).toMatchObject({
      connections: 0,
      views: [{ instances: 0, subscribers: 0 }],
      guard: { servers: [{ running: 0, queued: 0 }] },
    });
    await gateway.close();
  },
);
