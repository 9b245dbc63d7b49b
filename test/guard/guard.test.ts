import { pino } from 'pino';
import { Registry } from 'prom-client';
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { createGuard } from '../../src/guard/guard.ts';
import { readSettings, type SettingsInput } from '../../src/settings.ts';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { startProxy } from '../support/proxy.ts';
import { until } from '../support/wait.ts';

const QUICK = { sql: 'SELECT 1' };
/** A block is one row for these users, so this runs for ever, uses no CPU, and can be stopped. */
const ENDLESS = { sql: 'SELECT sum(sleepEachRow(0.05)) FROM numbers(1000000)' };
const OUT_OF_MEMORY = {
  sql: 'SELECT range(number + 9000000) FROM numbers(1) SETTINGS max_memory_usage = 1000',
};
const NO_GRANTS = { query: 'GRANT SELECT ON default.*' };

let clickhouse: TestClickHouse;
beforeAll(async () => {
  const settings = { max_block_size: 1 };
  clickhouse = await startClickHouse({
    users: {
      full: { settings },
      readonly: { settings: { ...settings, readonly: 1 } },
      ungranted: { settings, grants: NO_GRANTS },
      powerless: { settings: { ...settings, readonly: 1 }, grants: NO_GRANTS },
    },
  });
});
afterAll(() => clickhouse.stop());

function start(input: SettingsInput = {}) {
  const registry = new Registry();
  const settings = readSettings({ clickhouseUrl: clickhouse.urlFor('full'), queryTimeout: '50s', ...input });
  const shared = { held: 0 };
  const guard = createGuard(
    { settings, registry, log: pino({ level: 'silent' }) },
    {
      async acquire() {
        shared.held++;
        return () => void shared.held--;
      },
    },
  );
  onTestFinished(() => guard.close());
  const open = (view = 'sales', established = false, signal?: AbortSignal) =>
    guard.open({ view, established, signal });
  return { guard, open, registry, shared, primary: () => guard.status().servers[0] };
}

async function behindProxy(input: SettingsInput = {}) {
  const proxy = await startProxy(clickhouse.urlFor('full'));
  const started = start({ clickhouseUrl: proxy.url, ...input });
  onTestFinished(() => proxy.stop());
  return { proxy, ...started };
}

const running = () =>
  clickhouse.rows("SELECT query, query_id FROM system.processes WHERE startsWith(query, '/* livehouse')");

describe('promise 6: the cap', () => {
  it('gives each query an id and the name of its view, and ends it on close', async () => {
    const { guard, open } = start({ clickhouseUrl: clickhouse.readonlyUrl });
    const failed = expect(open().rows(ENDLESS)).rejects.toThrow();
    await expect.poll(running).toEqual([
      {
        query: `/* livehouse: sales */ ${ENDLESS.sql}`,
        query_id: expect.stringMatching(/^livehouse-sales-/),
      },
    ]);
    await guard.close();
    await failed;
    await expect.poll(running).toEqual([]);
  });

  it.each(['full', 'readonly', 'ungranted'])(
    'hands on the slot of a cancelled query only once it has ended (%s user)',
    async (user) => {
      const { open } = start({ clickhouseUrl: clickhouse.urlFor(user), maxQueries: 1 });
      const leaving = new AbortController();
      const endless = open('sales', false, leaving.signal).rows(ENDLESS);
      await expect.poll(running).toHaveLength(1);
      const next = open('other').rows({ sql: "SELECT 'next'" });
      leaving.abort();
      await expect(endless).rejects.toMatchObject({ fault: 'cancelled' });
      expect(await next).toEqual([['next']]);
      expect(await running()).toEqual([]);
    },
  );

  it('holds the slot of a query that its user has no way to stop', async () => {
    const { open, primary } = start({ clickhouseUrl: clickhouse.urlFor('powerless'), queryTimeout: '200ms' });
    await expect(open().rows(ENDLESS)).rejects.toMatchObject({ fault: 'view' });
    expect(await running()).toHaveLength(1);
    expect(primary()?.running).toBe(1);
    await clickhouse.sql("KILL QUERY WHERE user = 'powerless'");
    await until(() => primary()?.running === 0);
  });

  it('kills a query that its KILL overtook', async () => {
    const { proxy, open, primary } = await behindProxy();
    const leaving = new AbortController();
    proxy.beforeRequest(async ({ sql }) => {
      if (!sql.includes('sleepEachRow')) return;
      leaving.abort();
      await until(() => proxy.seen('KILL')[0]?.ended);
    });
    await expect(open('sales', false, leaving.signal).rows(ENDLESS)).rejects.toMatchObject({
      fault: 'cancelled',
    });
    await until(() => primary()?.running === 0);
    expect(proxy.seen('KILL').length).toBeGreaterThan(1);
    expect(await running()).toEqual([]);
  });

  it('gets back a slot whose connection died in silence', async () => {
    const { proxy, open, primary } = await behindProxy({ queryTimeout: '300ms' });
    proxy.beforeResponse(({ sql }) => (sql.includes(QUICK.sql) ? new Promise(() => {}) : undefined));
    await expect(open().rows(QUICK)).rejects.toMatchObject({ fault: 'view' });
    await until(() => primary()?.running === 0);
  });
});

describe('promise 7: the queue', () => {
  it('refuses new work beyond its length, but not the refreshes of running instances', async () => {
    const { open, primary } = start({ maxQueries: 1, maxQueuedQueries: 3 });
    const leaving = new AbortController();
    const blocker = open('other', false, leaving.signal).rows(ENDLESS);
    const newcomers = Array.from({ length: 3 }, () => open().rows(QUICK));
    const refreshes = Array.from({ length: 20 }, () => open('sales', true).rows(QUICK));
    await expect(open().rows(QUICK)).rejects.toMatchObject({ code: 'UNAVAILABLE', retryAfterMs: 1000 });
    expect(primary()?.queued).toBe(23);
    leaving.abort();
    await expect(blocker).rejects.toThrow();
    expect(await Promise.all([...newcomers, ...refreshes])).toEqual(Array(23).fill([[1]]));
  });

  it('lets no one wait for ever, and never sends what was cancelled while waiting', async () => {
    const { open, registry } = start({
      clickhouseUrl: clickhouse.urlFor('powerless'),
      maxQueries: 1,
      queryTimeout: '200ms',
    });
    onTestFinished(async () => void (await clickhouse.sql("KILL QUERY WHERE user = 'powerless' SYNC")));
    await expect(open('other').rows(ENDLESS)).rejects.toThrow();
    await expect(open('sales', false, AbortSignal.timeout(1)).rows(QUICK)).rejects.toMatchObject({
      fault: 'cancelled',
    });
    await expect(open().rows(QUICK)).rejects.toMatchObject({ code: 'UNAVAILABLE' });
    expect(await registry.metrics()).not.toContain('livehouse_queries_total{view="sales"}');
  });
});

describe("promise 6: a view's breaker", () => {
  it('pauses only newcomers to that view, then lets one query try', async () => {
    const { open, registry } = start();
    for (let n = 0; n < 5; n++)
      await expect(open().rows(OUT_OF_MEMORY)).rejects.toMatchObject({ errorNumber: 241 });
    await expect(open().rows(QUICK)).rejects.toMatchObject({ code: 'UNAVAILABLE', retryAfterMs: 5000 });
    expect(await registry.metrics()).toContain('livehouse_view_breaker_open{view="sales"} 1');
    expect(await open('sales', true).rows(QUICK)).toEqual([[1]]);
    expect(await open('other').rows(QUICK)).toEqual([[1]]);

    vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 5001 });
    onTestFinished(() => void vi.useRealTimers());
    const trials = await Promise.allSettled([open().rows(QUICK), open().rows(QUICK)]);
    expect(trials.map(({ status }) => status)).toEqual(['fulfilled', 'rejected']);
    expect(await open().rows(QUICK)).toEqual([[1]]);
  });

  it('is not tripped by bad input, large results or cancellation', async () => {
    const { guard, open } = start();
    for (let n = 0; n < 6; n++) {
      await expect(open().rows({ sql: 'SELECT throwIf(1)' })).rejects.toMatchObject({ fault: 'statement' });
      await expect(open().rows({ ...QUICK, maxBytes: 1 })).rejects.toMatchObject({
        code: 'RESULT_TOO_LARGE',
      });
      await expect(open('sales', false, AbortSignal.timeout(20)).rows(ENDLESS)).rejects.toMatchObject({
        fault: 'cancelled',
      });
    }
    expect(guard.status()).toMatchObject({
      servers: [{ breaker: 'closed' }],
      views: [{ breaker: 'closed' }],
    });
  });
});

describe("a server's breaker", () => {
  it("promise 6: stays closed when only one view meets a server's trouble", async () => {
    const { proxy, open, primary } = await behindProxy({ clickhouseBackupUrl: clickhouse.readonlyUrl });
    const deadShard = { status: 500, body: 'Code: 279. DB::NetException: All connection tries failed.' };
    proxy.beforeRequest(({ sql }) => (sql.includes('sharded') ? deadShard : undefined));
    for (let n = 0; n < 10; n++)
      await expect(open('sharded').rows(QUICK)).rejects.toMatchObject({ fault: 'server' });
    expect(primary()?.breaker).toBe('closed');
  });

  it('sends only probes while it is open, one at a time', async () => {
    const { proxy, open, primary } = await behindProxy();
    await open().rows(QUICK);
    proxy.beforeRequest(() => ({
      status: 500,
      body: 'Code: 202. DB::Exception: Too many simultaneous queries.',
    }));
    await expect(open().rows(QUICK)).rejects.toMatchObject({ errorNumber: 202 });
    await until(() => primary()?.breaker === 'open');

    proxy.requests.length = 0;
    const outcomes = await Promise.allSettled(Array.from({ length: 100 }, () => open().rows(QUICK)));
    expect(outcomes.filter(({ status }) => status === 'fulfilled')).toEqual([]);
    proxy.requests.length = 0;
    proxy.beforeRequest();
    await until(() => primary()?.breaker === 'closed');
    expect(proxy.requests).toHaveLength(1);
    expect(await open().rows(QUICK)).toEqual([[1]]);
  });

  it('fails reads over from a silent server, whose stuck queries keep only its own slots', async () => {
    const { proxy, open, primary, shared } = await behindProxy({
      clickhouseBackupUrl: clickhouse.readonlyUrl,
      maxQueries: 1,
      queryTimeout: '3s',
    });
    const whoAnswers = async () => {
      const session = open();
      return [String(await session.rows({ sql: 'SELECT currentUser()' })), session.mayLag];
    };
    expect(await whoAnswers()).toEqual(['full', false]);

    proxy.blackhole();
    expect(await whoAnswers()).toEqual(['readonly', true]);
    expect(await open().canSet()).toBe(false);
    expect(primary()).toMatchObject({ breaker: 'open', running: 1 });
    await until(() => shared.held === 0);
    await expect(open().write({ sql: 'INSERT INTO t VALUES' }, '(1)')).rejects.toMatchObject({
      fault: 'server',
    });

    proxy.restore();
    await expect.poll(whoAnswers).toEqual(['full', false]);
  });
});

it('times a session by its work, without its wait in the queue', async () => {
  const { open } = start({ maxQueries: 1 });
  const openedAtMs = Date.now();
  const session = open();
  await Promise.all([
    open('other').rows({ sql: 'SELECT sleep(0.3)' }),
    session.rows({ sql: 'SELECT sleep(0.1)' }),
  ]);
  expect(session.startedAtMs - openedAtMs).toBeGreaterThanOrEqual(300);
  expect(session.busyMs).toBeGreaterThanOrEqual(100);
  expect(session.busyMs).toBeLessThanOrEqual(Date.now() - session.startedAtMs + 2);
});
