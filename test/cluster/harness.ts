import { randomUUID } from 'node:crypto';
import type { TestClickHouse } from '../support/clickhouse.ts';
import { post, watchValue, wsClient } from '../support/clients.ts';
import { startGateway, type TestOptions } from '../support/gateway.ts';
import { startProxy } from '../support/proxy.ts';
import { until } from '../support/wait.ts';

export const SCHEMA = `
  type Shop { shop: Int!  total: Int! }
  input Sale { shop: Int!  amount: Int! }
  type Mutation { sell(rows: [Sale!]!): Int! @insert(table: "sales") }
  type Subscription {
    total(plus: Int! = 0): Int! @live(throttle: "0ms", sql: "SELECT sum(amount) + {plus:UInt32} FROM sales")
    paced: Int! @live(throttle: "200ms", sql: "SELECT sum(amount) FROM sales")
    shop(shop: Int!): Shop @live(batchBy: "shop", sql: """
      SELECT shop, sum(amount) AS total FROM sales WHERE shop IN {shop:Array(UInt32)} GROUP BY shop""")
    gated: Int! @live(throttle: "0ms", sql: "SELECT sum(amount) + throwIf(sum(amount) = 13) FROM sales")
    large: String! @live(sql: "SELECT concat(repeat('é', 500000), toString(sum(amount))) FROM sales")
    constant: Int! @live(sql: "SELECT 1")
  }`;

export type Rig = Awaited<ReturnType<typeof createRig>>;
export type Node = Awaited<ReturnType<Rig['addNode']>>;

/** An empty table, a Redis prefix of its own, and nodes that reach ClickHouse through one recording proxy. */
export async function createRig(
  clickhouse: TestClickHouse,
  redisUrl: string | undefined,
  defaults: TestOptions = {},
) {
  await clickhouse.sql('CREATE OR REPLACE TABLE sales (shop UInt32, amount UInt32) ENGINE = Memory');
  const proxy = await startProxy(clickhouse.url);
  const prefix = randomUUID();
  const closers: (() => Promise<unknown>)[] = [proxy.stop];

  async function addNode(options: TestOptions = {}, schema = SCHEMA) {
    const gateway = await startGateway(schema, {
      clickhouseUrl: proxy.url,
      redisUrl,
      redisPrefix: prefix,
      ...defaults,
      ...options,
    });
    const client = wsClient(gateway.url);
    const close = () => client.close().then(gateway.close);
    closers.push(close);
    return {
      ...gateway,
      close,
      query: async (field: string) => post(gateway.url, `{ value: ${field} }`),
      watch: (field: string) => watchValue(client, field),
      sees: (nodes: number, redis = 'up') =>
        until(async () => {
          const { cluster } = await gateway.status();
          return cluster.nodes === nodes && cluster.redis === redis;
        }),
    };
  }

  return {
    proxy,
    prefix,
    addNode,
    async addNodes(count: number, options?: TestOptions) {
      const nodes: Awaited<ReturnType<typeof addNode>>[] = [];
      while (nodes.length < count) nodes.push(await addNode(options));
      return nodes;
    },
    async addProxy(url: string) {
      const added = await startProxy(url);
      closers.unshift(added.stop);
      return added;
    },
    sell: (amount: number, shop = 1) => clickhouse.sql(`INSERT INTO sales VALUES (${shop}, ${amount})`),
    queries: (view: string) => proxy.seen(`livehouse: ${view} */ SELECT`).length,
    /** Keeps ClickHouse's answers to one view back until `open` is called. */
    gate(view: string) {
      const waiting: (() => void)[] = [];
      proxy.beforeResponse(({ sql }) => {
        if (sql.includes(`livehouse: ${view} `)) return new Promise<void>((resolve) => waiting.push(resolve));
      });
      return {
        waiting,
        open() {
          proxy.beforeResponse();
          for (const resolve of waiting) resolve();
        },
      };
    },
    async close() {
      for (const close of closers.reverse()) await close();
    },
  };
}
