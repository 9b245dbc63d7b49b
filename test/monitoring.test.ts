import { readFileSync } from 'node:fs';
import { trace } from '@opentelemetry/api';
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-base';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { EVENTS, OWN, startNode, view } from './changes/tenants.ts';
import { startClickHouse, type TestClickHouse } from './support/clickhouse.ts';
import { runCommand } from './support/command.ts';
import { ADMIN_TOKEN } from './support/gateway.ts';
import { startRedis } from './support/redis.ts';
import { until } from './support/wait.ts';

const SCHEMA = `type Event { id: BigInt! }
  type Subscription {
    ${view('total', `SELECT count() + throwIf(max(site) = 13, 'unlucky') ${OWN}`)}
    slow(seconds: Float!, note: String! = ""): Int! @live(sql: "SELECT sleep({seconds:Float64}) + length({note:String})")
    log(tenant: Int!): [Event!]! @feed(cursor: ["ts", "id"], grace: "5s", sql: "SELECT ts, id ${OWN}")
  }`;

let clickhouse: TestClickHouse;
beforeAll(async () => {
  clickhouse = await startClickHouse();
});
beforeEach(() => clickhouse.sql(EVENTS));
afterAll(() => clickhouse.stop());

const add = (tenant: number, rows = 1, site = 0) =>
  clickhouse.sql(`INSERT INTO events (tenant, site) SELECT ${tenant}, ${site} FROM numbers(${rows})`);
const statusOf = async (node, name: string) => (await node.status()).views.find((one) => one.name === name);

describe('the status', () => {
  test("has each view's load, and agrees with the metrics", async () => {
    const node = await startNode(SCHEMA, clickhouse.readonlyUrl);
    const [first] = await Promise.all(
      ['total(tenant: 1)', 'total(tenant: 1)', 'total(tenant: 2)'].map(node.watch),
    );
    await node.settle();
    await add(1, 5000);
    await first.shows(5000);
    const total = await statusOf(node, 'total');
    expect(total).toMatchObject({ subscribers: 3, instances: 2, staleInstances: 0, lastError: null });
    expect([total.refreshes >= 3, total.skippedRefreshes >= 1, total.rowsRead >= 5000]).toEqual([
      true,
      true,
      true,
    ]);
    expect(Math.min(total.bytesRead, total.querySeconds, total.queueSeconds)).toBeGreaterThan(0);
    expect(await node.metric('livehouse_read_rows_total{view="total"}')).toBe(total.rowsRead);
    const own = total.costliest.find(({ arguments: { tenant } }) => tenant === '1');
    expect([own.subscribers, own.rowsRead >= 5000]).toEqual([2, true]);
  });

  test('is printed for a person, with the costliest instances first and no control character', async () => {
    const node = await startNode(SCHEMA, clickhouse.url);
    for (const args of ['seconds: 0', 'seconds: 1, note: "店\\u001b[2J"']) await node.watch(`slow(${args})`);
    const total = await node.watch('total(tenant: 1)');
    await add(1, 1, 13);
    await total.shows(0, true);
    const env = { LIVEHOUSE_ADMIN_TOKEN: ADMIN_TOKEN, LIVEHOUSE_PORT: new URL(node.url).port };
    const { stdout } = await runCommand(['status'], { env });
    expect(stdout).toMatch(/^View +Subscribers +Instances +Stale.*\nslow +2 +2 +0 +2 /m);
    expect(stdout).toMatch(/^slow\n {2}1\.\d\d s and .*: seconds = 1, note = '店 \[2J'\n.*seconds = 0/m);
    expect(stdout).toMatch(/^total\n {2}1 stale: the refresh has failed\n {2}Last error, at .*unlucky/m);
    expect((await runCommand(['status'])).stderr).toMatch(/^No gateway: set LIVEHOUSE_ADMIN_TOKEN/);
  });
});

test.each(['total(tenant: $)', 'log(tenant: $) { id }'])(
  'promise 5: %s logs one line when its instances turn stale, and one when they have recovered',
  async (field) => {
    const [view] = field.split('(');
    const node = await startNode(SCHEMA, clickhouse.url);
    const all = await Promise.all([1, 2, 3].map((tenant) => node.watch(field.replace('$', `${tenant}`))));
    const lines = () => node.logs.filter((line) => line.view === view && /stale/.test(line.msg));
    await node.admin('hold', { table: 'events' });
    expect((await statusOf(node, view)).staleReasons).toEqual({ held: 3 });
    await node.admin('release', { table: 'events' });
    await until(() => lines().length > 1);
    node.proxy.cut();
    await until(() => all.every(({ last }) => last.extensions.live.stale));
    node.proxy.restore();
    await until(() => lines().length > 3);
    expect(lines()).toMatchObject([
      { msg: 'the view is stale', reason: 'a table is on hold' },
      { msg: 'the view is no longer stale', subscribers: 3 },
      { msg: 'the view is stale', reason: 'ClickHouse is not answering' },
      { msg: 'the view is no longer stale' },
    ]);
  },
);

test.each(['grafana-dashboard.json', 'alerts.yml'])('every metric in %s exists', async (file) => {
  const redis = await startRedis();
  onTestFinished(redis.stop);
  const node = await startNode(SCHEMA, clickhouse.url, { redisUrl: redis.url });
  const served = await (await fetch(`${node.origin}/metrics`)).text();
  const names = readFileSync(new URL(`../monitoring/${file}`, import.meta.url), 'utf8').match(
    /livehouse_\w+/g,
  );
  expect(names.length).toBeGreaterThan(5);
  expect(names.filter((name) => !served.includes(`# TYPE ${name.replace(/_(bucket|sum)$/, '')} `))).toEqual(
    [],
  );
});

describe('OpenTelemetry', () => {
  function record() {
    const exporter = new InMemorySpanExporter();
    trace.setGlobalTracerProvider(
      new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }),
    );
    onTestFinished(() => trace.disable());
    return exporter;
  }

  test.each(['total(tenant: 1)', 'log(tenant: 1) { id }'])(
    'a refresh of %s is one trace, whatever its audience, and ClickHouse is told of it',
    async (field) => {
      const [view] = field.split('(');
      const node = await startNode(SCHEMA, clickhouse.url);
      const viewers = await Promise.all(Array(20).fill(field).map(node.watch));
      await node.settle();
      expect(node.proxy.requests.filter(({ headers }) => headers.traceparent)).toEqual([]);
      const exporter = record();
      node.forget();
      await add(1);
      await until(() => viewers.every(({ results }) => results.length > 1));
      const root = await until(() =>
        exporter.getFinishedSpans().find(({ name }) => name === `refresh ${view}`),
      );
      const { traceId, spanId } = root.spanContext();
      const steps = exporter.getFinishedSpans().filter((span) => span.parentSpanContext?.spanId === spanId);
      expect(steps.map(({ name }) => name).join(' ')).toMatch(/^change( queue query){1,2} delivery$/);
      expect(root.attributes).toEqual({ 'livehouse.view': view, 'livehouse.instances': 1 });
      expect(node.sent(view)[0].headers.traceparent).toBe(
        `00-${traceId}-${steps[2].spanContext().spanId}-01`,
      );
    },
  );

  test("a failure marks its spans, without ClickHouse's message", async () => {
    const exporter = record();
    await add(1, 1, 13);
    await (await startNode(SCHEMA, clickhouse.url)).watch('total(tenant: 1)');
    await until(() => exporter.getFinishedSpans().some(({ name }) => name === 'refresh total'));
    const failed = exporter.getFinishedSpans().filter(({ status }) => status.code === 2);
    expect(failed.slice(0, 2).map(({ name, status }) => [name, status.message])).toEqual(
      ['query', 'refresh total'].map((name) => [name, 'The query failed. The cause is in the log.']),
    );
  });
});
