import { setTimeout as sleep } from 'node:timers/promises';
import { createClient as createClickHouseClient } from '@clickhouse/client';
import { createClient } from 'graphql-ws';
import { WebSocket } from 'ws';
import { schemaFolder } from '../../test/support/gateway.ts';
import { LIVEHOUSE, startServer } from '../server.ts';
import type { Stage } from '../stage.ts';
import { type Dashboard, keyOf, type Panel, panelsOf, schemaOf } from './dashboards.ts';

const TENANTS_ON_SOCKET = 50;
const POLL_MS = 1000;

export interface Audience {
  readonly dashboard: Dashboard;
  readonly isBatched: boolean;
  readonly tenants: number;
  /** A tenant's panel now includes the inserts up to this number. */
  shown(panel: string, tenant: number, seq: number): void;
}

/** Something that keeps every tenant's panels up to date. */
export interface Updater extends AsyncDisposable {
  inserted(tenants: readonly number[], seq: number): void;
}

export type Contender = (stage: Stage, audience: Audience) => Promise<Updater>;

/** The real command, with a stock client's subscription to each panel. */
export function livehouse(isAnnounced: boolean): Contender {
  return async (stage, { dashboard, isBatched, tenants, shown }) => {
    const folder = schemaFolder(schemaOf(dashboard, isBatched));
    const server = await startServer(stage, { ...LIVEHOUSE, schema: folder.path });
    const clients: ReturnType<typeof createClient>[] = [];
    for (let first = 0; first < tenants; first += TENANTS_ON_SOCKET) {
      const client = createClient({ url: `ws://127.0.0.1:${server.port}/graphql`, webSocketImpl: WebSocket });
      clients.push(client);
      const subscribe = ({ name, fields }: Panel, tenant: number): Promise<void> =>
        new Promise((resolve, reject) => {
          const query = `subscription ($t: ID!) { rows: ${name}(tenant: $t) { seq ${Object.keys(fields)} } }`;
          client.subscribe<{ rows: { seq: number }[] }>(
            { query, variables: { t: keyOf(dashboard, tenant) } },
            {
              next({ data, errors }) {
                if (errors) throw new Error(errors[0]?.message);
                shown(name, tenant, Math.max(0, ...(data?.rows ?? []).map(({ seq }) => seq)));
                resolve();
              },
              error: reject,
              complete() {},
            },
          );
        });
      const some = Array.from(
        { length: Math.min(TENANTS_ON_SOCKET, tenants - first) },
        (_, at) => first + at,
      );
      await Promise.all(
        some.flatMap((tenant) => panelsOf(dashboard, isBatched).map((one) => subscribe(one, tenant))),
      );
    }
    return {
      inserted: () => void (isAnnounced && server.notify('visits')),
      async [Symbol.asyncDispose]() {
        await Promise.all(clients.map((client) => client.dispose()));
        await server[Symbol.asyncDispose]();
        folder.remove();
      },
    };
  };
}

/** Runs the panels' SQL straight on ClickHouse, in the benchmark's own process. */
function direct({ clickhouse }: Stage, { dashboard, isBatched, tenants, shown }: Audience) {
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
        panelsOf(dashboard, isBatched).flatMap((panel) =>
          isBatched ? read(panel, some, seq) : some.map((tenant) => read(panel, [tenant], seq)),
        ),
      ),
    close: (): Promise<void> => client.close(),
  };
}

/** Is told which tenants got rows, and runs only their queries. It ignores the clock, and has no subscribers to write to. */
export const floor: Contender = async (stage, audience) => {
  const { refresh, close } = direct(stage, audience);
  return { inserted: (tenants, seq) => void refresh(tenants, seq), [Symbol.asyncDispose]: close };
};

/** Runs each panel for all tenants once a second, or as often as ClickHouse can. */
export const polling: Contender = async (stage, audience) => {
  const { refresh, close } = direct(stage, audience);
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
