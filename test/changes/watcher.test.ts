import { pino } from 'pino';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { Lineage } from '../../src/analysis/lineage.ts';
import { traceSources } from '../../src/analysis/sources.ts';
import { Followers } from '../../src/changes/followers.ts';
import { createNotifier } from '../../src/changes/notifications.ts';
import { Watcher } from '../../src/changes/watcher.ts';
import { createGuard } from '../../src/guard/guard.ts';
import { createServices } from '../../src/services.ts';
import { readSettings } from '../../src/settings.ts';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { startProxy } from '../support/proxy.ts';
import { until } from '../support/wait.ts';

let clickhouse: TestClickHouse;
let close: () => Promise<void>;
let tableCount = 0;

/** Runs each statement with `$` standing for a table name that no other test uses. */
async function run(...statements: string[]) {
  for (const sql of statements) await clickhouse.sql(named(sql));
}
const named = (text: string) => text.replaceAll('$', `t${tableCount}`);

/** A node that has traced one query and taken its baseline. */
async function watch(sql: string, url = clickhouse.readonlyUrl, queryTimeout = '10s') {
  const proxy = await startProxy(url);
  const settings = readSettings({ clickhouseUrl: proxy.url, queryTimeout });
  const services = createServices(settings, pino({ level: 'silent' }));
  const followers = new Followers(
    true,
    () => false,
    () => watcher.wake(),
  );
  const guard = createGuard(services, { acquire: async () => () => {} });
  const outlet = {
    polled: async (snapshot) => watcher.compare(snapshot, true),
    askPoller: async () => false,
    want() {},
    everythingChanged: () => followers.change(),
  };
  const watcher = new Watcher(services, 10, followers, outlet, guard.open);
  close = async () => {
    watcher.close();
    await guard.close();
    await proxy.stop();
  };
  const sources = await traceSources(await Lineage.read(guard.open({ view: 'test', established: true })), [
    { sql: named(sql) },
  ]);
  followers.track([sources]);
  await watcher.start();
  const heard = { changes: 0, doubts: 0 };
  const polls = () => proxy.seen(' AS definition').length;
  return {
    announce: createNotifier(services, followers, () => watcher.announcements),
    reads: (table: string) => followers.readersOf(table) !== undefined,
    proxy,
    heard,
    polls,
    follow: () =>
      followers.follow(sources, {
        traced() {},
        changed: () => heard.changes++,
        gotRows: () => void heard.changes++,
        unreachable: () => heard.doubts++,
        held() {},
      }),
    /** The last of three more polls starts after one that saw all that is done by now. */
    async settle() {
      const enough = polls() + 3;
      await until(() => polls() >= enough);
    },
  };
}

beforeAll(async () => {
  clickhouse = await startClickHouse({ users: { few: { grants: { query: 'GRANT SELECT ON default.*' } } } });
  await clickhouse.sql('CREATE DATABASE atomic');
});
afterEach(async () => {
  tableCount++;
  await close();
});
afterAll(() => clickhouse.stop());

const mergeTree = (name: string, settings = '') => [
  `CREATE TABLE ${name} (id UInt64, n UInt8) ENGINE = MergeTree ORDER BY id ${settings}`,
  `INSERT INTO ${name} VALUES (1, 1)`,
];
const PATCHABLE = 'SETTINGS enable_block_number_column = 1, enable_block_offset_column = 1';
const DICTIONARY = `CREATE DICTIONARY $ (id UInt64, n UInt8) PRIMARY KEY id
  SOURCE(CLICKHOUSE(TABLE '$_source')) LAYOUT(FLAT()) LIFETIME(0)`;

describe('promise 1: the watcher is silent until, and then reports', () => {
  test.each([
    ['an insert', mergeTree('$'), ['INSERT INTO $ VALUES (2, 2)']],
    ['a mutation', mergeTree('$'), ['ALTER TABLE $ UPDATE n = 2 WHERE 1 SETTINGS mutations_sync = 1']],
    ['a lightweight update', mergeTree('$', PATCHABLE), ['UPDATE $ SET n = 2 WHERE 1']],
    ['a truncation', mergeTree('$'), ['TRUNCATE $']],
    ['a new column', mergeTree('$'), ['ALTER TABLE $ ADD COLUMN m UInt8 ALIAS n']],
    ['a dropped table', mergeTree('$'), ['DROP TABLE $']],
    [
      'an exchange of tables with the same parts',
      [...mergeTree('atomic.$'), ...mergeTree('atomic.$_twin'), 'CREATE VIEW $ AS SELECT * FROM atomic.$'],
      ['EXCHANGE TABLES atomic.$ AND atomic.$_twin'],
    ],
    [
      'the same in a database that shows no UUIDs',
      [...mergeTree('$'), ...mergeTree('$_twin')],
      ['EXCHANGE TABLES $ AND $_twin'],
    ],
    [
      'a reloaded dictionary',
      [...mergeTree('$_source'), DICTIONARY, 'SELECT * FROM $', 'SELECT sleep(1)'],
      ['SYSTEM RELOAD DICTIONARY $'],
    ],
    ...['Log', 'TinyLog', 'StripeLog', 'Memory', 'Join(ANY, LEFT, id)'].map(
      (engine): [string, string[], string[]] => [
        `an insert into a ${engine} table`,
        [`CREATE TABLE $ (id UInt64) ENGINE = ${engine}`],
        ['INSERT INTO $ VALUES (1)'],
      ],
    ),
    [
      'rows that wait in a Buffer',
      [
        ...mergeTree('$_end'),
        "CREATE TABLE $ AS $_end ENGINE = Buffer('', $_end, 1, 999, 999, 99, 99, 9999, 9999)",
      ],
      ['INSERT INTO $ VALUES (2, 2)'],
    ],
  ])('%s', async (_name, setUp, change) => {
    await run(...setUp);
    const node = await watch('SELECT * FROM $');
    node.follow();
    await node.settle();
    expect(node.heard.changes).toBe(0);
    await run(...change);
    await until(() => node.heard.changes > 0, 10_000);
    expect(node.heard.doubts).toBe(0);
  });
});

test('promises 1 and 3: asks nothing while nothing is followed, yet misses no change of that time', async () => {
  await run(...mergeTree('$'));
  const node = await watch('SELECT * FROM $');
  node.follow()();
  await run('INSERT INTO $ VALUES (2, 2)', 'SELECT sleep(0.1)');
  expect(node.polls()).toBe(1);
  node.follow();
  await until(() => node.heard.changes === 1);
});

test('promise 1: reports a dictionary that is loaded twice within one second', async () => {
  await run(
    ...mergeTree('$_source'),
    DICTIONARY,
    'SELECT sleep(1 - toUnixTimestamp64Milli(now64()) % 1000 / 1000)',
  );
  await run('SELECT * FROM $');
  const node = await watch('SELECT * FROM $');
  await run('SYSTEM RELOAD DICTIONARY $');
  node.follow();
  await until(() => node.heard.changes > 0, 10_000);
});

test('promise 1: reports announced rows that were dropped again before a poll could see them', async () => {
  await run('CREATE TABLE $ (id UInt64) ENGINE = Memory');
  const node = await watch('SELECT * FROM $');
  await run('INSERT INTO $ VALUES (1)');
  node.announce(named('$'));
  await run('TRUNCATE $');
  node.follow();
  await node.settle();
  expect(node.heard.changes).toBe(1);
});

test('one request covers all tables, and a change elsewhere is not reported', async () => {
  await run(...mergeTree('$'), ...mergeTree('$_b'), ...mergeTree('$_unread'));
  const node = await watch('SELECT * FROM $ UNION ALL SELECT * FROM $_b');
  const before = node.proxy.requests.length - node.polls();
  node.follow();
  await run('INSERT INTO $_unread VALUES (2, 2)');
  await node.settle();
  expect(node.heard.changes).toBe(0);
  expect(node.proxy.requests.length - node.polls()).toBe(before);
});

test('promise 1: a table that the user may not watch counts as changed at every poll', async () => {
  await run(...mergeTree('$'));
  const node = await watch('SELECT * FROM $', clickhouse.urlFor('few'));
  node.follow();
  await until(() => node.heard.changes >= 3);
  expect(node.heard.doubts).toBe(0);
});

test('promise 5: doubts while ClickHouse is away, and reports a change when it is back', async () => {
  await run(...mergeTree('$'));
  const node = await watch('SELECT * FROM $');
  node.follow();
  node.proxy.cut();
  await until(() => node.heard.doubts > 0);
  // Each doubt comes with a change of its own.
  expect(node.heard.changes).toBe(node.heard.doubts);
  node.proxy.restore();
  await until(() => node.heard.changes === node.heard.doubts + 1);
});

test('promise 5: doubts when a poll is overdue, before it has failed', async () => {
  await run(...mergeTree('$'));
  const node = await watch('SELECT * FROM $', clickhouse.url, '3s');
  node.proxy.beforeResponse(() => until(() => node.heard.doubts > 0).then(() => {}));
  node.follow();
  await until(() => node.heard.doubts > 0);
  expect(node.proxy.seen('KILL QUERY')).toEqual([]);
  await until(() => node.heard.changes === node.heard.doubts + 1);
});

describe('promise 1: traces again, so that notifications and the watcher reach', () => {
  test.each([
    [
      'the new table of a replaced view',
      'CREATE VIEW $ AS SELECT * FROM $_old',
      'CREATE OR REPLACE VIEW $ AS SELECT * FROM $_new',
    ],
    [
      'the source of a new materialized view',
      'CREATE TABLE $ AS $_old',
      'CREATE MATERIALIZED VIEW $_mv TO $ AS SELECT * FROM $_new',
    ],
    [
      'a table that has come to match a Merge table',
      "CREATE TABLE $ AS $_old ENGINE = Merge(default, '^$_(old|next)')",
      'RENAME TABLE $_new TO $_next',
    ],
  ])('%s', async (_name, create, change) => {
    await run(...mergeTree('$_old'), ...mergeTree('$_new'), create);
    const node = await watch('SELECT * FROM $');
    const table = named(change.startsWith('RENAME') ? '$_next' : '$_new');
    node.follow();
    expect(node.reads(table)).toBe(false);
    await run(change);
    await until(() => node.reads(table));
    await node.settle();

    const { changes } = node.heard;
    node.announce(table);
    expect(node.heard.changes).toBe(changes + 1);
    await node.settle();
    const settled = node.heard.changes;
    await run(`INSERT INTO ${table} VALUES (2, 2)`);
    await until(() => node.heard.changes > settled);
  });
});
