import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { composeServices as composeWithApollo } from '@apollo/composition';
import { buildSubgraphSchema } from '@apollo/subgraph';
import { createGatewayRuntime } from '@graphql-hive/gateway-runtime';
import { composeServices as composeWithGuild } from '@theguild/federation-composition';
import { parse } from 'graphql';
import { createYoga, maskError } from 'graphql-yoga';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { loadCatalog } from '../../src/catalog/load-catalog.ts';
import { printPublicSchema } from '../../src/catalog/print-schema.ts';
import { DEMO_SCHEMA } from '../../src/cli/demo/files.ts';
import { startClickHouse } from '../support/clickhouse.ts';
import { post, sseClient } from '../support/clients.ts';
import { JWT_SECRET, signToken, startGateway, withoutEvery } from '../support/gateway.ts';
import { startProxy } from '../support/proxy.ts';

const VIEWS = `
  type Product @key(fields: "id") {
    id: Int!
    sales(shop: Int! @claim(name: "shop")): Sales @lookup(from: "id", to: "product_id", sql: """
      SELECT product_id, sum(amount) AS revenue FROM orders
      WHERE shop_id = {shop:UInt32} AND product_id IN {product_id:Array(UInt32)} GROUP BY product_id""")
  }
  type Sales { revenue: Decimal! }
  type Sale { ts: DateTime!  productId: Int! }
  type Subscription {
    bestSellers(shop: Int! @claim(name: "shop")): [Product!]! @live(key: ["id"], incremental: false, sql: """
      SELECT product_id AS id FROM orders WHERE shop_id = {shop:UInt32}
      GROUP BY id ORDER BY sum(amount) DESC, id LIMIT 2""")
    sales: [Sale!]! @feed(cursor: ["ts", "product_id"], grace: "1s", sql: "SELECT ts, product_id FROM orders")
  }`;

const BOARD = `
  type Shop {
    revenue: Decimal! @live(sql: "SELECT sum(amount) FROM orders WHERE shop_id = {shop:UInt32}")
    sold(top: Int!): [Product!]! @live(sql: "SELECT product_id AS id FROM orders WHERE shop_id = {shop:UInt32} ORDER BY amount DESC LIMIT {top:UInt8}")
  }
  type Subscription {
    board(shop: Int! @claim(name: "shop")): Shop! @board
  }`;

const CATALOGUE = parse(`
  extend schema @link(url: "https://specs.apollo.dev/federation/v2.4", import: ["@key"])
  type Product @key(fields: "id") { id: Int!  name: String! }
  type Query { products: [Product!]! }`);
const IDS = Array.from({ length: 100 }, (_, index) => index + 1);

const COMPOSERS = { Apollo: composeWithApollo, 'The Guild': composeWithGuild };
/** Hive Gateway's settings for each way of reaching Livehouse, as in docs/federation.md. */
const UPSTREAMS = {
  SSE: {},
  WebSocket: {
    livehouse: {
      options: {
        subscriptions: {
          kind: 'ws',
          options: { connectionParams: { token: '{context.headers.authorization}' } },
        },
      },
    },
  },
};

const CODES =
  /^(UNAUTHENTICATED|FORBIDDEN|BAD_USER_INPUT|RATE_LIMITED|UNAVAILABLE|QUERY_FAILED|RESULT_TOO_LARGE)$/;

const stops: (() => unknown)[] = [];
let clickhouse: Awaited<ReturnType<typeof startClickHouse>>;
let wire: Awaited<ReturnType<typeof startProxy>>;
let livehouse: Awaited<ReturnType<typeof startGateway>>;
let sdl: string;
let catalogueUrl: string;

async function listen(handler: RequestListener) {
  const server = createServer(handler).listen(0, '127.0.0.1');
  await once(server, 'listening');
  stops.push(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}/graphql`;
}

function compose(composer: keyof typeof COMPOSERS, subgraph = sdl) {
  const { errors, supergraphSdl } = COMPOSERS[composer]([
    { name: 'livehouse', url: livehouse.url, typeDefs: parse(subgraph) },
    { name: 'catalogue', url: catalogueUrl, typeDefs: CATALOGUE },
  ]);
  expect(errors).toBeUndefined();
  return supergraphSdl as string;
}

function startHive(supergraph: string, upstream: keyof typeof UPSTREAMS) {
  const hive = createGatewayRuntime({
    supergraph,
    logging: false,
    propagateHeaders: {
      fromClientToSubgraphs: ({ request }) => ({ authorization: request.headers.get('authorization') }),
    },
    maskedErrors: {
      maskError: (error, message) => (CODES.test(error.extensions?.code) ? error : maskError(error, message)),
    },
    transportEntries: UPSTREAMS[upstream],
  });
  stops.push(() => hive.dispose());
  return listen(hive);
}

async function sell(values: string) {
  await clickhouse.sql(`INSERT INTO orders (shop_id, product_id, amount) ${values}`);
  await livehouse.notify('orders');
}

beforeAll(async () => {
  clickhouse = await startClickHouse();
  stops.push(clickhouse.stop);
  await clickhouse.sql(`
    CREATE TABLE orders (ts DateTime64(3) DEFAULT now64(3), shop_id UInt32, product_id UInt32, amount Decimal(18, 2))
    ENGINE = MergeTree ORDER BY ts`);
  wire = await startProxy(clickhouse.url);
  stops.push(wire.stop);
  livehouse = await startGateway(
    { 'views.graphql': withoutEvery(VIEWS), 'board.graphql': BOARD },
    {
      clickhouseUrl: wire.url,
      jwtSecret: JWT_SECRET,
      onlyAnnounced: true,
    },
  );
  stops.push(livehouse.close);
  const { data } = await post(livehouse.url, '{ _service { sdl } }', {}, { token: await signToken({}) });
  sdl = data._service.sdl;

  const resolvers = {
    Query: { products: () => IDS.map((id) => ({ id })) },
    Product: { name: ({ id }) => `Product ${id}` },
  };
  const schema = buildSubgraphSchema([{ typeDefs: CATALOGUE, resolvers }]);
  catalogueUrl = await listen(createYoga({ schema, logging: false }));
});
afterAll(async () => {
  for (const stop of stops.reverse()) await stop();
});

describe.each(['Apollo', 'The Guild'] as const)('composition by %s', (composer) => {
  test('takes what _service gives, which has no SQL and no claim', () => {
    const supergraph = compose(composer);
    expect(supergraph).toMatch(/bestSellers: \[Product!\]!/);
    expect(supergraph).toMatch(/bestSellersUpdates: BestSellersUpdate!/);
    expect(sdl).not.toMatch(/SELECT|@live|@lookup|@board|@feed|@claim|shop/);
  });

  test('takes the schema printed without a database', () => {
    expect(compose(composer, printPublicSchema(loadCatalog(livehouse.folder.path), { subgraph: true }))).toBe(
      compose(composer),
    );
  });

  test('takes a schema that uses no federation directive', () => {
    const demo = printPublicSchema(loadCatalog(DEMO_SCHEMA), { subgraph: true });
    expect(compose(composer, demo.replace(/\bProduct\b/g, 'Item'))).toContain('addOrders(');
  });
});

describe.each([
  ['SSE', 'Apollo', 10],
  ['WebSocket', 'The Guild', 20],
] as const)('Hive Gateway over %s, with a supergraph by %s', (upstream, composer, firstShop) => {
  const BEST = 'subscription { bestSellers { name sales { revenue } } }';
  const product = (id: number, revenue: string) => ({ name: `Product ${id}`, sales: { revenue } });
  let url: string;

  beforeAll(async () => {
    url = await startHive(compose(composer), upstream);
  });

  async function subscribe(shop: number, query = BEST) {
    const client = sseClient(url, { token: await signToken({ shop }) });
    onTestFinished(client.close);
    return client.subscribe(query);
  }

  test('pushes entities with fields from both subgraphs, also to a late joiner, who costs no query', async () => {
    const shop = firstShop;
    await sell(`VALUES (${shop}, 1, 10.25)`);
    const early = await subscribe(shop);
    expect((await early.next()).data).toEqual({ bestSellers: [product(1, '10.25')] });
    await sell(`VALUES (${shop}, 2, 20.75)`);
    const both = { bestSellers: [product(2, '20.75'), product(1, '10.25')] };
    expect((await early.next()).data).toEqual(both);

    const queries = wire.requests.length;
    const late = await subscribe(shop);
    expect((await late.next()).data).toEqual(both);
    expect(wire.requests.slice(queries)).toEqual([]);
  });

  test("pushes a board's panels together, with their entities", async () => {
    const shop = firstShop + 7;
    await sell(`VALUES (${shop}, 1, 5)`);
    const board = await subscribe(
      shop,
      'subscription { board { revenue best: sold(top: 1) { name } sold(top: 2) { id } } }',
    );
    await board.next();
    await sell(`VALUES (${shop}, 2, 7)`);
    expect((await board.next()).data.board).toEqual({
      revenue: '12',
      best: [{ name: 'Product 2' }],
      sold: [{ id: 2 }, { id: 1 }],
    });
  });

  test('passes diffs and the stale flag through', async () => {
    const shop = firstShop + 1;
    await sell(`VALUES (${shop}, 1, 5)`);
    const updates = await subscribe(
      shop,
      'subscription { u: bestSellersUpdates { stale baseVersion upserts { name } } }',
    );
    expect((await updates.next()).data.u).toEqual({
      stale: false,
      baseVersion: null,
      upserts: [{ name: 'Product 1' }],
    });
    await sell(`VALUES (${shop}, 2, 1)`);
    expect((await updates.next()).data.u).toEqual({
      stale: false,
      baseVersion: 1,
      upserts: [{ name: 'Product 2' }],
    });

    await livehouse.admin('hold', { table: 'orders', for: '1m' });
    onTestFinished(async () => void (await livehouse.admin('release', { table: 'orders' })));
    expect((await updates.next()).data.u).toMatchObject({ stale: true, upserts: [] });
  });

  test("promise 8: each client sees its own token's rows, and one without a token sees none", async () => {
    const shop = firstShop + 2;
    await sell(`VALUES (${shop}, 1, 1.11), (${shop + 1}, 1, 2.22)`);
    const [one, other] = await Promise.all([subscribe(shop), subscribe(shop + 1)]);
    expect((await one.next()).data).toEqual({ bestSellers: [product(1, '1.11')] });
    expect((await other.next()).data).toEqual({ bestSellers: [product(1, '2.22')] });

    const anonymous = sseClient(url);
    onTestFinished(anonymous.close);
    const refusal = await anonymous.subscribe(BEST).next();
    // Hive Gateway masks the errors that end an operation on a WebSocket.
    expect(refusal.errors[0].extensions.code).toBe(
      upstream === 'SSE' ? 'UNAUTHENTICATED' : 'INTERNAL_SERVER_ERROR',
    );
    expect(refusal.data ?? null).toBeNull();
  });

  test('promise 4: 100 entities resolve with one ClickHouse query', async () => {
    const shop = firstShop + 4;
    await sell(`SELECT ${shop}, number, number + 0.25 FROM numbers(1, 100)`);
    const token = await signToken({ shop });
    const { data } = await post(url, '{ products { name sales { revenue } } }', {}, { token });

    expect(data.products).toEqual(IDS.map((id) => product(id, `${id}.25`)));
    expect(wire.seen(new RegExp(`name="param_shop"\\s+${shop}\\s`))).toHaveLength(1);
  });
});

test("promise 5: Hive Gateway's clients are told when Livehouse shuts down", async () => {
  const leaving = await startGateway(VIEWS, { clickhouseUrl: wire.url, jwtSecret: JWT_SECRET });
  const url = await startHive(compose('Apollo').replace(livehouse.url, leaving.url), 'SSE');
  const client = sseClient(url, { token: await signToken({ shop: 99 }) });
  onTestFinished(client.close);
  const best = client.subscribe('subscription { bestSellers { id } }');
  await best.next().finally(leaving.close);
  expect((await best.next()).errors[0].extensions.code).toBe('UNAVAILABLE');
});
