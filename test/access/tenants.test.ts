import * as fc from 'fast-check';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { applyUpdate } from '../../src/client/index.ts';
import { startClickHouse } from '../support/clickhouse.ts';
import { post, TRANSPORTS } from '../support/clients.ts';
import { JWT_SECRET, signToken, startGateway } from '../support/gateway.ts';

/** Ids that fall together if they are trimmed, folded, read as numbers, unescaped or joined carelessly. */
const TENANTS = ['7', '07', '7 ', 'a', 'A', "a','7", 'a\\', '["7"]', '', '\\N'];

const SCHEMA = `
  type Order {
    id: Int!  note: String!  product: Int!
    name(tenant: String! @claim(name: "tenant")): String
      @lookup(from: "product", to: "id", sql: "SELECT id, name FROM products WHERE id IN {id:Array(UInt8)} AND tenant = {tenant:String}")
  }
  type Share { share: Int! }
  input OrderInput { id: Int! note: String! product: Int! tenant: String! @claim(name: "tenant") }
  type Mutation { add(rows: [OrderInput!]!, idempotencyKey: String): Int! @insert(table: "orders") }
  type Subscription {
    plain(tenant: String! @claim(name: "tenant")): [Order!]!
      @live(throttle: "10ms", sql: "SELECT id, note, product FROM orders WHERE tenant = {tenant:String} ORDER BY id")
    batched(tenant: String! @claim(name: "tenant")): [Order!]! @live(throttle: "10ms", batchBy: "tenant", key: ["id"],
      sql: "SELECT tenant, id, note, product FROM orders WHERE tenant IN {tenant:Array(String)} ORDER BY id")
    fragile(tenant: String! @claim(name: "tenant")): [Share!]! @live(batchBy: "tenant",
      sql: "SELECT tenant, intDiv(1, id) AS share FROM products WHERE tenant IN {tenant:Array(String)} ORDER BY id")
    fed(tenant: String! @claim(name: "tenant")): [Order!]! @feed(cursor: ["ts", "id"], grace: "1m",
      sql: "SELECT ts, id, note, product FROM orders WHERE tenant = {tenant:String}")
  }`;
const ROW = '{ id note name }';
const BROKEN_TENANT = '07';

/** For each way to watch, the subscription and the rows that its messages add up to. */
const WATCHES = {
  plain: [`subscription { v: plain ${ROW} }`, (values) => values.at(-1)],
  batched: [`subscription { v: batched ${ROW} }`, (values) => values.at(-1)],
  diffs: [
    `subscription { v: batchedUpdates { version baseVersion upserts ${ROW} deletes { id } order { id } } }`,
    (values) => values.reduce((held, update) => applyUpdate(held, update, ['id']), undefined)?.rows,
  ],
  feed: [
    `subscription { v: fedUpdates(last: 100) { cursor data ${ROW} } }`,
    (values) => values.flatMap(({ data }) => data).sort((a, b) => a.id - b.id),
  ],
};

let clickhouse: Awaited<ReturnType<typeof startClickHouse>>;
let gateway: Awaited<ReturnType<typeof startGateway>>;
let tokens: string[];

beforeAll(async () => {
  clickhouse = await startClickHouse();
  await clickhouse.sql(`CREATE TABLE orders (tenant String, id UInt32, note String, product UInt8, ts DateTime64(3) DEFAULT now64(3))
    ENGINE = MergeTree ORDER BY ts SETTINGS non_replicated_deduplication_window = 1000`);
  await clickhouse.sql('CREATE TABLE products (tenant String, id UInt8, name String) ENGINE = Memory');
  const products = TENANTS.flatMap((tenant, who) =>
    (tenant === BROKEN_TENANT ? [0, 1] : [1]).map((id) => ({ tenant, id, name: `of ${who}` })),
  );
  await clickhouse.insert(
    'INSERT INTO products FORMAT JSONEachRow',
    products.map((row) => JSON.stringify(row)).join('\n'),
  );
  gateway = await startGateway(SCHEMA, {
    clickhouseUrl: clickhouse.url,
    jwtSecret: JWT_SECRET,
    rateLimit: 'off',
  });
  tokens = await Promise.all(TENANTS.map((tenant) => signToken({ tenant })));
});
afterAll(async () => {
  await gateway.close();
  await clickhouse.stop();
});

function subscribe(who: number, transport: string, query: string, variables?: object) {
  const client = TRANSPORTS[transport](gateway.url, { token: tokens[who] });
  onTestFinished(client.close);
  return client.subscribe(query, variables);
}

test('promise 8: tenants whose ids collide see only their own, through caches, batches, lookups, diffs, feeds and inserts', async () => {
  const who = fc.nat(TENANTS.length - 1);
  const action = fc.oneof(
    fc.record({ type: fc.constant('insert'), who, id: fc.nat(5) }),
    fc.record({ type: fc.constant('query'), who, view: fc.constantFrom('plain', 'batched') }),
    fc.record({
      type: fc.constant('watch'),
      who,
      way: fc.constantFrom(...Object.keys(WATCHES)),
      transport: fc.constantFrom(...Object.keys(TRANSPORTS)),
    }),
  );
  const stored = TENANTS.map(() => new Set<number>());
  const rowsOf = (tenant: number) =>
    [...stored[tenant]].sort().map((id) => ({ id, note: `by ${tenant}`, name: `of ${tenant}` }));
  const watchers = [];

  for (const step of await fc.sample(action, { seed: 8, numRuns: 200, unbiased: true })) {
    const token = tokens[step.who];
    if (step.type === 'insert') {
      // Every tenant uses the same ids and the same idempotency keys.
      const add = `mutation { add(idempotencyKey: "${step.id}", rows: [{ id: ${step.id}, product: 1, note: "by ${step.who}" }]) }`;
      expect(await post(gateway.url, add, {}, { token })).toEqual({ data: { add: 1 } });
      stored[step.who].add(step.id);
    } else if (step.type === 'query') {
      expect((await post(gateway.url, `{ v: ${step.view} ${ROW} }`, {}, { token })).data.v).toEqual(
        rowsOf(step.who),
      );
    } else {
      watchers.push({ ...step, operation: subscribe(step.who, step.transport, WATCHES[step.way][0]) });
    }
  }

  for (const { who, way, operation } of watchers) {
    await expect
      .poll(() => WATCHES[way][1](operation.results.map(({ data }) => data.v)))
      .toEqual(rowsOf(who));
    const owners = [...JSON.stringify(operation.results).matchAll(/"(?:by|of) (\d+)"/g)].map(([, owner]) =>
      Number(owner),
    );
    expect(owners.filter((owner) => owner !== who)).toEqual([]);
  }
  expect(new Set(watchers.map(({ way, transport }) => way + transport)).size).toBe(12);
});

test('a row cannot name its own tenant', async () => {
  const rows = [{ id: 1, product: 1, note: '', tenant: 'a' }];
  const add = 'mutation ($rows: [OrderInput!]!) { add(rows: $rows) }';
  const { errors } = await post(gateway.url, add, { rows }, { token: tokens[0] });
  expect(errors).toMatchObject([
    { message: expect.stringContaining('unknown field "tenant"'), extensions: { code: 'BAD_USER_INPUT' } },
  ]);
});

test("promise 8: one tenant's cursor is of no use to another", async () => {
  const { cursor } = (await subscribe(0, 'SSE', WATCHES.feed[0]).next()).data.v;
  const resume = (who) =>
    subscribe(who, 'SSE', 'subscription ($after: String) { fedUpdates(after: $after) { cursor } }', {
      after: cursor,
    }).next();
  expect((await resume(0)).errors).toBeUndefined();
  expect((await resume(1)).errors[0].extensions.code).toBe('BAD_USER_INPUT');
});

test("promise 8: one tenant's failure stays its own", async () => {
  const results = await Promise.all(
    TENANTS.map((_, who) => subscribe(who, 'WebSocket', 'subscription { fragile { share } }').next()),
  );
  expect(results.map(({ data, errors }) => errors?.[0].extensions.code ?? data.fragile)).toEqual(
    TENANTS.map((tenant) => (tenant === BROKEN_TENANT ? 'QUERY_FAILED' : [{ share: 1 }])),
  );
});
