import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { range } from '../support/streams.ts';
import { freePort } from '../support/wait.ts';
import { cook } from './cook.ts';

const iso = (atMs: number) => new Date(atMs).toISOString();
const sample = <T>(arbitrary: fc.Arbitrary<T>, numRuns: number) =>
  fc.sample(fc.noBias(arbitrary), { seed: 5, numRuns });

test('word count leaves out "the", and sends only the counts that changed', async () => {
  const recipe = await cook('word-count');
  const words = await recipe.watch('words { word count }');
  const changes = await recipe.watch('wordsUpdates { upserts { word count } }');
  const counts = (byWord: object) => Object.entries(byWord).map(([word, count]) => ({ word, count }));
  await recipe.add('lines', [{ text: 'The thin cat, THE café.' }, { text: 'the Cat sat' }]);
  await words.shows(counts({ cat: 2, café: 1, sat: 1, thin: 1 }));
  await changes.shows({ upserts: words.operation.last.data.value });
  await recipe.add('lines', [{ text: 'the CAFÉ' }]);
  await changes.shows({ upserts: counts({ café: 2 }) });
});

describe('stock statistics', () => {
  const FIELDS = '{ start lowestAsk trades averageAsk final }';

  test('tumbling, hopping and processing-time windows hold the trades that belong in them', async () => {
    const recipe = await cook('stock-windows');
    const [tumbling, hopping, byArrival] = await Promise.all(
      ['tumbling', 'hopping', 'byArrival'].map((view) => recipe.watch(`${view}(symbol: "A") ${FIELDS}`)),
    );
    const trade = fc.record({
      symbol: fc.constantFrom('A', 'B'),
      ask: fc.integer({ min: 10, max: 99 }),
      offsetMs: fc.nat(20_000),
      delayMs: fc.nat(20_000),
    });
    const fromMs = Date.now() - 120_000;
    const trades = (await sample(trade, 200)).map(({ symbol, ask, offsetMs, delayMs }) => {
      return { symbol, ask, tradedMs: fromMs + offsetMs, receivedMs: fromMs + offsetMs + delayMs };
    });
    await recipe.add(
      'trades',
      trades.map(({ symbol, ask, tradedMs, receivedMs }) => ({
        symbol,
        ask,
        traded_at: iso(tradedMs),
        received_at: iso(receivedMs),
      })),
    );

    const windows = (stepMs: number, time: 'tradedMs' | 'receivedMs') =>
      range(60, Math.floor(fromMs / stepMs) - 5).flatMap((step) => {
        const [startMs, endMs] = [step * stepMs, step * stepMs + 5000];
        const asks = trades
          .filter((one) => one.symbol === 'A' && one[time] >= startMs && one[time] < endMs)
          .filter(({ receivedMs }) => receivedMs < endMs + 10_000)
          .map(({ ask }) => ask);
        if (asks.length === 0) return [];
        return {
          start: iso(startMs).replace('.000', ''),
          lowestAsk: String(Math.min(...asks)),
          trades: asks.length,
          averageAsk: expect.closeTo(asks.reduce((sum, ask) => sum + ask) / asks.length, 6),
          final: true,
        };
      });
    await tumbling.shows(windows(5000, 'tradedMs'));
    await hopping.shows(windows(1000, 'tradedMs'));
    await byArrival.shows(windows(5000, 'receivedMs'));
  });

  test('a late trade corrects its window within the grace period; then the window is final, and stays as it is', async () => {
    const recipe = await cook('stock-windows');
    const endMs = Math.floor(Date.now() / 5000) * 5000;
    const graceSeconds = Math.ceil((Date.now() - endMs) / 1000) + 4;
    const windows = await recipe.watch(
      `tumbling(symbol: "A", graceSeconds: ${graceSeconds}) { lowestAsk trades final }`,
    );
    const add = (ask: number) => recipe.add('trades', [{ symbol: 'A', ask, traded_at: iso(endMs - 1) }]);
    await add(20);
    await windows.shows([{ lowestAsk: '20', trades: 1, final: false }]);
    await add(15);
    await windows.shows([{ lowestAsk: '15', trades: 2, final: false }]);
    await windows.shows([{ lowestAsk: '15', trades: 2, final: true }]);
    await add(1);
    await recipe.add('trades', [{ symbol: 'A', ask: 30, traded_at: iso(Date.now()) }]);
    await windows.shows([
      { lowestAsk: '15', trades: 2, final: true },
      { lowestAsk: '30', trades: 1, final: false },
    ]);
  });
});

test('the top ten movers are ranked across all symbols, by the last five minutes', async () => {
  const recipe = await cook('top-movers');
  const movers = await recipe.watch('topMovers { symbol changePercent }');
  const stocks = await sample(
    fc.array(fc.integer({ min: 500, max: 1500 }), { minLength: 4, maxLength: 4 }),
    40,
  );
  const agesMs = [600_000, 200_000, 100_000, 0];
  await recipe.add(
    'quotes',
    stocks.flatMap((prices, at) =>
      prices.map((price, step) => ({ symbol: `S${at}`, price, quoted_at: iso(Date.now() - agesMs[step]) })),
    ),
  );
  const ranked = stocks
    .map(([, first, , latest], at) => ({ symbol: `S${at}`, change: ((latest - first) / first) * 100 }))
    .sort((a, b) => Math.abs(b.change) - Math.abs(a.change));
  await movers.shows(
    ranked.slice(0, 10).map(({ symbol, change }) => ({ symbol, changePercent: expect.closeTo(change, 6) })),
  );
});

test('clicks are enriched by a lookup and by a dictionary, and both follow a changed profile', async () => {
  const recipe = await cook('enriched-clicks', { watchInterval: '100ms' });
  async function setProfiles(rows: object[]) {
    await recipe.add('profiles', rows);
    await recipe.sql('SYSTEM RELOAD DICTIONARY profile_of');
  }
  await setProfiles([
    { user_id: 1, country: 'PT' },
    { user_id: 2, country: 'CN' },
  ]);
  const clicks = await recipe.watch('clicks { page profile { country } }');
  const totals = await recipe.watch('clicksByCountry { country clicks }');
  await recipe.add('clicks', [
    { id: 1, user_id: 1, page: '/a' },
    { id: 2, user_id: 3, page: '/b' },
  ]);
  await clicks.shows([
    { page: '/a', profile: { country: 'PT' } },
    { page: '/b', profile: null },
  ]);
  await totals.shows([
    { country: 'PT', clicks: 1 },
    { country: 'unknown', clicks: 1 },
  ]);

  await setProfiles([{ user_id: 1, country: 'BR' }]);
  await totals.shows([
    { country: 'BR', clicks: 1 },
    { country: 'unknown', clicks: 1 },
  ]);
  await recipe.add('clicks', [{ id: 3, user_id: 1, page: '/c' }]);
  await clicks.shows([{ page: '/c', profile: { country: 'BR' } }]);
});

test('a search is joined with the clicks of the next 10 s, even if it arrives after them', async () => {
  const recipe = await cook('search-clicks');
  const joined = await recipe.watch('searchClicks { userId terms page }');
  const searchMs = Date.now() - 60_000;
  const click = (user_id: number, afterMs: number, page: string) => ({
    user_id,
    page,
    ts: iso(searchMs + afterMs),
  });
  await recipe.add('clicks', [
    click(1, -1, 'before'),
    click(1, 2000, 'soon'),
    click(2, 3000, 'by another'),
    click(1, 10_001, 'too late'),
  ]);
  await recipe.add('searches', [{ user_id: 1, terms: 'tea', ts: iso(searchMs) }]);
  await joined.shows([{ userId: 1, terms: 'tea', page: 'soon' }]);
  await recipe.add('clicks', [click(1, 10_000, 'just in time')]);
  await joined.shows(['soon', 'just in time'].map((page) => ({ userId: 1, terms: 'tea', page })));
});

test("a retrying writer's duplicates never count, merged or not", async () => {
  const recipe = await cook('deduplication');
  await recipe.sql('SYSTEM STOP MERGES payments');
  const takings = await recipe.watch('takings { payments total }');
  const batch = [
    { id: 1, amount: '10.25' },
    { id: 2, amount: '0.50' },
  ];
  await recipe.add('payments', batch);
  await recipe.add('payments', [...batch, { id: 3, amount: '1.01' }]);
  await takings.shows({ payments: 3, total: '11.76' });
  expect(await recipe.sql('SELECT count() FROM payments')).toBe('5');
});

test('a materialized view gives the same totals from far fewer rows, on a notification of its source', async () => {
  const recipe = await cook('materialized-view');
  const views = await Promise.all(
    ['slowPages', 'pages'].map((view) => recipe.watch(`${view} { page visits visitors }`)),
  );
  const visits = await sample(fc.record({ page: fc.constantFrom('/a', '/b'), user_id: fc.nat(1500) }), 2000);
  await recipe.add('visits', visits.slice(0, 1000));
  await recipe.add('visits', visits.slice(1000));
  const totals = ['/a', '/b'].map((page) => {
    const users = visits.filter((visit) => visit.page === page).map(({ user_id }) => user_id);
    return { page, visits: users.length, visitors: new Set(users).size };
  });
  for (const view of views) await view.shows(totals);
  expect(Number(await recipe.sql('SELECT count() FROM page_totals'))).toBeLessThanOrEqual(4);
});

test('a view on a Distributed table hears writers who announce the local one', async () => {
  // With its own port as the one replica, the server reads that shard in-process.
  const port = await freePort();
  const config = {
    tcp_port: port,
    remote_servers: { default: { shard: { replica: { host: '127.0.0.1', port } } } },
  };
  const recipe = await cook('distributed', { config });
  const revenue = await recipe.watch('revenue');
  await recipe.add('orders_local', [
    { id: 1, amount: '19.99' },
    { id: 2, amount: '5.02' },
  ]);
  await revenue.shows('25.01');
});

test('rows leave a view when they expire, and the stored count drops when the TTL is applied', async () => {
  const recipe = await cook('ttl', { watchInterval: '100ms' });
  await recipe.sql('SYSTEM STOP MERGES heartbeats');
  const [online, stored] = await Promise.all([recipe.watch('online'), recipe.watch('stored')]);
  const nowSeconds = Math.floor(Date.now() / 1000);
  await recipe.add('heartbeats', [
    { device: 'fading', ts: nowSeconds - 56 },
    { device: 'new', ts: nowSeconds },
  ]);
  await online.shows(['fading', 'new']);
  await online.shows(['new']);
  await stored.shows(2);
  await recipe.sql('SYSTEM START MERGES heartbeats');
  await recipe.sql('OPTIMIZE TABLE heartbeats FINAL');
  await stored.shows(1);
});
