import { onTestFinished } from 'vitest';
import { post, watchValue, wsClient } from '../support/clients.ts';
import { startGateway } from '../support/gateway.ts';
import { startProxy } from '../support/proxy.ts';
import { until } from '../support/wait.ts';

export const EVENTS = `CREATE OR REPLACE TABLE events (tenant UInt32, site UInt32, ts DateTime64(3) DEFAULT now64(3),
  id UInt64 DEFAULT rand()) ENGINE = MergeTree ORDER BY (tenant, ts)`;
export const OWN = 'FROM events WHERE tenant = {tenant:UInt32}';

export const view = (name: string, sql: string, more = '') =>
  `${name}(tenant: Int!): Int! @live(throttle: "0ms", ${more} sql: ${JSON.stringify(sql)})`;

/** A gateway that polls often, with a record of what it asks ClickHouse. It ends with the test. */
export async function startNode(schema: string, url: string, options = {}) {
  const proxy = await startProxy(url);
  const gateway = await startGateway(schema, {
    clickhouseUrl: proxy.url,
    watchInterval: '100ms',
    rateLimit: 'off',
    maxOperations: 2000,
    ...options,
  });
  const client = wsClient(gateway.url);
  onTestFinished(() => client.close().then(gateway.close).then(proxy.stop));
  const polls = () => proxy.seen(' AS definition').length;
  const sent = (name: string) => proxy.seen(`livehouse: ${name} */`);

  return {
    ...gateway,
    proxy,
    polls,
    sent,
    query: async (field: string) => post(gateway.url, `{ value: ${field} }`),
    watch: (field: string) => watchValue(client, field),
    /** Waits until the watcher has seen all that is done by now, and the refreshes for that are over. */
    async settle(count = 3) {
      const enough = polls() + count;
      await until(() => polls() >= enough && proxy.requests.every(({ ended }) => ended));
    },
    /** Holds back the watcher's next poll until the function that it gives is called. */
    pauseWatcher: () =>
      new Promise<() => void>((paused) => {
        proxy.beforeRequest(({ sql }) => {
          if (!sql.includes('livehouse: watcher')) return;
          proxy.beforeRequest();
          return new Promise<void>((open) => paused(open));
        });
      }),
    /** The `tenant` parameter of each query that a view has sent since the last call of `forget`. */
    tenantsAsked: (name: string) =>
      sent(name).map(({ body }) => /name="param_tenant"\s+(\S+)/.exec(body)?.[1]),
    forget: () => void proxy.requests.splice(0),
  };
}
