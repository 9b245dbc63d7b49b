import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import { loadCatalog } from '../../src/catalog/load-catalog.ts';
import { connect } from '../../src/clickhouse/connect.ts';
import { planCatalog } from '../../src/plans/plan-catalog.ts';
import { readSettings } from '../../src/settings.ts';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { schemaFolder } from '../support/gateway.ts';

const PLAIN = 'ENGINE = MergeTree ORDER BY id';
const WINDOW = 'SETTINGS non_replicated_deduplication_window = 100';
const DEDUPLICATING = `${PLAIN} ${WINDOW}`;

const granted = (...grants: string[]) => ({ grants: { query: grants.map((grant) => `GRANT ${grant}`) } });

let clickhouse: TestClickHouse;
beforeAll(async () => {
  clickhouse = await startClickHouse({
    users: {
      reader: { grants: { query: 'GRANT SELECT ON default.*' } },
      careless: { settings: { deduplicate_insert: 'disable' } },
      narrow: { grants: { query: 'GRANT INSERT ON default.fed' } },
      writer: granted('INSERT ON default.*'),
      local: granted('INSERT ON default.*', 'SELECT ON system.events'),
      remote: granted('INSERT ON default.*', 'SELECT ON system.events', 'REMOTE ON *.*'),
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
    `TABLE shard (id UInt32, uuid UUID, hash UInt64) ${DEDUPLICATING}`,
    `TABLE by_uuid (id UInt32, uuid UUID DEFAULT generateUUIDv4())
      ENGINE = Distributed(one, default, shard, cityHash64(uuid))`,
    `TABLE by_derived (id UInt32, hash UInt64 DEFAULT sipHash64(uuid), uuid UUID DEFAULT generateUUIDv4())
      ENGINE = Distributed(one, default, shard, hash)`,
    'TABLE by_host (id UInt32) ENGINE = Distributed(one, default, shard, id + length(hostName()))',
    `TABLE by_id (id UInt32, hash UInt64 DEFAULT intHash64(id), uuid UUID DEFAULT generateUUIDv4())
      ENGINE = Distributed(one, default, shard, hash % 4)`,
    `TABLE daily (id UInt32, ts DateTime DEFAULT now(), day Date MATERIALIZED toDate(ts))
      ENGINE = MergeTree PARTITION BY toYYYYMM(day) ORDER BY id ${WINDOW}`,
    `TABLE by_day (id UInt32, day Date DEFAULT today()) ENGINE = MergeTree PARTITION BY day ORDER BY id ${WINDOW}`,
    `TABLE stamped (id UInt32, ts DateTime DEFAULT now()) ${DEDUPLICATING}`,
    'MATERIALIZED VIEW stamping TO by_day AS SELECT id, toDate(ts) AS day FROM stamped',
    `TABLE clocked (id UInt32) ${DEDUPLICATING}`,
    'MATERIALIZED VIEW clocking TO by_day AS SELECT id, today() AS day FROM clocked',
    `TABLE undated (id UInt32) ${DEDUPLICATING}`,
    'MATERIALIZED VIEW undating TO by_day AS SELECT * FROM undated',
    'TABLE dated (id DateTime) ENGINE = Distributed(one, default, sound)',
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
  more = '',
  url = clickhouse.url,
}) {
  const folder = schemaFolder(
    `type Mutation { add${signature} @insert(table: "${table}" ${more}) }\ninput Row { ${fields} }`,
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
  ['scattered', /scattered may put a retry in another shard.*its key calls rand\(\)/],
  ['by_uuid', /another shard.*the default of "uuid" calls generateUUIDv4\(\)/],
  ['by_derived', /another shard.*the default of "uuid" calls generateUUIDv4\(\)/],
  ['by_host', /another shard.*calls hostName\(\)/],
  ['daily', /daily may put a retry in another partition.*the default of "ts" calls now\(\)/],
  ['stamped', /by_day may put a retry in another partition.*the default of "ts" calls now\(\)/],
  ['clocked', /by_day may put a retry in another partition.*"day" in default.clocking calls today\(\)/],
  ['undated', /by_day may put a retry in another partition.*the default of "day" calls today\(\)/],
  ['logged', /Log table, which cannot deduplicate/],
])('refuses idempotencyKey on %s, which takes inserts without one', async (table, problem) => {
  await expect(check({ table })).rejects.toThrow(problem);
  expect((await check({ table, signature: '(rows: [Row!]!): Int!' })).inserts).toHaveLength(1);
});

it.each([
  ['by_id', 'id: Int!'],
  ['by_uuid', 'id: Int! uuid: ID!'],
  ['by_derived', 'id: Int! hash: Int!'],
  ['daily', 'id: Int! ts: DateTime!'],
  ['stamped', 'id: Int! ts: DateTime!'],
])('takes idempotencyKey on %s with { %s }, which decide where a row goes', async (table, fields) => {
  expect((await check({ table, fields })).inserts).toHaveLength(1);
});

it.each([
  [{ table: 'daily', fields: 'id: Int! ts: DateTime' }, /another partition/],
  [{ more: 'rowId: "uuid"' }, /rowId names "uuid".*required field fills: id/s],
  [{ table: 'dated', fields: 'id: DateTime!' }, /Rows go on to default.sound, where .*cannot fill UInt32/],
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
  await expect(check({ url: clickhouse.urlFor('writer') })).rejects.toThrow(/GRANT SELECT ON system.events/);
  await expect(check({ url: clickhouse.urlFor('local'), table: 'by_id' })).rejects.toThrow(/GRANT REMOTE/);
  expect((await check({ url: clickhouse.urlFor('remote'), table: 'by_id' })).inserts).toHaveLength(1);
});
