import { afterAll, beforeAll, beforeEach, expect, test, vi } from 'vitest';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { until } from '../support/wait.ts';
import { EVENTS, OWN, startNode, view } from './tenants.ts';

let clickhouse: TestClickHouse;
const start = (...fields: string[]) =>
  startNode(`type Count { n: Int! } type Subscription { ${fields.join('\n')} }`, clickhouse.readonlyUrl, {
    queryTimeout: '10m',
  });
const add = (tenant: number, time = 'now64(3)') =>
  clickhouse.sql(`INSERT INTO events (tenant, ts) VALUES (${tenant}, ${time})`);
/** Lets the watcher poll for so many seconds. */
const idle = (node, seconds: number) => node.settle(seconds * 9);

beforeAll(async () => {
  clickhouse = await startClickHouse();
});
beforeEach(() => clickhouse.sql(EVENTS));
afterAll(() => clickhouse.stop());

test('a value that changes once a day causes no refresh in between', async () => {
  // A zone in which it is about noon, so that the test never meets midnight.
  const offset = new Date().getUTCHours() - 12;
  const zone = `Etc/GMT${offset < 0 ? offset : `+${offset}`}`;
  const node = await start(
    view('bound', `SELECT count() ${OWN} AND ts >= toStartOfDay(now(), '${zone}')`),
    view('value', `SELECT toDayOfMonth(now(), '${zone}') + count() ${OWN}`),
  );
  await Promise.all(
    [1, 2].flatMap((tenant) => ['bound', 'value'].map((name) => node.watch(`${name}(tenant: ${tenant})`))),
  );
  expect(node.sent('clock')).toHaveLength(2);
  node.forget();
  await idle(node, 3);
  expect(node.proxy.requests).toHaveLength(node.polls());
});

test('a date that is compared with a moving time refreshes when that passes midnight, and not each second', async () => {
  // The bound is a few seconds short of the row's day when the test starts.
  const offset = await clickhouse.sql("SELECT now() - toDateTime('2024-05-05') + 4");
  await add(1, "'2024-05-05 12:00:00'");
  const node = await start(view('days', `SELECT count() ${OWN} AND toDate(ts) >= now() - ${offset}`));
  const operation = await node.watch('days(tenant: 1)');
  await operation.shows(0);
  await idle(node, 2);
  expect(operation.values()).toEqual([1, 0]);
  expect(node.sent('days').length).toBeLessThanOrEqual(3);
});

test('a result that is marked stale while the clock is being asked does not stay so', async () => {
  const schema = `type Subscription { ${view('old', `SELECT count() ${OWN} AND ts < toDateTime('2021-01-01')`)} }`;
  const node = await startNode(schema, clickhouse.readonlyUrl, { queryTimeout: '2s' });
  const operation = await node.watch('old(tenant: 1)');
  node.proxy.beforeResponse(({ sql }) =>
    sql.includes('livehouse: clock') ? operation.shows(0, true).then(() => {}) : undefined,
  );
  await add(1);
  await until(() => operation.results.length === 3);
  expect(operation.results.map(({ extensions }) => extensions.live.stale)).toEqual([false, true, false]);
});

test('a value that changes in steps refreshes every instance once at each step', async () => {
  const node = await start(view('step', `SELECT intDiv(toUInt32(now()), 3) % 1000000 + count() ${OWN}`));
  const operation = await node.watch('step(tenant: 1)');
  await until(() => operation.results.length === 2);
  await node.settle();
  node.forget();
  await until(() => operation.results.length === 4);
  const [, ...values] = operation.values();
  expect(values).toEqual([0, 1, 2].map((step) => values[0] + step));
  expect(node.sent('step')).toHaveLength(2);
});

test.each([
  ['ts >= now() - 4', 'now64(3)', [1, 0]],
  ['ts > now64(3) - INTERVAL 4 SECOND', 'now()', [1, 0]],
  ['ts >= toStartOfInterval(now(), INTERVAL 2 SECOND) - 3', 'now()', [1, 0]],
  ['(ts > now() - 4 OR site = 7)', 'now()', [1, 0]],
  ['ts <= now()', 'now() + 4', [0, 1]],
])('%s refreshes only the instance whose row crosses it', async (bound, time, values) => {
  const node = await start(
    view('plain', `SELECT count() ${OWN} AND ${bound}`),
    `batched(tenant: Int!): Count @live(batchBy: "tenant",
      sql: "SELECT tenant, count() AS n FROM events WHERE tenant IN {tenant:Array(UInt32)} AND ${bound} GROUP BY tenant")`,
  );
  await add(3, 'now() - INTERVAL 1 DAY');
  const watch = (field) => Promise.all([1, 2, 3].map((tenant) => node.watch(field.replace('$', tenant))));
  const [plain, batched] = await Promise.all([watch('plain(tenant: $)'), watch('batched(tenant: $) { n }')]);
  await idle(node, 3);
  node.forget();
  await add(2, time);
  for (const n of values) await Promise.all([plain[1].shows(n), batched[1].shows(n ? { n } : null)]);
  await idle(node, 3);
  expect(new Set(node.tenantsAsked('plain'))).toEqual(new Set(['2']));
  expect(new Set(node.tenantsAsked('batched'))).toEqual(new Set(['[2]']));
  expect(node.sent('plain').length).toBeLessThanOrEqual(4);
  expect(plain.flatMap(({ results }) => results).some(({ extensions }) => extensions.live.stale)).toBe(false);

  node.forget();
  await idle(node, 2);
  expect(node.proxy.requests).toHaveLength(node.polls());
});

test('rows that cross a bound every second are followed without asking first', async () => {
  await clickhouse.sql('INSERT INTO events (tenant, ts) SELECT 1, now() - number FROM numbers(100)');
  const node = await start(view('recent', `SELECT count() ${OWN} AND ts >= now() - 60`));
  const operation = await node.watch('recent(tenant: 1)');
  await until(() => operation.results.length === 3);
  node.forget();
  await until(() => operation.results.length === 6);
  expect(node.sent('clock')).toEqual([]);
});

test('where the clock cannot be asked, the view refreshes each second', async () => {
  const node = await start(view('recent', `SELECT count() ${OWN} AND ts >= now() - 3`));
  node.proxy.beforeRequest(({ sql }) =>
    sql.includes('livehouse: clock') ? { status: 500, body: 'Code: 47. DB::Exception: no' } : undefined,
  );
  await add(1);
  const operation = await node.watch('recent(tenant: 1)');
  await operation.shows(0);
  expect(operation.values()).toEqual([1, 0]);
});

test('an explicit every is honoured, for idle instances too', async () => {
  const node = await start(view('paced', `SELECT count() ${OWN}`, 'every: "200ms",'));
  await node.watch('paced(tenant: 1)');
  await until(() => node.sent('paced').length > 5);
  expect(node.sent('clock')).toEqual([]);
});

test('instances that fall due together leave most slots free, and new rows overtake them', async () => {
  const node = await start(view('step', `SELECT intDiv(toUInt32(now()), 4) % 1000 + 1000 * count() ${OWN}`));
  const operations = await Promise.all(
    Array.from({ length: 30 }, (_, tenant) => node.watch(`step(tenant: ${tenant})`)),
  );
  await until(async () => (await clickhouse.sql('SELECT toUInt32(now()) % 4')) === '2');
  const held: { tenant: number; open: () => void }[] = [];
  node.forget();
  node.proxy.beforeResponse(({ sql, body }) => {
    const tenant = Number(/name="param_tenant"\s+(\d+)/.exec(body)?.[1]);
    if (sql.includes('livehouse: step') && held.length < 2)
      return new Promise((open) => held.push({ tenant, open }));
  });
  await until(async () => (await node.status()).guard.servers[0].queued === 28);
  const tenant = [29, 28, 27].find((one) => held.every((other) => other.tenant !== one));
  await add(tenant);
  await operations[tenant].until(({ data }) => data.value >= 1000);
  expect(node.sent('step')).toHaveLength(3);
  for (const { open } of held) open();
  await until(() => new Set(node.tenantsAsked('step')).size === 30);
});

test('a large batch of idle instances that falls due is refreshed in parts', async () => {
  const node = await start(`step(tenant: Int!): Count @live(batchBy: "tenant", sql: """
    SELECT tenant, intDiv(toUInt32(now()), 4) AS n FROM events WHERE tenant IN {tenant:Array(UInt32)} GROUP BY tenant""")`);
  await Promise.all(Array.from({ length: 450 }, (_, tenant) => node.watch(`step(tenant: ${tenant}) { n }`)));
  await until(async () => (await clickhouse.sql('SELECT toUInt32(now()) % 4')) === '2');
  node.forget();
  // The results are now minutes old, as they are at midnight.
  const realNow = performance.now.bind(performance);
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => realNow() + 180_000);
  const sizes = () => node.tenantsAsked('step').map((list) => JSON.parse(list).length);
  await until(() => sizes().length >= 3).finally(() => clock.mockRestore());
  expect(sizes().slice(0, 3)).toEqual([200, 200, 50]);
});
