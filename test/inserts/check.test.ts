import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import { loadCatalog } from '../../src/catalog/load-catalog.ts';
import { connect } from '../../src/clickhouse/connect.ts';
import { planCatalog } from '../../src/plans/plan-catalog.ts';
import { readSettings } from '../../src/settings.ts';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { schemaFolder } from '../support/gateway.ts';

const PLAIN = 'ENGINE = MergeTree ORDER BY id';
const DEDUPLICATING = `${PLAIN} SETTINGS non_replicated_deduplication_window = 100`;

let clickhouse: TestClickHouse;
beforeAll(async () => {
  clickhouse = await startClickHouse({
    users: {
      reader: { grants: { query: 'GRANT SELECT ON default.*' } },
      careless: { settings: { deduplicate_insert: 'disable' } },
      narrow: { grants: { query: 'GRANT INSERT ON default.fed' } },
    },
    config: { remote_servers: { one: { shard: { replica: { host: '127.0.0.1', port: 9000 } } } } },
  });
  for (const statement of [
    `TABLE sound (id UInt32, shop_id UInt32, twice UInt64 MATERIALIZED id * 2) ${DEDUPLICATING}`,
    `TABLE plain (id UInt32) ${PLAIN}`,
    `TABLE fed (id UInt32) ${DEDUPLICATING}`,
    'MATERIALIZED VIEW feeding TO plain AS SELECT id FROM fed',
    'TABLE logged (id UInt32) ENGINE = Log',
    'TABLE buffered (id UInt32) ENGINE = Buffer(default, plain, 1, 10, 100, 1000, 10000, 1000000, 10000000)',
    'TABLE scattered (id UInt32) ENGINE = Distributed(one, default, sound, rand())',
    'TABLE spread (id UInt32) ENGINE = Distributed(one, default, plain, id)',
    'VIEW shown AS SELECT id FROM plain',
  ]) {
    await clickhouse.sql(`CREATE ${statement}`);
  }
});
afterAll(() => clickhouse.stop());

async function check({
  table = 'sound',
  fields = 'id: Int!',
  signature = '(rows: [Row!]!, idempotencyKey: String): Int!',
  url = clickhouse.url,
}) {
  const folder = schemaFolder(
    `type Mutation { add${signature} @insert(table: "${table}") }\ninput Row { ${fields} }`,
  );
  const database = connect(url, readSettings({}));
  onTestFinished(folder.remove);
  onTestFinished(database.close);
  return planCatalog(database, loadCatalog(folder.path));
}

it.each([
  ['plain', /plain does not deduplicate.*MODIFY SETTING non_replicated_deduplication_window/s],
  ['fed', /plain does not deduplicate/],
  ['spread', /plain does not deduplicate/],
  ['scattered', /picks a shard at random/],
  ['logged', /Log table, which cannot deduplicate/],
])('refuses idempotencyKey on %s, which takes inserts without one', async (table, problem) => {
  await expect(check({ table })).rejects.toThrow(problem);
  expect((await check({ table, signature: '(rows: [Row!]!): Int!' })).inserts).toHaveLength(1);
});

it.each([
  [{ table: 'suond' }, /:1: add: There is no table "suond".*Did you mean "sound"/s],
  [{ table: 'buffered' }, /would lose acknowledged rows.*Write to default.plain/s],
  [{ table: 'shown' }, /is a View, which takes no inserts/],
  [{ fields: 'shop: Int!' }, /:2: add: default.sound has no column for "shop"/],
  [{ fields: 'twice: Int!' }, /is MATERIALIZED/],
  [{ fields: 'shopId: Int! shop_id: Int!' }, /second field for the column "shop_id"/],
  [{ fields: 'id: Date! shop: Int' }, /cannot fill UInt32.*no column for "shop"/s],
  [{ signature: '(items: [Row!]!): Int!' }, /"items: \[Row!\]!" is not an argument/],
  [{ signature: '(rows: [Row]!): Int!' }, /none null/],
  [{ signature: '(rows: [Row!]!): Boolean' }, /returns the number of rows/],
])('reports %o', async (options, problem) => {
  await expect(check(options)).rejects.toThrow(problem);
});

it('says what is wrong with the user', async () => {
  await expect(check({ url: clickhouse.urlFor('careless') })).rejects.toThrow(/deduplicate_insert/);
  await expect(check({ url: clickhouse.readonlyUrl })).rejects.toThrow(/read-only/);
  await expect(check({ url: clickhouse.urlFor('reader') })).rejects.toThrow(
    /GRANT INSERT ON `default`.`sound`/,
  );
  await expect(check({ url: clickhouse.urlFor('narrow'), table: 'fed' })).rejects.toThrow(
    /GRANT SHOW TABLES ON default.feeding/,
  );
});
