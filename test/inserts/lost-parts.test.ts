/** A crash between noting a token and committing its part leaves what removing the part's folder does. */
import { rm } from 'node:fs/promises';
import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { post } from '../support/clients.ts';
import { startGateway } from '../support/gateway.ts';
import { startProxy, type TestProxy } from '../support/proxy.ts';
import { until } from '../support/wait.ts';

const WINDOW = 'SETTINGS non_replicated_deduplication_window = 100';
const COLUMNS = '(id UInt32, at DateTime64(3), note Nullable(String))';
const ENGINES = {
  plain: 'MergeTree PARTITION BY id % 2',
  twins: 'MergeTree',
  alike: 'MergeTree',
  hidden: 'MergeTree',
  replacing: 'ReplacingMergeTree',
  tableLost: 'MergeTree',
  viewLost: 'MergeTree',
};
const SCHEMA = `input Row { id: Int!  at: DateTime! = "2026-01-01T00:00:00.5Z"  note: String = null }
  type Mutation { ${Object.keys(ENGINES)
    .map((table) => `${table}(rows: [Row!]!, idempotencyKey: String): Int! @insert(table: "${table}")`)
    .join('\n')}
    clicks(rows: [Click!]!, idempotencyKey: String): Int! @insert(table: "clicks")
    named(rows: [Click!]!, idempotencyKey: String): Int! @insert(table: "named", rowId: "n") }
  input Click { n: Int! }`;

let clickhouse: TestClickHouse;
let proxy: TestProxy;
let gateway: Awaited<ReturnType<typeof startGateway>>;

/** Gives the count, or else the error's code and message. */
async function insert(table: string, rows: string[], key: string) {
  const query = `mutation { add: ${table}(rows: [${rows}], idempotencyKey: "${key}") }`;
  const { data, errors } = await post(gateway.url, query);
  return data?.add ?? `${errors[0].extensions.code}: ${errors[0].message}`;
}
const add = (table: keyof typeof ENGINES, ids: number[], key: string) =>
  insert(
    table,
    ids.map((id) => `{ id: ${id} }`),
    key,
  );
const click = (table: string, n: number, key: string) => insert(table, [`{ n: ${n} }`], key);
const ids = (table: string) => clickhouse.sql(`SELECT arraySort(groupArray(id)) FROM ${table}`);
const IN_DOUBT = /^QUERY_FAILED: .*cannot be confirmed/;
const LOST = /^QUERY_FAILED: .*may have lost them/;

beforeAll(async () => {
  clickhouse = await startClickHouse({
    users: { writer: { databases: { default: { hidden: { filter: 'id != 1' } } } } },
  });
  for (const [table, engine] of Object.entries(ENGINES)) {
    await clickhouse.sql(`CREATE TABLE ${table} ${COLUMNS} ENGINE = ${engine} ORDER BY id ${WINDOW}`);
  }
  for (const table of ['tableLost', 'viewLost']) {
    await clickhouse.sql(
      `CREATE TABLE ${table}Sum (id UInt32, n UInt64) ENGINE = SummingMergeTree ORDER BY id ${WINDOW}`,
    );
    await clickhouse.sql(
      `CREATE MATERIALIZED VIEW ${table}View TO ${table}Sum AS SELECT id, count() AS n FROM ${table} GROUP BY id`,
    );
  }
  for (const table of ['clicks', 'named'])
    await clickhouse.sql(
      `CREATE TABLE ${table} (n UInt32, id ALIAS n) ENGINE = MergeTree ORDER BY n ${WINDOW}`,
    );
  await clickhouse.sql('SYSTEM STOP MERGES');
  proxy = await startProxy(clickhouse.urlFor('writer'), { keptParameters: [] });
  gateway = await startGateway(SCHEMA, { clickhouseUrl: proxy.url });
  await add('plain', [1, 2, 3, 3], 'cut off');
  for (const key of ['a', 'b', 'cut off']) await add('twins', [1], key);
  for (const [at, id] of [1, 1, 2, 2].entries()) await add('alike', [id], at < 3 ? `${at}` : 'cut off');
  for (const table of ['hidden', 'replacing', 'tableLost', 'viewLost'] as const)
    await add(table, [1], 'cut off');
  for (const key of ['a', 'cut off']) await click('clicks', 1, key);
  await click('named', 1, 'unanswered');
  await gateway.close();

  const lost = await clickhouse.rows<{ path: string }>(`SELECT path FROM system.parts
    WHERE (table, name) IN (('plain', '1_1_1_0'), ('twins', 'all_3_3_0'), ('alike', 'all_4_4_0'), ('clicks', 'all_2_2_0'))
      OR table IN ('replacing', 'tableLost', 'tableLostSum', 'viewLostSum')`);
  expect(lost).toHaveLength(8);
  await clickhouse.kill();
  for (const { path } of lost) await rm(path, { recursive: true });
  await clickhouse.restart();
  gateway = await startGateway(SCHEMA, { clickhouseUrl: proxy.url });
  // In its first seconds, a server cannot show that it has stayed up since it was last asked.
  await until(async () => Number(await clickhouse.sql('SELECT uptime()')) >= 2);
});
afterAll(async () => {
  await gateway.close();
  await proxy.stop();
  await clickhouse.stop();
});

it('promise 9: a node that never saw the first try writes the lost partition again, once', async () => {
  expect(await ids('plain')).toBe('[2]');
  const retry = () => add('plain', [1, 2, 3, 3], 'cut off');
  expect([...(await Promise.all([retry(), retry(), retry()])), await retry()]).toEqual([4, 4, 4, 4]);
  expect(await ids('plain')).toBe('[1,2,3,3]');
});

it.each([
  ['twins', 'other inserts have stored equal rows', IN_DOUBT, '[1,1]'],
  ['replacing', 'its engine merges rows', IN_DOUBT, '[]'],
  ['viewLost', 'its view may have lost the rows', IN_DOUBT, '[1]'],
  ['tableLost', 'a repair would reach its view too', LOST, '[]'],
  ['hidden', 'a row policy hides the rows', LOST, '[1]'],
] as const)('promise 9: no retry into %s is acknowledged, as %s', async (table, _, error, stored) => {
  for (const _try of [1, 2]) expect(await add(table, [1], 'cut off')).toMatch(error);
  expect(await ids(table)).toBe(stored);
});

it('promise 9: one equal row is not taken for the lost one, in a table whose rows repeat', async () => {
  expect(await add('alike', [2], 'cut off')).toMatch(IN_DOUBT);
  expect(await ids('alike')).toBe('[1,1,2]');
});

it("promise 9: a row without an id is never taken for the lost one, which may be its table's first twin", async () => {
  expect(await ids('clicks')).toBe('[1]');
  expect(await click('clicks', 1, 'cut off')).toMatch(IN_DOUBT);
  expect([await click('clicks', 2, 'new'), await click('clicks', 2, 'new')]).toEqual([1, 1]);
});

it('a retry finds its row by the column that rowId names', async () => {
  expect(await click('named', 1, 'unanswered')).toBe(1);
  expect(await ids('named')).toBe('[1]');
});

it.each(['twins', 'replacing', 'viewLost'] as const)(
  'new rows and their retries are acknowledged in %s, even equal ones',
  async (table) => {
    for (const key of ['new', 'new', 'newer']) expect(await add(table, [7], key)).toBe(1);
    const total = table === 'viewLost' ? 'sum(n) FROM viewLostSum' : `count() FROM ${table}`;
    if (table !== 'replacing') expect(await clickhouse.sql(`SELECT ${total} WHERE id = 7`)).toBe('2');
  },
);

it("a first try is not doubted because of someone else's duplicate", async () => {
  proxy.beforeResponse(async ({ sql }) => {
    if (!sql.includes('INSERT INTO')) return;
    for (const _ of [1, 2]) await clickhouse.sql('INSERT INTO hidden (id) VALUES (9)');
  });
  expect(await add('viewLost', [8], 'amid duplicates')).toBe(1);
  proxy.beforeResponse();
});

it('does not read a table back when nothing was dropped', async () => {
  proxy.requests.length = 0;
  expect(await add('plain', [10], 'first try')).toBe(1);
  expect(proxy.seen('livehouse_sent')).toEqual([]);
});

it.each(['TRUNCATE plain', 'ALTER TABLE plain DROP PARTITION 0'])(
  'stores a retry again after %s',
  async (sql) => {
    await add('plain', [20], 'dropped');
    await clickhouse.sql(sql);
    expect([await add('plain', [20], 'dropped'), await add('plain', [20], 'dropped')]).toEqual([1, 1]);
    expect(await clickhouse.sql('SELECT count() FROM plain WHERE id = 20')).toBe('1');
  },
);

it.each(['default', 'shop'])(
  'doubts a retry in the database %s only once it has seen a restart',
  async (name) => {
    const server = await startClickHouse();
    onTestFinished(server.stop);
    await server.sql('CREATE DATABASE shop');
    await server.sql(`CREATE TABLE ${name}.t (id UInt32) ENGINE = ReplacingMergeTree ORDER BY id ${WINDOW}`);
    async function addOnNewNode() {
      const node = await startGateway(
        'input Row { id: Int! } type Mutation { add(rows: [Row!]!, idempotencyKey: ID): Int! @insert(table: "t") }',
        { clickhouseUrl: `${server.url}/${name}` },
      );
      return post(node.url, 'mutation { add(rows: [{ id: 1 }], idempotencyKey: "a") }').finally(node.close);
    }
    expect([await addOnNewNode(), await addOnNewNode()]).toEqual(Array(2).fill({ data: { add: 1 } }));
    // ClickHouse tells the age of a table, and its own, only to the second.
    const age = "SELECT now() - metadata_modification_time FROM system.tables WHERE name = 't'";
    await until(async () => Number(await server.sql(age)) > 3);
    await server.restart();
    expect((await addOnNewNode()).errors[0].message).toMatch(/cannot be confirmed/);
  },
);
