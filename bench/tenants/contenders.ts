import { setTimeout as sleep } from 'node:timers/promises';
import { createClient as createClickHouseClient } from '@clickhouse/client';
import { schemaFolder } from '../../test/support/gateway.ts';
import { LIVEHOUSE, startServer } from '../server.ts';
import type { Stage } from '../stage.ts';
import { type Dashboard, keyOf, type Panel, panelsOf, schemaOf } from './dashboards.ts';
import type { Audience, Contender } from './run.ts';
import { Subscribers } from './subscribers.ts';

const TENANTS_ON_SOCKET = 50;
const POLL_MS = 1000;

/** The real command, with a stock client's subscription to each panel. */
export function livehouse(dashboard: Dashboard, isAnnounced = true): Contender {
  return async (stage, { tenants, shown }) => {
    const folder = schemaFolder(schemaOf(dashboard));
    const server = await startServer(stage, { ...LIVEHOUSE, schema: folder.path });
    folder.remove();
    const subscribers = new Subscribers(server);
    for (let first = 0; first < tenants; first += TENANTS_ON_SOCKET) {
      const subscribe = subscribers.connect();
      const watch = ({ name, fields }: Panel, tenant: number): Promise<void> =>
        subscribe<{ rows: { seq: number }[] }>(
          `subscription ($t: ID!) { rows: ${name}(tenant: $t) { seq ${Object.keys(fields)} } }`,
          { t: keyOf(dashboard, tenant) },
          ({ rows }) => shown(name, tenant, Math.max(0, ...rows.map(({ seq }) => seq))),
        );
      const some = Array.from(
        { length: Math.min(TENANTS_ON_SOCKET, tenants - first) },
        (_, at) => first + at,
      );
      await Promise.all(some.flatMap((tenant) => panelsOf(dashboard).map((one) => watch(one, tenant))));
    }
    return {
      inserted: () => void (isAnnounced && server.notify('visits')),
      [Symbol.asyncDispose]: () => subscribers[Symbol.asyncDispose](),
    };
  };
}

/** Runs the panels' SQL straight on ClickHouse, in the benchmark's own process. */
function direct({ clickhouse }: Stage, dashboard: Dashboard, { tenants, shown }: Audience) {
  const { isBatched } = dashboard;
  const client = createClickHouseClient({ url: clickhouse.url, max_open_connections: 8 });
  const byKey = new Map(Array.from({ length: tenants }, (_, tenant) => [keyOf(dashboard, tenant), tenant]));

  async function read({ name, sql }: Panel, some: readonly number[], seq: number): Promise<void> {
    const keys = some.map((tenant) => keyOf(dashboard, tenant));
    const response = await client.query({
      query: dashboard.kind === 'feed' ? `${sql} AND ts > now() - 5 AND seq = ${seq}` : sql,
      query_params: {
        tenant: isBatched && dashboard.keyType === 'UInt32' ? some : isBatched ? keys : keys[0],
        site: 1,
      },
      format: 'JSON',
    });
    for (const row of (await response.json<{ tenant: string; seq: number }>()).data)
      shown(name, byKey.get(String(row.tenant)) as number, row.seq);
  }

  return {
    refresh: (some: readonly number[], seq = 0): Promise<unknown> =>
      Promise.all(
        panelsOf(dashboard).flatMap((panel) =>
          isBatched ? read(panel, some, seq) : some.map((tenant) => read(panel, [tenant], seq)),
        ),
      ),
    close: (): Promise<void> => client.close(),
  };
}

/** Is told which tenants got rows, and runs only their queries. It ignores the clock, and has no subscribers to write to. */
export const floor =
  (dashboard: Dashboard): Contender =>
  async (stage, audience) => {
    const { refresh, close } = direct(stage, dashboard, audience);
    return { inserted: (tenants, seq) => void refresh(tenants, seq), [Symbol.asyncDispose]: close };
  };

/** Runs each panel for all tenants once a second, or as often as ClickHouse can. */
export const polling =
  (dashboard: Dashboard): Contender =>
  async (stage, audience) => {
    const { refresh, close } = direct(stage, dashboard, audience);
    const all = Array.from({ length: audience.tenants }, (_, tenant) => tenant);
    let isOver = false;
    const polled = (async () => {
      while (!isOver) await Promise.all([refresh(all), sleep(POLL_MS)]);
    })();
    return {
      inserted() {},
      async [Symbol.asyncDispose]() {
        isOver = true;
        await polled.then(close);
      },
    };
  };
