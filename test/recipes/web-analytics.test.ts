import { expect, onTestFinished, test } from 'vitest';
import { post, watchValue, wsClient } from '../support/clients.ts';
import { JWT_SECRET, signToken } from '../support/gateway.ts';
import { cook } from './cook.ts';

/** Berlin's clocks go forward on the second of these days. */
const PERIOD = 'period: { from: "2026-03-28", days: 3 }, tz: "Europe/Berlin"';
const VISITS = [
  // Visitor, session, time in UTC, path, country, device
  [1, 1, '03-25 12:00:00', '/', 'de', 'desktop'],
  [1, 2, '03-27 22:59:59.999', '/', 'de', 'desktop'],
  [1, 3, '03-27 23:00:00', '/', 'de', 'desktop'],
  [1, 3, '03-27 23:01:00', '/pricing', 'de', 'desktop'],
  [1, 3, '03-27 23:02:00', '/signup', 'de', 'desktop'],
  [2, 4, '03-28 09:00:00', '/pricing', 'cn', 'phone'],
  [2, 4, '03-28 09:01:00', '/', 'cn', 'phone'],
  [3, 5, '03-30 21:59:59.999', '/', 'de', 'phone'],
  [3, 6, '03-30 22:00:00', '/', 'de', 'phone'],
];

async function start() {
  const recipe = await cook('web-analytics', { watchInterval: '100ms', jwtSecret: JWT_SECRET });
  const rows = [1, 2].flatMap((site_id) =>
    VISITS.map(([visitor_id, session_id, ts, path, country, device]) => {
      return { site_id, visitor_id, session_id, ts: `2026-${ts}`, path, country, device };
    }),
  );
  await recipe.add('events', rows);
  const token = await signToken({ sub: 'ada', sites: [1, 3] });
  const client = wsClient(recipe.url, { token });
  onTestFinished(client.close);
  const send = (operation: string) => post(recipe.url, operation, {}, { token });
  return {
    ...recipe,
    send,
    watch: (field: string) => watchValue(client, field),
    async dashboard(panels: string, args = PERIOD) {
      const { data, errors } = await send(`{ dashboard(siteId: 1, ${args}) { ${panels} } }`);
      return errors?.[0].extensions.code ?? data.dashboard;
    },
  };
}

test('the panels show one site, in the zone and for the filters that the client has chosen', async () => {
  const { dashboard } = await start();
  expect(
    await dashboard(`views: tile(metric: VIEWS) { value previous }  visitors: tile(metric: VISITORS) { value previous }
      series(metric: VIEWS) { at value }  pages(limit: 2) { path visitors views }  pageCount  bounceRate
      funnel(paths: ["/", "/pricing", "/signup"]) { path sessions }`),
  ).toEqual({
    views: { value: 6, previous: 2 },
    visitors: { value: 3, previous: 1 },
    series: [
      { at: '2026-03-27T23:00:00Z', value: 5 },
      { at: '2026-03-28T23:00:00Z', value: 0 },
      { at: '2026-03-29T22:00:00Z', value: 1 },
    ],
    pages: [
      { path: '/', visitors: 3, views: 3 },
      { path: '/pricing', visitors: 2, views: 2 },
    ],
    pageCount: 3,
    bounceRate: 1 / 3,
    funnel: [
      { path: '/', sessions: 3 },
      { path: '/pricing', sessions: 1 },
      { path: '/signup', sessions: 1 },
    ],
  });
  expect(await dashboard('pages(by: VISITORS, direction: ASC, limit: 1, offset: 1) { path }')).toEqual({
    pages: [{ path: '/pricing' }],
  });
  for (const [filters, value] of [
    ['countries: ["de"]', 4],
    ['countries: ["de", "fr"], device: PHONE', 1],
    ['path: "/pricing", device: DESKTOP', 1],
    ['path: "\' OR 1 --"', 0],
  ])
    expect(await dashboard('tile(metric: VIEWS) { value }', `${PERIOD}, filters: { ${filters} }`)).toEqual({
      tile: { value },
    });
});

test('a series has a point for each step of every unit, and the points add up to the tile', async () => {
  const { dashboard } = await start();
  for (const [unit, points] of Object.entries({ HOUR: 71, DAY: 3, WEEK: 2, MONTH: 1 })) {
    const { series, tile } = await dashboard(
      `series(metric: VIEWS, unit: ${unit}) { value } tile(metric: VIEWS) { value }`,
    );
    expect([unit, series.length, series.reduce((sum, { value }) => sum + value, 0)]).toEqual([
      unit,
      points,
      tile.value,
    ]);
  }
  const empty = await dashboard(
    'series(metric: SESSIONS, unit: WEEK) { value } bounceRate',
    'period: { from: "2020-01-06", days: 14 }',
  );
  expect(empty).toEqual({ series: [{ value: 0 }, { value: 0 }], bounceRate: null });
});

test("a day that starts at one o'clock is one point, and an empty funnel has zeros", async () => {
  const { dashboard } = await start();
  const { series, funnel } = await dashboard(
    'series(metric: VIEWS) { at } funnel(paths: ["/", "/a"]) { sessions }',
    'period: { from: "2026-09-05", days: 3 }, tz: "America/Santiago"',
  );
  expect(series.map(({ at }) => at.slice(5, 13))).toEqual(['09-05T04', '09-06T04', '09-07T03']);
  expect(funnel).toEqual([{ sessions: 0 }, { sessions: 0 }]);
  expect(await dashboard('series(metric: VIEWS) { at }', 'period: { from: "2149-01-01", days: 1 }')).toBe(
    'QUERY_FAILED',
  );
});

test('a range of a million points, an unknown zone and a foreign site are refused before any query', async () => {
  const { dashboard, send, queries } = await start();
  const SERIES = 'series(metric: VIEWS, unit: HOUR) { value }';
  expect(await dashboard(SERIES, 'period: { from: "1990-01-01", days: 42000 }')).toBe('BAD_USER_INPUT');
  expect(await dashboard(SERIES, PERIOD.replace('Berlin', 'Atlantis'))).toBe('BAD_USER_INPUT');
  expect((await send(`{ dashboard(siteId: 2, ${PERIOD}) { pageCount } }`)).errors[0].extensions.code).toBe(
    'FORBIDDEN',
  );
  expect(await queries('dashboard')).toBe(0);
});

test('a tracked page view reaches the board, the visitors online and the log', async () => {
  const { watch, send } = await start();
  const from = new Date(Date.now() - 86_400_000).toISOString().slice(0, 10);
  const [board, online, log, others] = await Promise.all(
    [
      `dashboard(siteId: 3, period: { from: "${from}", days: 3 }) { tile(metric: VIEWS) { value } pageCount }`,
      'online(siteId: 3)',
      'log(siteId: 3, filters: { device: PHONE }) { path }',
      'online(siteId: 1)',
    ].map(watch),
  );
  const row = (path: string, device: string) =>
    `{ siteId: 3, visitorId: 1, sessionId: 1, path: "${path}", country: "cn", device: ${device} }`;
  await send(`mutation { track(rows: [${row('/价格', 'PHONE')}, ${row('/', 'DESKTOP')}]) }`);
  await Promise.all([
    board.shows({ tile: { value: 2 }, pageCount: 2 }),
    online.shows(1),
    log.shows([{ path: '/价格' }]),
  ]);
  expect(others.values()).toEqual([0]);
});
