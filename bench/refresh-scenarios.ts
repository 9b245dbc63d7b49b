import assert from 'node:assert/strict';
import { readFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { createClient } from '@clickhouse/client';
import { dataOf, open, stayAwake } from './client.ts';
import { slowestHealthMs } from './fan-out.ts';
import { type Figure, median } from './report.ts';
import { type Contender, LIVEHOUSE, type Server, startServer, YOGA, YOGA_TUNED } from './server.ts';
import { overRounds, type Stage, timed } from './stage.ts';
import { addOrders, REST_MS, SHOP_FIELDS, shopAfter, Viewers } from './viewers.ts';

/** Each change is followed by the bare query, on the same table after the same rest, so the two times compare. */
export async function delay(stage: Stage): Promise<Figure[]> {
  await using server = await startServer(stage, LIVEHOUSE);
  await using direct = createClient({ url: stage.clickhouse.url });
  using viewers = await Viewers.of(stage, server, { subscribers: 1, rows: 20 });
  const query = await readFile(new URL('schema/shops.sql', import.meta.url), 'utf8');
  const [whole, bare]: [number[], number[]] = [[], []];
  await viewers.join(1);
  await sleep(REST_MS);
  await server.profiled('delay', async () => {
    while (whole.length < stage.options.rounds * 10) {
      whole.push(await viewers.change());
      bare.push((await timed(async () => (await direct.query({ query })).text()))[0]);
    }
  });
  return [
    { measure: 'Notification to the one subscriber', value: median(whole), unit: 'ms' },
    { measure: 'The same, less the query', value: median(whole) - median(bare), unit: 'ms', atMost: 5 },
  ];
}

async function requestsPerSecond(stage: Stage, contender: Contender, rows: number): Promise<number> {
  await using server = await startServer(stage, contender);
  await addOrders(stage, rows);
  await server.notify('orders');
  const shops = Array.from({ length: rows }, (_, id) => shopAfter(1, id));
  let answers = 0;
  let right = '';
  const connections = Array.from({ length: 32 }, () =>
    open(server.port, { transport: 'http', query: `{ shops { ${SHOP_FIELDS} } }` }, (json) => {
      if (json !== right) assert.deepEqual(dataOf(json), { shops });
      right = json;
      answers++;
    }),
  );
  stayAwake(() => connections.length > 0);
  const rate = await server.profiled(`query ${rows}`, () =>
    overRounds(stage, async () => {
      answers = 0;
      const [ms] = await timed(() => sleep(stage.options.roundMs));
      return (answers / ms) * 1000;
    }),
  );
  for (const connection of connections.splice(0)) connection.close();
  return rate;
}

export async function query(stage: Stage): Promise<Figure[]> {
  const figures: Figure[] = [];
  for (const [rows, atLeast] of [
    [20, 1],
    [1000, 3],
  ] as const) {
    const rateOf = (contender: Contender): Promise<number> => requestsPerSecond(stage, contender, rows);
    const [ours, tuned, yoga] = [await rateOf(LIVEHOUSE), await rateOf(YOGA_TUNED), await rateOf(YOGA)];
    figures.push(
      { measure: `Cached requests for ${rows} rows`, value: ours, unit: 'a second' },
      { measure: 'The same, over tuned Yoga', value: ours / tuned, unit: 'x', atLeast },
      { measure: 'The same, over plain Yoga', value: ours / yoga, unit: 'x' },
    );
  }
  return figures;
}

async function queriesRun({ url }: Server): Promise<number> {
  const metrics = await (await fetch(`${url}/metrics`)).text();
  return Number(/^livehouse_queries_total\{view="shops"\} (\d+)/m.exec(metrics)?.[1]);
}

/** 10,000 notifications a second, of which only a few announce a real change. */
export async function storm(stage: Stage): Promise<Figure[]> {
  const { rounds, roundMs } = stage.options;
  await using server = await startServer(stage, LIVEHOUSE);
  using viewers = await Viewers.of(stage, server, { subscribers: 100, rows: 20 });
  await viewers.join(100);
  const before = { cpuMicros: await server.ask('cpuMicros'), queries: await queriesRun(server) };
  const start = performance.now();
  const elapsedMs = (): number => performance.now() - start;
  let sent = 0;
  const timer = setInterval(() => {
    const pipeline = stage.redis.client.pipeline();
    for (const due = elapsedMs() * 10; sent < due; sent++) pipeline.publish('livehouse:insert', 'orders');
    void pipeline.exec();
  }, 1);
  const times: number[] = [];
  await server.profiled('storm', async () => {
    while (elapsedMs() < rounds * roundMs) times.push(await viewers.change());
  });
  const cpuPercent = ((await server.ask('cpuMicros')) - before.cpuMicros) / elapsedMs() / 10;
  const queryRate = (((await queriesRun(server)) - before.queries) / elapsedMs()) * 1000;
  const healthMs = await slowestHealthMs(server, viewers);
  clearInterval(timer);
  return [
    { measure: 'CPU, of one core', value: cpuPercent, unit: '%' },
    { measure: 'ClickHouse queries', value: queryRate, unit: 'a second' },
    { measure: 'A real change to the last subscriber', value: median(times), unit: 'ms' },
    { measure: 'Slowest /health', value: healthMs, unit: 'ms', atMost: 100 },
  ];
}
