import { beforeEach, describe, expect, test } from 'vitest';
import { post } from '../support/clients.ts';
import { range, serve, useClickHouse } from '../support/streams.ts';
import { until } from '../support/wait.ts';

const clickhouse = useClickHouse();

const SCHEMA = `
  type Country { name: String! }
  type Shop @key(fields: "id") {
    id: Int!  name: String!  code: String!
    country: Country @lookup(from: "code", to: "code", sql: "SELECT * FROM countries WHERE code IN {code:Array(String)}")
    products(first: Int! = 100): [Product!]! @lookup(from: "id", to: "shopId", sql: """
      SELECT id, name, shop_id FROM products WHERE shop_id IN {shopId:Array(UInt32)}
      ORDER BY id LIMIT {first:UInt32} BY shop_id""")
  }
  type Product {
    id: Int!  name: String!  shopId: Int!
    shop: Shop @lookup(from: "shopId", to: "id", sql: "SELECT * FROM shops WHERE id IN {id:Array(UInt32)}")
  }
  type Place {
    shopId: Int
    shop: Shop @lookup(from: "shopId", to: "id", sql: "SELECT * FROM shops WHERE id IN {id:Array(UInt32)}")
  }
  type Sale {
    id: Int!  productId: Int  shopId: Int!  stops: [Place!]!
    product: Product @lookup(from: "productId", to: "id", sql: "SELECT * FROM products WHERE id IN {id:Array(UInt32)}")
    productName: String @lookup(from: "productId", to: "id", sql: "SELECT id, name FROM products WHERE id IN {id:Array(UInt32)}")
    shop: Shop @lookup(from: "shopId", to: "id", sql: "SELECT * FROM shops WHERE id IN {id:Array(UInt32)}")
    outlet: Shop @lookup(from: "id", to: "id", sql: "SELECT * FROM shops WHERE id IN {id:Array(UInt32)}")
  }
  type Visit {
    token: ID!
    n: Int @lookup(from: "token", to: "token", sql: "SELECT token, n FROM visits WHERE token IN {token:Array(UUID)}")
  }
  type Subscription {
    sales: [Sale!]! @live(sql: "SELECT * FROM sales ORDER BY id")
    salesOf(shopId: Int!): [Sale!]! @live(batchBy: "shopId", sql: "SELECT * FROM sales WHERE shop_id IN {shopId:Array(UInt32)} ORDER BY id")
    visits: [Visit!]! @live(sql: "SELECT token FROM visits ORDER BY n")
  }`;

beforeEach(async () => {
  const tables = {
    'countries (code String, name String)': "('cn', 'China'), ('pt', 'Portugal')",
    'shops (id UInt32, name String, code String)': "(1, 'Tea', 'cn'), (2, 'Cork', 'pt')",
    'products (id UInt32, name String, shop_id UInt32)':
      "(10, 'Oolong', 1), (11, 'Pu-erh', 1), (20, 'Stopper', 2)",
    'sales (id UInt32, product_id Nullable(Int32), shop_id UInt32, stops Array(Tuple(shop_id Nullable(UInt32))))':
      '(1, 10, 1, [(2), (NULL)]), (2, 20, 2, []), (3, NULL, 1, []), (4, 99, 1, []), (5, -1, 1, [])',
    'visits (token UUID, n UInt32)': '(generateUUIDv4(), 0)',
  };
  for (const [table, rows] of Object.entries(tables)) {
    await clickhouse.sql(`CREATE OR REPLACE TABLE ${table} ENGINE = Memory`);
    await clickhouse.sql(`INSERT INTO ${table.split(' ')[0]} VALUES ${rows}`);
  }
});

describe('@lookup', () => {
  test('joins an object, a value or a list; a key that is null, unknown or out of range finds nothing', async () => {
    const gateway = await serve(clickhouse, SCHEMA);
    const { data } = await post(
      gateway.url,
      '{ sales { product { name } productName shop { products { id } } } }',
    );
    const tea = { products: [{ id: 10 }, { id: 11 }] };
    expect(data.sales).toEqual([
      { product: { name: 'Oolong' }, productName: 'Oolong', shop: tea },
      { product: { name: 'Stopper' }, productName: 'Stopper', shop: { products: [{ id: 20 }] } },
      ...Array(3).fill({ product: null, productName: null, shop: tea }),
    ]);
  });

  test('joins inside nested objects, and keeps apart aliases with different arguments', async () => {
    const gateway = await serve(clickhouse, SCHEMA);
    const query =
      '{ sales { stops { shop { name } } shop { one: products(first: 1) { id } all: products { id } } } }';
    expect((await post(gateway.url, query)).data.sales[0]).toEqual({
      stops: [{ shop: { name: 'Cork' } }, { shop: null }],
      shop: { one: [{ id: 10 }], all: [{ id: 10 }, { id: 11 }] },
    });
  });

  test('promise 4: a refresh makes one query a lookup, whatever the rows, subscribers and selections', async () => {
    const gateway = await serve(clickhouse, SCHEMA, { onlyAnnounced: true });
    const selections = ['id', 'shop { name }', 'shop { country { name } }', 'outlet { country { name } }'];
    const all = range(40).map((at) =>
      gateway.subscribe(`subscription { salesOf(shopId: ${1 + (at % 2)}) { ${selections[(at >> 1) % 4]} } }`),
    );
    await until(() => all.every(({ last }) => last));
    const before = await gateway.queries('salesOf');

    await gateway.insert('sales', 'SELECT 100 + number, 10, 1 + number % 2, [] FROM numbers(500)');
    await until(() => all.every(({ last }) => last.data.salesOf.length > 250));
    // The view, Sale.shop, Sale.outlet, and Shop.country once for both of its parents.
    expect((await gateway.queries('salesOf')) - before).toBe(4);
    expect(all[0].last.data.salesOf[0]).toEqual({ id: 1 });
    expect(all[5].last.data.salesOf[0]).toEqual({ shop: { country: { name: 'Portugal' } } });
  });

  test("promise 6: a lookup that one client's arguments make slow delays no one else", async () => {
    const slow = `extend type Sale { slow(rows: Int! = 0): Int @lookup(from: "id", to: "id", sql: """
      SELECT id, (SELECT count() FROM numbers({rows:UInt32}) WHERE NOT sleepEachRow(1) SETTINGS max_block_size = 1) AS n
      FROM sales WHERE id IN {id:Array(UInt32)}""") }`;
    const gateway = await serve(clickhouse, SCHEMA + slow, { queryTimeout: '10m' });
    const sales = gateway.subscribe('subscription { sales { id slow } }');
    await sales.next();
    const greedy = gateway.subscribe('subscription { sales { slow(rows: 500) } }');
    await expect
      .poll(() => clickhouse.sql('SELECT count() FROM system.processes WHERE elapsed > 0.5'))
      .toBe('1');
    await gateway.insert('sales', 'VALUES (6, 10, 1, [])');
    expect((await sales.next()).data.sales).toHaveLength(6);
    expect(greedy.results).toEqual([]);
  });

  test('a column that a join has qualified fills the field of its own name', async () => {
    const sql = 'SELECT s.id, p.name FROM shops s JOIN products p ON p.shop_id = s.id WHERE p.id = 20';
    const gateway = await serve(
      clickhouse,
      `type Row { id: Int! name: String! } type Subscription { v: Row @live(sql: "${sql}") }`,
    );
    expect((await post(gateway.url, '{ v { id name } }')).data.v).toEqual({ id: 2, name: 'Stopper' });
  });

  test('promise 1: a change in a nested table reaches those who select it, and no one else', async () => {
    const gateway = await serve(clickhouse, SCHEMA);
    const nested = gateway.subscribe('subscription { sales { product { shop { country { name } } } } }');
    const plain = gateway.subscribe('subscription { sales { product { name } } }');
    await Promise.all([nested.next(), plain.next()]);
    await clickhouse.sql(
      "ALTER TABLE countries UPDATE name = '中国' WHERE code = 'cn' SETTINGS mutations_sync = 1",
    );
    await gateway.notify('countries');
    await nested.until(({ data }) => data.sales[0].product.shop.country.name === '中国');
    expect(plain.results).toHaveLength(1);
  });

  test('10,000 UUIDs, which overflow one parameter, go in a few', async () => {
    await clickhouse.sql('INSERT INTO visits SELECT generateUUIDv4(), number FROM numbers(1, 9999)');
    const gateway = await serve(clickhouse, SCHEMA, { onlyAnnounced: true });
    const { data } = await post(gateway.url, '{ visits { n } }');
    expect(data.visits).toEqual(range(10_000).map((n) => ({ n })));
    expect(await gateway.queries('visits')).toBe(1 + 4);
  });

  test('promise 8: several matches for one object leave out that row with an error, and only that row', async () => {
    await clickhouse.sql("INSERT INTO products VALUES (20, 'Twin', 2)");
    const gateway = await serve(clickhouse, SCHEMA);
    const [one, two] = [1, 2].map((id) =>
      gateway.subscribe(`subscription { salesOf(shopId: ${id}) { product { name } } }`),
    );
    expect((await one.next()).data.salesOf[0]).toEqual({ product: { name: 'Oolong' } });
    expect(await two.next()).toMatchObject({
      data: { salesOf: [] },
      errors: [{ message: expect.stringContaining('not several'), extensions: { code: 'QUERY_FAILED' } }],
    });
  });

  test('a row without a match for a non-null field is left out, and does not null the list', async () => {
    const gateway = await serve(clickhouse, SCHEMA.replace('productName: String', 'productName: String!'));
    expect(await post(gateway.url, '{ sales { productName } }')).toMatchObject({
      data: { sales: [{ productName: 'Oolong' }, { productName: 'Stopper' }] },
      errors: [{ message: '3 rows were left out: Sale.productName: expected a match.' }],
    });
  });

  test('promise 7: lookups that multiply at every level are refused before they are encoded', async () => {
    await clickhouse.sql("INSERT INTO products SELECT 100 + number, 'More', 1 FROM numbers(98)");
    const gateway = await serve(clickhouse, SCHEMA, { maxResultBytes: '2mb' });
    const query = `{ sales { ${'shop { products { '.repeat(8)} id ${'} }'.repeat(8)} } }`;
    expect((await post(gateway.url, query)).errors).toMatchObject([
      { extensions: { code: 'RESULT_TOO_LARGE' } },
    ]);
  });

  test('promise 7: so are those below an entity, which are loaded a level at a time', async () => {
    await clickhouse.sql("INSERT INTO products SELECT 100 + number, 'More', 1 FROM numbers(98)");
    const gateway = await serve(clickhouse, SCHEMA, { maxResultRows: 1000 });
    const nested = `products { ${'shop { products { '.repeat(6)} id ${'} }'.repeat(6)} }`;
    const query = `{ _entities(representations: [{ __typename: "Shop", id: 1 }]) { ... on Shop { ${nested} } } }`;
    expect((await post(gateway.url, query)).errors[0]).toMatchObject({
      extensions: { code: 'RESULT_TOO_LARGE' },
    });
  });
});

describe('promise 5: while its table is on hold, a lookup', () => {
  test('of an entity is unavailable', async () => {
    const gateway = await serve(
      clickhouse,
      SCHEMA.replace(/type Subscription.*/s, 'type Subscription { one: Int! @live(sql: "SELECT 1") }'),
    );
    const query = `{ _entities(representations: [{ __typename: "Shop", id: 2 }]) { ... on Shop { products { id } } } }`;
    expect(await (await gateway.admin('hold', { table: 'products' })).json()).toMatchObject({ isRead: true });
    expect((await post(gateway.url, query)).errors).toMatchObject([{ extensions: { code: 'UNAVAILABLE' } }]);
    await gateway.admin('release', { table: 'products' });
    expect((await post(gateway.url, query)).data._entities).toEqual([{ products: [{ id: 20 }] }]);
  });

  test('makes its feed wait', async () => {
    await clickhouse.sql('CREATE OR REPLACE TABLE stops (ts DateTime64(3), shop_id UInt32) ENGINE = Memory');
    const feed = 'stops: [Place!]! @feed(cursor: ["ts"], grace: "1m", sql: "SELECT * FROM stops")';
    const gateway = await serve(clickhouse, `${SCHEMA} extend type Subscription { ${feed} }`);
    const stops = gateway.subscribe('subscription { stops { shop { name } } }');
    await stops.next();
    await gateway.admin('hold', { table: 'shops' });
    await clickhouse.sql('TRUNCATE shops');
    await gateway.insert('stops', 'VALUES (now64(3), 1)');
    expect(await stops.next()).toMatchObject({ data: { stops: [] }, extensions: { live: { stale: true } } });
    await clickhouse.sql("INSERT INTO shops VALUES (1, 'Tea again', 'cn')");
    await gateway.admin('release', { table: 'shops' });
    expect((await stops.next()).data.stops).toEqual([{ shop: { name: 'Tea again' } }]);
  });
});
