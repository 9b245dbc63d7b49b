import { setTimeout } from 'node:timers/promises';
import * as fc from 'fast-check';
import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { loadCatalog } from '../../src/catalog/load-catalog.ts';
import type { Follower } from '../../src/changes/follower.ts';
import { createFeed } from '../../src/feeds/feed.ts';
import type { FeedUpdate } from '../../src/feeds/feed-update.ts';
import { createGuard } from '../../src/guard/guard.ts';
import type { Mailbox } from '../../src/live/mailbox.ts';
import { createMonitors } from '../../src/live/monitor.ts';
import { planCatalog } from '../../src/plans/plan-catalog.ts';
import { createServices } from '../../src/services.ts';
import { readSettings } from '../../src/settings.ts';
import { schemaFolder } from '../support/gateway.ts';
import { startProxy } from '../support/proxy.ts';
import { range, useClickHouse } from '../support/streams.ts';
import { until } from '../support/wait.ts';

const clickhouse = useClickHouse();

/** A feed without a transport, so that the test decides when each subscriber reads. */
async function openFeed(grace: string) {
  const folder = schemaFolder(`type Subscription {
    events: [Int!]! @feed(cursor: ["ts", "token", "tag"], grace: "${grace}", sql: "SELECT * FROM events") }`);
  const proxy = await startProxy(clickhouse.readonlyUrl);
  const settings = readSettings({ clickhouseUrl: proxy.url });
  const services = createServices(settings, pino({ level: 'silent' }));
  const guard = createGuard(services, { acquire: async () => () => {} });
  const plans = await planCatalog(guard.open({ view: 'check', established: true }), loadCatalog(folder.path));
  const followers = new Set<Follower>();
  const admissions = { ever: 0, standing: 0 };
  const parts = {
    open: guard.open,
    following: {
      follow(follower: Follower) {
        follower.traced(plans.feeds[0].sources);
        followers.add(follower);
        return () => followers.delete(follower);
      },
    },
    borrow: async () => undefined,
    monitor: createMonitors(services, setImmediate, () => new Map()).monitorOf('events'),
    async admit() {
      admissions.ever++;
      admissions.standing++;
      return () => admissions.standing--;
    },
  };
  // Small pages, and readers who are soon too far behind.
  const tight = { ...settings, maxResultRows: 50, maxResultBytes: 250 };
  const feed = createFeed({ ...services, settings: tight }, parts, plans.feeds[0], plans.lookups);
  onTestFinished(async () => {
    feed.close();
    await guard.close();
    await proxy.stop();
    folder.remove();
  });
  const caller = { id: 'test', claims: undefined, expiresAtMs: Number.POSITIVE_INFINITY };
  const subscribe = (start: { after?: string; last?: number }) =>
    feed.subscribe({ params: {}, joins: [], caller, ...start });
  return { feed, subscribe, proxy, followers, admissions };
}

test.each([
  [1, 'DateTime64(6)'],
  [2, 'DateTime'],
])(
  'however its readers stall, resume and meet failures, none misses a row or gets one twice (seed %i, %s)',
  async (seed, time) => {
    await clickhouse.sql(`CREATE OR REPLACE TABLE events (
    ts ${time}, token UUID DEFAULT generateUUIDv4(), tag LowCardinality(String) DEFAULT 'it''s\t\\\\', id UInt32
  ) ENGINE = MergeTree ORDER BY ts`);
    const { feed, subscribe, proxy, followers, admissions } = await openFeed('3s');

    function announce() {
      for (const follower of followers) follower.changed({ heardAtMs: performance.now() });
    }
    type Client = { mailbox: Mailbox; cursor?: string; connections: number[][] };
    const clients: Client[] = [];
    function read(client: Client) {
      const update = client.mailbox.take() as FeedUpdate | undefined;
      client.cursor = update?.envelope?.cursor ?? client.cursor;
      client.connections.at(-1)?.push(...((update?.data ?? []) as number[]));
    }
    for (const last of [0, 0, 0, 0, 9, 9])
      clients.push({ mailbox: await subscribe({ last }), connections: [[]] });
    await until(() => {
      clients.forEach(read);
      return clients.every(({ cursor }) => cursor);
    });

    let rows = 0;
    let failures = 0;
    proxy.beforeResponse(() =>
      failures > 0 && failures-- ? { status: 500, body: 'Code: 241. Out of memory' } : undefined,
    );
    const steps = fc.record({
      count: fc.integer({ min: 1, max: 30 }),
      lateMs: fc.constantFrom(0, 0, 0, 300, 1000, -5000),
      notified: fc.boolean(),
      readers: fc.subarray([1, 2, 3, 4]),
      accident: fc.nat(14),
    });
    for (const { count, lateMs, notified, readers, accident } of await fc.sample(steps, {
      seed,
      numRuns: 70,
    })) {
      await clickhouse.sql(`INSERT INTO events (ts, id)
      SELECT now64(6) - toIntervalMillisecond(${lateMs}), number FROM numbers(${rows}, ${count})`);
      rows += count;
      if (notified) announce();
      // The first keeps up, and the last reads nothing until the end.
      for (const index of [0, 0, 0, ...readers]) read(clients[index]);
      if (accident === 0) failures = 1;
      if (accident === 1 || accident === 2) {
        const client = clients[accident];
        client.mailbox.close();
        client.mailbox = await subscribe({ after: client.cursor });
        client.connections.push([]);
      }
      // Not a wait for anything: it spreads the rows over more than one grace period.
      await setTimeout(50);
    }

    announce();
    await until(() => {
      for (const client of [...clients, ...clients, ...clients]) read(client);
      return (
        admissions.standing === 1 &&
        clients.every(({ connections }) => new Set(connections.flat()).size === rows)
      );
    });
    for (const { connections } of clients) {
      expect([...new Set(connections.flat())].sort((a, b) => a - b)).toEqual(range(rows));
      for (const ids of connections) expect(new Set(ids).size).toBe(ids.length);
    }
    expect(admissions.ever).toBeGreaterThan(5);
    feed.close();
    expect([followers.size, admissions.standing]).toEqual([0, 0]);
  },
);
