import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import { loadCatalog } from '../../src/catalog/load-catalog.ts';
import { describePlans } from '../../src/cli/describe-plans.ts';
import { connect } from '../../src/clickhouse/connect.ts';
import { planCatalog } from '../../src/plans/plan-catalog.ts';
import { readSettings } from '../../src/settings.ts';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { post, wsClient } from '../support/clients.ts';
import { schemaFolder, startGateway } from '../support/gateway.ts';
import { oneView, openDatabase, planSchema } from '../support/plans.ts';

const VIEWS = `type Subscription {
  total: Int! @live(sql: "SELECT sum(id) FROM events")
  spread: Int! @live(sql: "SELECT sum(id) FROM spread")
  named: Int! @live(sql: "SELECT countIf(dictHas('names', id)) FROM events")
}`;
const INSERT = `input Event { id: Int! }
  type Mutation { add(rows: [Event!]!, idempotencyKey: String): Int! @insert(table: "events") }`;

/** The users that docs/operations.md describes. */
const LEAST = ['SELECT ON shop.*', 'SELECT ON system.parts', 'SELECT ON system.processes'];
const ALL = [
  ...LEAST,
  'INSERT ON shop.events',
  'dictGet ON shop.*',
  ...['dictionaries', 'clusters', 'mutations', 'row_policies', 'events', 'parts_columns'].map(
    (name) => `SELECT ON system.${name}`,
  ),
];
const granted = (grants: string[]) => ({ query: grants.map((grant) => `GRANT ${grant}`) });

let clickhouse: TestClickHouse;
beforeAll(async () => {
  clickhouse = await startClickHouse({
    users: { least: { grants: granted(LEAST), settings: { readonly: 1 } }, all: { grants: granted(ALL) } },
    config: { remote_servers: { one: { shard: { replica: { host: '127.0.0.1', port: 9000 } } } } },
  });
  for (const statement of [
    'DATABASE shop',
    'TABLE shop.events (id UInt64) ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 100',
    'TABLE shop.spread (id UInt64) ENGINE = Distributed(one, shop, events)',
    'DICTIONARY shop.names (id UInt64, name String) PRIMARY KEY id SOURCE(NULL()) LAYOUT(FLAT()) LIFETIME(0)',
  ]) {
    await clickhouse.sql(`CREATE ${statement}`);
  }
});
afterAll(() => clickhouse.stop());

it('the least grants let a readonly=1 user serve and watch a view', async () => {
  const gateway = await startGateway(
    'type Subscription { rows: Int! @live(sql: "SELECT count() FROM events") }',
    {
      clickhouseUrl: `${clickhouse.urlFor('least')}/shop`,
      watchInterval: '100ms',
    },
  );
  const client = wsClient(gateway.url);
  onTestFinished(gateway.close);
  onTestFinished(client.close);
  const viewer = client.subscribe('subscription { rows }');
  const { data } = await viewer.next();
  await clickhouse.sql('INSERT INTO shop.events VALUES (0)');
  expect((await viewer.next()).data).toEqual({ rows: data.rows + 1 });
  expect(gateway.logs.filter(({ level }) => Number(level) >= 40)).toEqual([]);
});

it.each([
  [[], 'system.row_policies'],
  [['SELECT ON system.row_policies'], 'system.parts_columns'],
])('with the least grants and %j, a view is refreshed each minute for lack of %s', async (more, table) => {
  const server = await startClickHouse({ users: { some: { grants: granted([...LEAST, ...more]) } } });
  onTestFinished(server.stop);
  await server.sql('CREATE DATABASE shop');
  await server.sql(
    'CREATE TABLE shop.t (id UInt8, ts DateTime DEFAULT now()) ENGINE = MergeTree ORDER BY id',
  );
  const database = openDatabase(`${server.urlFor('some')}/shop`);
  onTestFinished(database.close);
  const plans = await planSchema(database, oneView('v: DateTime', 'SELECT max(ts) FROM t'));
  expect(String(await describePlans(database, plans))).toMatch(
    new RegExp(`clock +every 1m, as .* lacks the grant SELECT ON ${table}`),
  );
});

it('all the listed grants leave nothing polled, and allow incremental refresh and inserts', async () => {
  const clickhouseUrl = `${clickhouse.urlFor('all')}/shop`;
  const folder = schemaFolder(VIEWS + INSERT);
  const database = connect(clickhouseUrl, readSettings({}));
  onTestFinished(folder.remove);
  onTestFinished(database.close);
  const plans = String(await describePlans(database, await planCatalog(database, loadCatalog(folder.path))));
  expect(plans).toMatch(/refresh +incremental/);
  expect(plans).not.toMatch(/polls|grant/i);

  const gateway = await startGateway(VIEWS + INSERT, { clickhouseUrl });
  onTestFinished(gateway.close);
  await post(gateway.url, 'mutation { add(rows: [{ id: 7 }], idempotencyKey: "a") }');
  expect(await post(gateway.url, '{ total spread named }')).toMatchObject({
    data: { total: 7, spread: 7, named: 0 },
  });
});
