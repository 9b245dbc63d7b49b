import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { createClient } from 'graphql-ws';
import { WebSocket } from 'ws';
import { startGateway } from '../test/support/gateway.ts';
import { startProxy } from '../test/support/proxy.ts';
import { type Figure, median } from './report.ts';
import { overRounds, reset, type Stage, timed } from './stage.ts';
import { REST_MS } from './viewers.ts';

const SHOPS = 200;
/** No other shop's number has these digits, so a query is known to be slow by its text. */
const SLOW_SHOP = 987_654;
const SLOW_MS = 8000;
const SETTLING_CHANGES = 6;

const VIEWS = 300;
const TABLES = 100;

/** The delay of a batch's shops, before and after one of them starts to take 8 s. */
export async function neighbour(stage: Stage): Promise<Figure[]> {
  const { clickhouse, options } = stage;
  await reset(stage);
  const proxy = await startProxy(clickhouse.url);
  const gateway = await startGateway(
    `type Subscription { orders(id: Int!): Int @live(batchBy: "id", incremental: false,
      sql: "SELECT id, count() FROM orders WHERE id IN {id:Array(UInt32)} GROUP BY id") }`,
    { clickhouseUrl: proxy.url, rateLimit: 'off', maxOperations: SHOPS + 1, onlyAnnounced: true },
  );
  const client = createClient({ url: gateway.url.replace('http', 'ws'), webSocketImpl: WebSocket });
  const watch = (id: number) => client.iterate({ query: `subscription { orders(id: ${id}) }` });
  const others = Array.from({ length: SHOPS }, (_, id) => watch(id));
  await Promise.all([watch(SLOW_SHOP), ...others].map((shop) => shop.next()));

  let orders = 0;
  async function hasOrders(shop: (typeof others)[number]): Promise<void> {
    const { data, extensions } = (await shop.next()).value;
    if (data.orders !== orders || extensions.live.stale) await hasOrders(shop);
  }
  async function delays(changes: number): Promise<number[]> {
    const times: number[] = [];
    while (times.length < changes) {
      await sleep(REST_MS);
      await clickhouse.sql(`INSERT INTO orders SELECT number, 1 FROM numbers(${SHOPS})`);
      orders++;
      times.push((await timed(() => Promise.all([gateway.notify('orders'), ...others.map(hasOrders)])))[0]);
    }
    return times;
  }

  const usualMs = median(await delays(options.rounds * 4));
  proxy.beforeResponse(({ body }) => (body.includes(`${SLOW_SHOP}`) ? sleep(SLOW_MS) : undefined));
  const settling = await delays(SETTLING_CHANGES);
  const besideMs = median(await delays(options.rounds * 4));
  await client.dispose();
  await gateway.close();
  await proxy.stop();
  return [
    { measure: 'Delay to the last of 200 shops', value: usualMs, unit: 'ms' },
    { measure: 'Beside a shop that takes 8 s, over that', value: besideMs / usualMs, unit: 'x', atMost: 2 },
    {
      measure: 'Changes that some shop got late before that',
      value: settling.filter((ms) => ms > SLOW_MS / 10).length,
      unit: `of ${SETTLING_CHANGES}`,
    },
  ];
}

/** A large schema, from reading its folder until the gateway is ready. */
export async function start(stage: Stage): Promise<Figure[]> {
  const { clickhouse } = stage;
  await clickhouse.sql('CREATE DATABASE many');
  for (let at = 0; at < TABLES; at++) {
    await clickhouse.sql(`CREATE TABLE many.t${at} (shop UInt32, n UInt32) ENGINE = MergeTree ORDER BY shop`);
  }
  const views = Array.from(
    { length: VIEWS },
    (_, at) =>
      `v${at}(shop: Int!): Int! @live(sql: "SELECT count() FROM many.t${at % TABLES} WHERE shop = {shop:UInt32} AND n > ${at}")`,
  );
  const value = await overRounds(stage, async () => {
    const [ms, gateway] = await timed(() =>
      startGateway(`type Subscription { ${views.join('\n')} }`, { clickhouseUrl: clickhouse.url }),
    );
    assert.equal((await gateway.status()).views.length, VIEWS);
    await gateway.close();
    return ms;
  });
  await clickhouse.sql('DROP DATABASE many SYNC');
  return [{ measure: `${VIEWS} views over ${TABLES} tables`, value, unit: 'ms' }];
}
