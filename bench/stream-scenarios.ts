import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { createClient } from '@clickhouse/client';
import { dataOf } from './client.ts';
import { Crowd } from './crowd.ts';
import type { Figure } from './report.ts';
import { LIVEHOUSE, post, startServer } from './server.ts';
import { overRounds, type Stage, timed } from './stage.ts';
import { addOrders, REST_MS, SHOP_FIELDS, shopAfter } from './viewers.ts';

export async function diff(stage: Stage): Promise<Figure[]> {
  await using server = await startServer(stage, LIVEHOUSE);
  using crowd = new Crowd(server.port);
  await addOrders(stage, 1000);
  await server.notify('orders');
  const fields = [
    `shops { ${SHOP_FIELDS} }`,
    `shopsUpdates { version baseVersion upserts { ${SHOP_FIELDS} } deletes { id } order { id } }`,
  ];
  await crowd.join(2, (at) => ({ transport: 'websocket', query: `subscription { ${fields[at]} }` }));
  await addOrders(stage, 1);
  await server.notify('orders');
  const messages = (await crowd.receive()).sort((a, b) => a.subscriber - b.subscriber);
  const [whole = '', changes = ''] = messages.map(({ json }) => json);
  const shops = Array.from({ length: 1000 }, (_, id) => shopAfter(id === 0 ? 2 : 1, id));
  assert.deepEqual(dataOf(whole), { shops });
  assert.deepEqual(dataOf(changes), {
    shopsUpdates: { version: 2, baseVersion: 1, upserts: shops.slice(0, 1), deletes: [], order: null },
  });
  const value = whole.length / changes.length;
  return [{ measure: 'One row of 1,000 changed, fewer bytes than whole', value, unit: 'x', atLeast: 100 }];
}

/** Times each burst from its notification to its last row. Parsing the rows is on the clock. */
export async function feed(stage: Stage): Promise<Figure[]> {
  const burst = Math.ceil(100_000 * stage.options.scale);
  await using server = await startServer(stage, LIVEHOUSE);
  using crowd = new Crowd(server.port);
  let next = 0;
  const insert = async (count: number): Promise<unknown> =>
    stage.clickhouse.sql(
      `INSERT INTO events SELECT now64(3), number, number + 0.25 FROM numbers(${next}, ${count})`,
    );
  function check(messages: readonly { json: string }[]): void {
    for (const { json } of messages) {
      for (const { id, amount } of dataOf<{ events: { id: number; amount: string }[] }>(json).events) {
        assert(id === next++ && amount === `${id}.25`, 'A row is missing, repeated or wrong');
      }
    }
  }

  await insert(1);
  const query = 'subscription { events(last: 1) { ts id amount } }';
  check(await crowd.join(1, () => ({ transport: 'websocket', query })));
  const value = await server.profiled('feed', () =>
    overRounds(stage, async () => {
      await sleep(REST_MS);
      const end = next + burst;
      await insert(burst);
      const [ms] = await timed(async () => {
        await server.notify('events');
        while (next < end) check(await crowd.receive());
      });
      return (burst / ms) * 1000;
    }),
  );
  return [{ measure: 'To one subscriber', value, unit: 'rows/s', atLeast: 50_000 }];
}

/** The direct writer uses ClickHouse's own client and synchronous inserts, which is its faster way. */
export async function insert(stage: Stage): Promise<Figure[]> {
  await using server = await startServer(stage, LIVEHOUSE);
  await using direct = createClient({
    url: stage.clickhouse.url,
    clickhouse_settings: { async_insert: 0, date_time_input_format: 'best_effort' },
  });
  const ts = new Date().toISOString();
  const rows = Array.from({ length: 1000 }, (_, id) => ({ ts, id, amount: `${id}.25` }));
  const query = 'mutation ($rows: [EventInput!]!) { addEvents(rows: $rows) }';
  let acknowledged = 0;

  const rowsPerSecond = (writers: number, write: () => Promise<unknown>): Promise<number> =>
    overRounds(stage, async () => {
      const [before, end] = [acknowledged, performance.now() + stage.options.roundMs];
      const writer = async (): Promise<void> => {
        for (; performance.now() < end; acknowledged += rows.length) await write();
      };
      const [ms] = await timed(() => Promise.all(Array.from({ length: writers }, writer)));
      return ((acknowledged - before) / ms) * 1000;
    });

  const figures: Figure[] = [];
  for (const [writers, who] of [
    [1, 'One writer'],
    [4, 'Four writers'],
  ] as const) {
    const bare = await rowsPerSecond(writers, () =>
      direct.insert({ table: 'events', values: rows, format: 'JSONEachRow' }),
    );
    const ours = await server.profiled(`insert ${writers}`, () =>
      rowsPerSecond(writers, async () =>
        dataOf(await post(`${server.url}/graphql`, { query, variables: { rows } })),
      ),
    );
    figures.push(
      { measure: who, value: ours, unit: 'rows/s' },
      { measure: `${who}, over inserting directly`, value: ours / bare, unit: 'x', atLeast: 0.6 },
    );
  }
  assert.equal(Number(await stage.clickhouse.sql('SELECT count() FROM events')), acknowledged);
  return figures;
}
