import { expect, it, onTestFinished } from 'vitest';
import { startClickHouse } from '../support/clickhouse.ts';
import { post, wsClient } from '../support/clients.ts';
import { startGateway } from '../support/gateway.ts';
import { until } from '../support/wait.ts';

const CAP = 4;
const SCHEMA = `type Subscription {
  slow(n: Int!): Int! @live(tables: ["events"], sql: "SELECT sum(sleepEachRow(0.05)) FROM numbers({n:UInt32})")
  cheap(above: Int! = 0): Int! @live(sql: "SELECT count() FROM events WHERE id > {above:UInt32}")
}`;

async function start(readonly: number, options: { queryTimeout: string; watchInterval?: string }) {
  // With one row a block, `slow` takes 50 ms a row, uses no CPU, and can be stopped.
  const clickhouse = await startClickHouse({
    users: { viewer: { settings: { readonly, max_block_size: 1 } } },
  });
  onTestFinished(clickhouse.stop);
  await clickhouse.sql('CREATE TABLE events (id UInt32) ENGINE = MergeTree ORDER BY id');
  const gateway = await startGateway(SCHEMA, {
    clickhouseUrl: clickhouse.urlFor('viewer'),
    maxQueries: CAP,
    maxOperations: 1000,
    rateLimit: 'off',
    ...options,
  });
  onTestFinished(gateway.close);
  const client = wsClient(gateway.url);
  onTestFinished(client.close);

  const running = async () =>
    Number(
      await clickhouse.sql(
        "SELECT count() FROM system.processes WHERE startsWith(query_id, 'livehouse-') AND query_kind != 'KillQuery'",
      ),
    );
  let peak = 0;
  let isSampling = true;
  const sampling = (async () => {
    while (isSampling) peak = Math.max(peak, await running());
  })();
  onTestFinished(() => {
    isSampling = false;
    return sampling;
  });
  return { clickhouse, gateway, client, running, peak: () => peak };
}

it('promise 6: 500 distinct slow requests stay within the cap, and a cheap view is served beside them', async () => {
  const { clickhouse, gateway, client, running, peak } = await start(1, {
    queryTimeout: '50s',
    watchInterval: '100ms',
  });
  const slow = Array.from({ length: 500 }, (_, n) =>
    client.subscribe(`subscription { slow(n: ${100_000 + n}) }`),
  );
  await until(async () => (await gateway.metric('livehouse_queries_queued')) >= 500 - CAP);

  const cheap = client.subscribe('subscription { cheap }');
  for (let id = 1; id <= 3; id++) {
    await clickhouse.sql(`INSERT INTO events VALUES (${id})`);
    await cheap.until(({ data }) => data?.cheap === id);
    expect(await post(gateway.url, `{ cheap(above: ${id}) }`)).toMatchObject({ data: { cheap: 0 } });
  }
  expect(slow.flatMap(({ results }) => results)).toEqual([]);

  await client.close();
  await until(
    async () => (await gateway.metric('livehouse_queries_queued')) === 0 && (await running()) === 0,
  );
  expect(peak()).toBeGreaterThanOrEqual(CAP - 1);
  expect(peak()).toBeLessThanOrEqual(CAP);
});

it.each([0, 1])(
  'promise 6: requests that time out stay within the cap, and leave the view to those who watch it (readonly=%i)',
  async (readonly) => {
    const { gateway, client, peak } = await start(readonly, { queryTimeout: '1500ms' });
    const watching = client.subscribe('subscription { slow(n: 1) }');
    await watching.until(({ data }) => data?.slow === 0);

    const flood = Array.from({ length: 500 }, (_, n) => post(gateway.url, `{ slow(n: ${100_000 + n}) }`));
    const codes = (await Promise.all(flood)).map(({ errors }) => errors[0].extensions.code);
    expect(new Set(codes)).toEqual(new Set(['QUERY_FAILED', 'UNAVAILABLE']));
    expect(await gateway.metric('livehouse_view_breaker_open{view="slow"}')).toBe(1);
    expect(await gateway.metric('livehouse_queries_total{view="slow"}')).toBeLessThan(20);

    const refreshes = () => gateway.metric('livehouse_refreshes_total{view="slow",outcome="ok"}');
    const refreshesBefore = await refreshes();
    await gateway.notify('events');
    await until(async () => (await refreshes()) > refreshesBefore);
    await watching.until(({ extensions }) => !extensions.live.stale);
    expect(await post(gateway.url, '{ slow(n: 1) }')).toMatchObject({ data: { slow: 0 } });
    expect(await gateway.metric('livehouse_view_breaker_open{view="slow"}')).toBe(1);
    expect(peak()).toBeLessThanOrEqual(CAP);
  },
);
