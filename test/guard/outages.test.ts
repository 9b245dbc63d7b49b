import { describe, it, type TestContext } from 'vitest';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { post, TRANSPORTS, wsClient } from '../support/clients.ts';
import { startGateway } from '../support/gateway.ts';
import { startProxy } from '../support/proxy.ts';
import { freePort, until } from '../support/wait.ts';

const SCHEMA = `
  input Event { id: Int! }
  type Mutation { add(rows: [Event!]!): Int! @insert(table: "events") }
  type Subscription {
    ids(from: Int! = 0): [Int!]! @live(sql: "SELECT id FROM events WHERE id >= {from:UInt32} ORDER BY id")
    checked: Int! @live(sql: "SELECT count() FROM events HAVING NOT throwIf(max(id) > 5000, 'private reason')")
  }`;
const ROWS = 1000;

async function startServer({ onTestFinished }: TestContext, rows = ROWS) {
  const clickhouse = await startClickHouse({ config: { max_concurrent_queries: 10 } });
  onTestFinished(clickhouse.stop);
  await clickhouse.sql(
    `CREATE TABLE events ENGINE = MergeTree ORDER BY id AS SELECT toUInt32(number) AS id FROM numbers(${rows})`,
  );
  return clickhouse;
}

async function serve({ onTestFinished }: TestContext, options: Parameters<typeof startGateway>[1]) {
  const gateway = await startGateway(SCHEMA, { watchInterval: '200ms', queryTimeout: '30s', ...options });
  onTestFinished(gateway.close);
  const subscribe = (field: string, transport: (typeof TRANSPORTS)[keyof typeof TRANSPORTS] = wsClient) => {
    const client = transport(gateway.url);
    onTestFinished(client.close);
    return client.subscribe(`subscription { ${field} }`);
  };
  return { gateway, subscribe };
}

const holds = (length: number, stale: boolean) => (result) =>
  result.data?.ids.length === length && result.extensions.live.stale === stale;

/** Takes every query that the server allows, and takes again each that comes free. */
function crowdOut(clickhouse: TestClickHouse) {
  let isOver = false;
  const hogs = Array.from({ length: 10 }, async () => {
    while (!isOver) {
      await clickhouse
        .sql('SELECT sum(sleepEachRow(0.05)) AS hog FROM numbers(1e6) SETTINGS max_block_size = 1')
        .catch(() => {});
    }
  });
  return async () => {
    isOver = true;
    await clickhouse.sql("KILL QUERY WHERE query LIKE 'SELECT% AS hog %'");
    await Promise.all(hogs);
  };
}

/** Each begins a fault and gives the way to end it. */
const FAULTS = {
  async killed(clickhouse) {
    await clickhouse.kill();
    return clickhouse.restart;
  },
  frozen(clickhouse) {
    clickhouse.freeze();
    return clickhouse.thaw;
  },
  'cut off mid-response'(_, proxy) {
    proxy.beforeResponse(() => 'cut');
    return () => proxy.beforeResponse();
  },
  'answering "too many queries"': crowdOut,
};

describe.concurrent('when ClickHouse fails', () => {
  it.for(Object.keys(FAULTS))(
    'promises 1, 2 and 5: viewers keep whole results, marked stale, while it is %s',
    async (fault, context) => {
      const { expect, onTestFinished } = context;
      const clickhouse = await startServer(context);
      const proxy = await startProxy(clickhouse.url);
      onTestFinished(proxy.stop);
      const { gateway, subscribe } = await serve(context, {
        clickhouseUrl: proxy.url,
        queryTimeout: fault === 'frozen' ? '3s' : '30s',
      });
      const viewers = Object.values(TRANSPORTS).map((transport) => subscribe('ids', transport));
      const allHold = (length: number, stale: boolean) =>
        Promise.all(viewers.map((viewer) => viewer.until(holds(length, stale))));
      await allHold(ROWS, false);

      const recover = await FAULTS[fault](clickhouse, proxy);
      await gateway.notify('events');
      await allHold(ROWS, true);
      const newcomer = subscribe('ids(from: 990)');
      expect((await newcomer.next()).errors).toMatchObject([
        { extensions: { code: 'UNAVAILABLE', retryAfterMs: 1000 } },
      ]);
      expect((await fetch(`${gateway.origin}/ready`)).status).toBe(200);

      await recover();
      await allHold(ROWS, false);
      await newcomer.until(holds(10, false));
      await clickhouse.sql(`INSERT INTO events VALUES (${ROWS})`);
      await allHold(ROWS + 1, false);
      for (const { results, ended } of viewers) {
        expect(ended).toBe(false);
        expect(new Set(results.map(({ data }) => data.ids.length))).toEqual(new Set([ROWS, ROWS + 1]));
      }
    },
  );

  it('promise 5: the backup answers, marked stale and never written to, until the primary is back', async (context) => {
    const [primary, backup] = await Promise.all([startServer(context), startServer(context, 900)]);
    const { gateway, subscribe } = await serve(context, {
      clickhouseUrl: primary.url,
      clickhouseBackupUrl: backup.url,
    });
    const viewer = subscribe('ids');
    await viewer.until(holds(ROWS, false));

    await primary.kill();
    await viewer.until(holds(900, true));
    await backup.sql('INSERT INTO events VALUES (900)');
    await viewer.until(holds(901, true));
    context.expect(await gateway.metric('livehouse_server_breaker_open{server="primary"}')).toBe(1);
    context.expect(await post(gateway.url, 'mutation { add(rows: [{ id: 1 }]) }')).toMatchObject({
      errors: [{ extensions: { code: 'UNAVAILABLE' } }],
    });

    await primary.restart();
    await viewer.until(holds(ROWS, false));
    context.expect(await backup.sql('SELECT count() FROM events')).toBe('901');
  });

  it('a gateway that starts meanwhile waits, and is not ready', async (context) => {
    const clickhouse = await startServer(context);
    await clickhouse.kill();
    const port = await freePort();
    const starting = serve(context, { clickhouseUrl: clickhouse.url, port });
    const statusOf = async (path: string) => (await fetch(`http://127.0.0.1:${port}${path}`)).status;
    await until(async () => (await statusOf('/health')) === 200);
    context.expect(await statusOf('/ready')).toBe(503);

    await clickhouse.restart();
    await (await starting).subscribe('ids').until(holds(ROWS, false));
    context.expect(await statusOf('/ready')).toBe(200);
  });

  it('a gateway that starts meanwhile uses a read-only backup', async (context) => {
    const backup = await startServer(context);
    const clickhouseUrl = `http://127.0.0.1:${await freePort()}`;
    const { subscribe } = await serve(context, { clickhouseUrl, clickhouseBackupUrl: backup.readonlyUrl });
    context.expect(await subscribe('ids').next()).toSatisfy(holds(ROWS, true));
  });

  it('promise 5: throwIf keeps bad data from viewers, who hold the last good result', async (context) => {
    const clickhouse = await startServer(context);
    const { gateway, subscribe } = await serve(context, { clickhouseUrl: clickhouse.url });
    const viewer = subscribe('checked');
    await viewer.next();
    await clickhouse.sql('INSERT INTO events VALUES (9999)');
    await viewer.next();
    await clickhouse.sql('DELETE FROM events WHERE id = 9999');
    await viewer.next();
    context
      .expect(viewer.results.map(({ data, extensions }) => [data.checked, extensions.live.stale]))
      .toEqual([
        [ROWS, false],
        [ROWS, true],
        [ROWS, false],
      ]);
    context.expect(JSON.stringify(viewer.results)).not.toContain('private reason');
    context.expect(JSON.stringify(gateway.logs)).toContain('private reason');
  });
});
