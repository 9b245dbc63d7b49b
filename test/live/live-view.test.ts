import {
  afterAll,
  afterEach,
  beforeAll,
  beforeEach,
  describe,
  expect,
  onTestFinished,
  test,
  vi,
} from 'vitest';
import { startClickHouse } from '../support/clickhouse.ts';
import { post, sseClient, wsClient } from '../support/clients.ts';
import { startGateway } from '../support/gateway.ts';
import { startProxy } from '../support/proxy.ts';
import { until } from '../support/wait.ts';

const SCHEMA = `
  type Row { n: Int! }
  type Subscription {
    total(over: Int! = 0): Int! @live(throttle: "0ms", sql: "SELECT count() FROM t WHERE n > {over:UInt32}")
    sum: Int! @live(throttle: "0ms", sql: "SELECT sum(n) FROM t")
    paced: Int! @live(throttle: "1h", sql: "SELECT count() FROM t")
    shuffled: [Row!]! @live(throttle: "0ms", sql: "SELECT arrayJoin(arrayShuffle(groupArray(n))) AS n FROM t")
    ranked: [Row!]! @live(throttle: "0ms", sql: "SELECT n FROM t ORDER BY score DESC")
    clock: DateTime! @live(sql: "SELECT now()")
    endless: Int! @live(sql: "SELECT count() FROM system.numbers WHERE NOT sleepEachRow(0.05) SETTINGS max_block_size = 1")
    padded(size: Int!): String! @live(sql: "SELECT repeat('x', {size:UInt32})")
  }`;

let clickhouse: Awaited<ReturnType<typeof startClickHouse>>;
let proxy: Awaited<ReturnType<typeof startProxy>>;
let gateway: Awaited<ReturnType<typeof startGateway>>;
let client: ReturnType<typeof wsClient>;

async function start(options = {}) {
  await client?.close();
  await gateway?.close();
  gateway = await startGateway(SCHEMA, { clickhouseUrl: proxy.url, maxOperations: 2000, ...options });
  client = wsClient(gateway.url);
}
const queries = (view: string) => proxy.seen(`livehouse: ${view} `).length;
const refreshes = (view: string) => gateway.metric(`livehouse_refreshes_total{view="${view}"`);
const values = ({ results }) => results.map(({ data }) => Object.values(data)[0]);

async function add(...numbers: number[]) {
  await clickhouse.sql(`INSERT INTO t VALUES ${numbers.map((n) => `(${n}, ${n})`)}`);
  await gateway.notify('t');
}

/** Keeps ClickHouse's answers to one view back until the function that it gives is called. */
function holdAnswers(view: string) {
  let open = () => {};
  const gate = new Promise<void>((resolve) => {
    open = resolve;
  });
  const held: unknown[] = [];
  proxy.beforeResponse((request) => {
    if (!request.sql.includes(`livehouse: ${view} `)) return;
    held.push(request);
    return gate;
  });
  return { open, reached: () => until(() => held.length > 0) };
}

beforeAll(async () => {
  clickhouse = await startClickHouse();
  await clickhouse.sql('CREATE TABLE t (n UInt32, score UInt32) ENGINE = Memory');
});
beforeEach(async () => {
  await clickhouse.sql('TRUNCATE TABLE t');
  proxy = await startProxy(clickhouse.url);
  await start();
});
afterEach(async () => {
  await client.close();
  await gateway.close();
  await proxy.stop();
});
afterAll(() => clickhouse.stop());

describe('promise 1: converges', () => {
  test('on an insert that lands while the first query runs', async () => {
    await start({ onlyAnnounced: true });
    const answers = holdAnswers('total');
    const total = client.subscribe('subscription { total }');
    await answers.reached();
    await add(1);
    answers.open();
    await total.until(({ data }) => data.total === 1);
    expect(values(total)).toEqual([0, 1]);
  });

  test('on a burst during a refresh, with one more query and never two at once', async () => {
    await start({ onlyAnnounced: true });
    const total = client.subscribe('subscription { total }');
    await total.next();
    const answers = holdAnswers('total');
    await add(1);
    await answers.reached();
    for (let n = 2; n <= 20; n++) await add(n);
    expect(queries('total')).toBe(2);
    answers.open();
    await total.until(({ data }) => data.total === 20);
    expect([values(total), queries('total')]).toEqual([[0, 1, 20], 3]);
  });

  test('on a lost notification', async () => {
    const total = client.subscribe('subscription { total }');
    await total.next();
    await clickhouse.sql('INSERT INTO t VALUES (1, 1)');
    expect((await total.next()).data).toEqual({ total: 1 });
  });

  test('on an insert after the clock was set back', async () => {
    await start({ onlyAnnounced: true });
    const total = client.subscribe('subscription { total }');
    await total.next();
    vi.useFakeTimers({ toFake: ['Date'], now: Date.now() - 3_600_000 });
    onTestFinished(() => void vi.useRealTimers());
    await add(1);
    expect((await total.next()).data).toEqual({ total: 1 });
  });

  test('on the passing of time, where the SQL reads the clock', async () => {
    const clock = client.subscribe('subscription { clock }');
    const [first, second] = [await clock.next(), await clock.next()];
    expect(second.data.clock > first.data.clock).toBe(true);
  });

  test('on a new order of the same rows, where the SQL sorts by something that they do not show', async () => {
    await add(1, 2);
    const ranked = client.subscribe('subscription { ranked { n } }');
    expect((await ranked.next()).data.ranked).toEqual([{ n: 2 }, { n: 1 }]);
    await clickhouse.sql('ALTER TABLE t UPDATE score = 9 WHERE n = 1 SETTINGS mutations_sync = 1');
    await gateway.notify('t');
    expect((await ranked.next()).data.ranked).toEqual([{ n: 1 }, { n: 2 }]);
  });
});

test('one row never stops a view: it is left out with an error, until it is mended', async () => {
  await add(1, 4_000_000_000);
  const ranked = client.subscribe('subscription { ranked { n } }');
  const error = {
    message: expect.stringMatching(/^A row was left out: Row.n/),
    extensions: { code: 'QUERY_FAILED' },
  };
  expect(await ranked.next()).toMatchObject({ data: { ranked: [{ n: 1 }] }, errors: [error] });
  await add(2);
  expect(await ranked.next()).toMatchObject({ data: { ranked: [{ n: 2 }, { n: 1 }] }, errors: [error] });
  await clickhouse.sql('ALTER TABLE t DELETE WHERE n > 2 SETTINGS mutations_sync = 1');
  await gateway.notify('t');
  expect(await ranked.next()).not.toHaveProperty('errors');
});

describe('promise 3: is quiet', () => {
  test('an unchanged result sends nothing, in whatever order its rows come', async () => {
    await start({ onlyAnnounced: true });
    await add(1, 2, 3, 4, 5, 6, 7, 8);
    const shuffled = client.subscribe('subscription { shuffled { n } }');
    await shuffled.next();
    for (let done = 2; done < 6; done++) {
      await gateway.notify('t');
      await expect.poll(() => refreshes('shuffled')).toBe(done);
    }
    await add(9);
    const { data, extensions } = await shuffled.next();
    expect([data.shuffled.length, extensions.live.version]).toEqual([9, 2]);
  });

  test('an unwatched view lingers for a reconnect, and then costs nothing', async () => {
    await start({ watchInterval: '50ms' });
    const first = client.subscribe('subscription { total }');
    await first.next();
    await add(1);
    await first.next();
    first.stop();
    await expect.poll(() => gateway.metric('livehouse_subscribers')).toBe(0);
    const again = client.subscribe('subscription { total }');
    expect((await again.next()).extensions.live.version).toBe(2);
    again.stop();

    await expect.poll(() => gateway.metric('livehouse_instances')).toBe(0);
    await until(() => proxy.requests.every(({ ended }) => ended));
    const before = proxy.requests.length;
    const quietUntilMs = Date.now() + 500;
    while (Date.now() < quietUntilMs) await add(2);
    expect(proxy.requests.length).toBe(before);
    expect((await client.subscribe('subscription { total }').next()).extensions.live.version).toBe(1);
  });

  test.each(['subscription', 'query', 'HTTP'])(
    'the query of a %s is cancelled when no one wants it',
    async (kind) => {
      await start({ queryTimeout: '10m' });
      const running = async () =>
        Number(
          await clickhouse.sql(
            "SELECT count() FROM system.processes WHERE query LIKE '%livehouse: end' || 'less%'",
          ),
        );
      const abort = new AbortController();
      if (kind === 'HTTP') fetch(`${gateway.url}?query={endless}`, { signal: abort.signal }).catch(() => {});
      else abort.signal.onabort = client.subscribe(`${kind} { endless }`).stop;
      // Another operation keeps the socket open.
      client.subscribe('subscription { total }');
      await expect.poll(running).toBe(1);
      abort.abort();
      await expect.poll(running).toBe(0);
    },
  );

  test('the throttle holds a change back, but does not leave a reloaded page empty', async () => {
    await start({ onlyAnnounced: true });
    const paced = client.subscribe('subscription { paced }');
    const total = client.subscribe('subscription { total }');
    await paced.next();
    await add(1);
    await paced.until(({ data }) => data.paced === 1);
    for (const n of [2, 3]) {
      await add(n);
      await total.until(({ data }) => data.total === n);
    }
    expect([values(paced), queries('paced')]).toEqual([[0, 1], 2]);

    paced.stop();
    await expect.poll(() => gateway.metric('livehouse_subscribers{view="paced"}')).toBe(0);
    expect((await client.subscribe('subscription { paced }').next()).data).toEqual({ paced: 1 });
  });
});

describe('promise 4: shares', () => {
  test('subscribers on any transport, with any selection, cost one query per change', async () => {
    await start({ onlyAnnounced: true });
    const sse = sseClient(gateway.url);
    const all = [
      ...Array.from({ length: 500 }, () => client.subscribe('subscription { n: total }')),
      ...Array.from({ length: 10 }, () =>
        sse.subscribe('subscription ($o: Int!) { n: total(over: $o) }', { o: 0 }),
      ),
    ];
    const events = client.subscribe('subscription { totalUpdates { version } }');
    await until(() => events.last && all.every(({ last }) => last?.data.n === 0));
    await add(1);
    await until(() => all.every(({ last }) => last.data.n === 1));
    expect((await post(gateway.url, '{ total }')).data).toEqual({ total: 1 });
    await events.until(({ data }) => data.totalUpdates.version === 2);
    expect(queries('total')).toBe(2);
    expect(await gateway.metric('livehouse_queries_saved_total')).toBe(2 * 511 + 1 - 2);
    expect(await gateway.metric('livehouse_change_to_push_seconds_count')).toBe(1);
    await sse.close();
  });

  test('an announced insert is refreshed again when the watcher sees it, but sent once', async () => {
    await start({ onlyAnnounced: true, watchInterval: '50ms' });
    const total = client.subscribe('subscription { total }');
    await total.next();
    await add(1);
    const polls = () => proxy.seen(' AS definition').length;
    const enough = polls() + 5;
    await until(() => polls() >= enough);
    expect(values(total)).toEqual([0, 1]);
    // A poll between the insert and its announcement adds another.
    expect([2, 3]).toContain(queries('total') - 1);
  });

  test('a thousand identical cold requests make one query', async () => {
    await start({ onlyAnnounced: true });
    const all = Array.from({ length: 1000 }, () => client.subscribe('{ total }'));
    await until(() => all.every(({ ended }) => ended));
    expect(all.flatMap(values)).toEqual(Array(1000).fill(0));
    expect(queries('total')).toBe(1);
  });
});

describe('the cache', () => {
  test('a query sent after a notification sees that insert, even while an older refresh runs', async () => {
    await start({ onlyAnnounced: true });
    await client.subscribe('subscription { total }').next();
    const answers = holdAnswers('total');
    await add(1);
    await answers.reached();
    await add(2);
    const asked = post(gateway.url, '{ total }');
    await expect.poll(() => gateway.metric('livehouse_subscribers')).toBe(2);
    answers.open();
    expect(await asked).toMatchObject({ data: { total: 2 }, extensions: { live: { stale: false } } });
  });

  test('a query does not wait out a long throttle, and is told that its result is stale', async () => {
    const paced = client.subscribe('subscription { paced }');
    await paced.next();
    await add(1);
    await paced.next();
    await add(2);
    expect(await post(gateway.url, '{ paced }')).toMatchObject({
      data: { paced: 1 },
      extensions: { live: { stale: true } },
    });
    expect(paced.results.map(({ extensions }) => extensions.live.stale)).toEqual([false, false]);
  });

  test('several views in one query each read it', async () => {
    await start({ onlyAnnounced: true });
    for (const n of [1, 2]) {
      await add(n);
      const { data, extensions } = await post(gateway.url, '{ total sum again: total }');
      expect(data).toEqual({ total: n, sum: n * 2 - 1, again: n });
      expect(extensions.live.stale).toBe(false);
    }
    expect(queries('total')).toBe(2);
  });

  test('promise 7: it is bounded in bytes', async () => {
    await start({ cacheBytes: '1mb', onlyAnnounced: true });
    const ask = (size) => post(gateway.url, `{ padded(size: ${size}) }`);
    for (const size of [100_000, 100_001, 100_002, 100_003, 100_004, 900_000]) {
      expect((await ask(size)).data.padded).toHaveLength(size);
    }
    expect(await gateway.metric('livehouse_instances')).toBe(3);
    await ask(100_004);
    expect(queries('padded')).toBe(6);
  });
});

describe('promise 5: is never silently stale', () => {
  test('a refresh that is long overdue marks the result, and its answer clears the mark', async () => {
    await start({ queryTimeout: '2s' });
    const total = client.subscribe('subscription { total }');
    await total.next();
    const answers = holdAnswers('total');
    await gateway.notify('t');
    expect(await total.next()).toMatchObject({
      data: { total: 0 },
      extensions: { live: { version: 2, stale: true } },
    });
    answers.open();
    expect(await total.next()).toMatchObject({
      data: { total: 0 },
      extensions: { live: { version: 3, stale: false } },
    });
  });

  test('a hold hides the dip of a backfill', async () => {
    await add(1, 2, 3);
    const total = client.subscribe('subscription { total }');
    await total.next();
    expect(await (await gateway.admin('hold', { table: 't', for: '1m' })).json()).toEqual({
      table: 't',
      isRead: true,
    });
    await clickhouse.sql('TRUNCATE TABLE t');
    await add(1);
    expect(await post(gateway.url, '{ total }')).toMatchObject({
      data: { total: 3 },
      extensions: { live: { stale: true } },
    });
    const sum = client.subscribe('subscription { sum }');
    expect((await sum.next()).errors[0].extensions).toEqual({
      code: 'UNAVAILABLE',
      retryAfterMs: expect.any(Number),
    });
    expect((await gateway.status()).views[0]).toMatchObject({
      name: 'total',
      held: true,
      instances: 1,
      subscribers: 1,
      staleInstances: 1,
      staleReasons: { held: 1 },
    });

    await add(2, 3, 4);
    await gateway.admin('release', { table: 't' });
    expect((await sum.next()).data).toEqual({ sum: 10 });
    await total.until(({ data }) => data.total === 4);
    expect(total.results.map(({ data, extensions }) => [data.total, extensions.live.stale])).toEqual([
      [3, false],
      [3, true],
      [4, false],
    ]);
  });

  test('a refresh that was running when the hold began is dropped', async () => {
    await add(1);
    const total = client.subscribe('subscription { total }');
    await total.next();
    const answers = holdAnswers('total');
    await clickhouse.sql('TRUNCATE TABLE t');
    await gateway.notify('t');
    await answers.reached();
    await gateway.admin('hold', { table: 't' });
    await add(1, 2);
    answers.open();
    await gateway.admin('release', { table: 't' });
    await total.until(({ data }) => data.total === 2);
    expect(values(total)).toEqual([1, 1, 2]);
  });
});
