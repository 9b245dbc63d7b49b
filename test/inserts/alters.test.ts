import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { post } from '../support/clients.ts';
import { startGateway } from '../support/gateway.ts';
import { startProxy } from '../support/proxy.ts';

const PLAIN = 'ENGINE = MergeTree ORDER BY ()';
const DEDUPLICATING = `${PLAIN} SETTINGS non_replicated_deduplication_window = 100`;

let clickhouse: TestClickHouse;
beforeAll(async () => {
  clickhouse = await startClickHouse({
    config: { remote_servers: { one: { shard: { replica: { host: '127.0.0.1', port: 9000 } } } } },
  });
});
afterAll(() => clickhouse.stop());

/** Serves a mutation for the table `t`, in a database that has only these things. */
async function serve(type: string, ...things: string[]) {
  await clickhouse.sql('DROP DATABASE IF EXISTS shop SYNC');
  for (const thing of ['DATABASE shop', ...things]) await clickhouse.sql(`CREATE ${thing}`);
  const proxy = await startProxy(`${clickhouse.url}/shop`);
  onTestFinished(proxy.stop);
  const gateway = await startGateway(
    `input Row { n: ${type} }
    type Mutation { add(rows: [Row!]!, idempotencyKey: String): Int! @insert(table: "t") }`,
    { clickhouseUrl: proxy.url },
  );
  onTestFinished(gateway.close);
  const query = 'mutation ($rows: [Row!]!, $key: String) { add(rows: $rows, idempotencyKey: $key) }';
  async function add(n: unknown, key?: string) {
    const { data, errors } = await post(gateway.url, query, { rows: [{ n }], key });
    return data?.add ?? errors[0].extensions.code;
  }
  return { add, proxy, gateway };
}

const stored = (table: string) =>
  clickhouse.sql(`SELECT groupArray(n) FROM (FROM shop.${table} SELECT n ORDER BY n)`);

it.each([
  ['Int', 'UInt32', 'UInt8', 30, 300],
  ['Int', 'Nullable(UInt8)', 'UInt8 DEFAULT 1', 30, null],
  ['Decimal', 'Decimal(9, 2)', 'Decimal(9, 1)', '1.5', '1.25'],
  ['DateTime', 'DateTime64(3)', 'DateTime64(0)', '2026-01-01T00:00:00Z', '2026-01-01T00:00:00.5Z'],
  ['String', "Enum8('a' = 1, '2' = 3)", "Enum8('a' = 1, 'b' = 2)", 'a', '2'],
  ['JSON', 'JSON', 'JSON(a Decimal(9, 1))', { a: 1.5 }, { a: 1.25 }],
])(
  'promise 9: alters no %s when %s becomes %s just before the insert',
  async (type, wide, narrow, fit, unfit) => {
    const { add, proxy } = await serve(type, `TABLE shop.t (n ${wide}) ${DEDUPLICATING}`);
    proxy.beforeRequest(async ({ sql }) => {
      if (sql.includes('INSERT INTO')) await clickhouse.sql(`ALTER TABLE shop.t MODIFY COLUMN n ${narrow}`);
    });
    expect(await Promise.all([add(unfit), add(fit), add(unfit, 'a'), add(fit, 'a')])).toEqual([
      'BAD_USER_INPUT',
      1,
      'BAD_USER_INPUT',
      1,
    ]);
    expect(await clickhouse.sql('SELECT count(), uniqExact(toString(n)) FROM shop.t')).toBe('2\t1');
  },
);

it.each([
  ['a Distributed table', 'TABLE shop.t (n UInt32) ENGINE = Distributed(one, shop, kept)'],
  ['an Alias', 'TABLE shop.t ENGINE = Alias(shop, kept) SETTINGS allow_experimental_alias_table_engine = 1'],
  [
    'materialized views',
    'TABLE shop.t (n UInt32) ENGINE = Null',
    'TABLE shop.middle (m UInt32) ENGINE = Null',
    'MATERIALIZED VIEW shop.first TO shop.middle AS SELECT n AS m FROM shop.t',
    'MATERIALIZED VIEW shop.second TO shop.kept AS SELECT m AS n FROM shop.middle',
  ],
])('promise 9: wraps no number when a table is narrowed behind %s', async (_, ...things) => {
  const { add } = await serve('Int', `TABLE shop.kept (n UInt32) ${DEDUPLICATING}`, ...things);
  expect(await add(1)).toBe(1);
  await clickhouse.sql('ALTER TABLE shop.kept MODIFY COLUMN n UInt8');
  expect([await add(300), await add(30)]).toEqual(['BAD_USER_INPUT', 1]);
  expect(await stored('kept')).toBe('[1,30]');
});

it('leaves it to a view that filters rows which of them fit its table', async () => {
  const { add } = await serve(
    'Int',
    `TABLE shop.t (n UInt32) ${DEDUPLICATING}`,
    `TABLE shop.small (n UInt8) ${DEDUPLICATING}`,
    'MATERIALIZED VIEW shop.picking TO shop.small AS SELECT n FROM shop.t WHERE n < 256',
  );
  expect([await add(300), await add(30), await stored('small')]).toEqual([1, 1, '[30]']);
});

it('takes more once a column is widened, and nothing once it no longer fits', async () => {
  const { add } = await serve('Int', `TABLE shop.t (n UInt8) ${DEDUPLICATING}`);
  await clickhouse.sql('ALTER TABLE shop.t MODIFY COLUMN n UInt32');
  expect([await add(300), await stored('t')]).toEqual([1, '[300]']);
  await clickhouse.sql(`CREATE OR REPLACE TABLE shop.t (n Date) ${DEDUPLICATING}`);
  expect([await add(30), await stored('t')]).toEqual(['QUERY_FAILED', '[]']);
});

it('promise 9: refuses keys from the moment that a new view could count a retry twice', async () => {
  const { add, gateway } = await serve(
    'Int',
    `TABLE shop.t (n UInt32) ${DEDUPLICATING}`,
    `TABLE shop.copy (n UInt32) ${PLAIN}`,
  );
  expect(await add(1, 'a')).toBe(1);
  await clickhouse.sql('CREATE MATERIALIZED VIEW shop.copying TO shop.copy AS SELECT n + 0 AS n FROM shop.t');
  expect([await add(2, 'b'), await add(3)]).toEqual(['QUERY_FAILED', 1]);
  expect(JSON.stringify(gateway.logs)).toContain('shop.copy does not deduplicate');

  await clickhouse.sql('ALTER TABLE shop.copy MODIFY SETTING non_replicated_deduplication_window = 100');
  expect([await add(2, 'b'), await add(2, 'b')]).toEqual([1, 1]);
  expect([await stored('t'), await stored('copy')]).toEqual(['[1,2,3]', '[2,3]']);
});

it('does not itself retry into a view that was added after the first try', async () => {
  const { add, proxy } = await serve('Int', `TABLE shop.t (n UInt32) ${DEDUPLICATING}`);
  expect(await add(1)).toBe(1);
  await clickhouse.sql(`CREATE MATERIALIZED VIEW shop.copy ${PLAIN} AS SELECT n + 0 AS n FROM shop.t`);
  proxy.beforeResponse(({ sql }) => (sql.includes('INSERT INTO') ? { status: 502, body: '' } : undefined));
  expect([await add(2), await stored('copy')]).toEqual(['UNAVAILABLE', '[2]']);
});
