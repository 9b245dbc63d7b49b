import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { Comparer } from '../../src/changes/comparer.ts';
import { witnessed } from '../../src/changes/witness.ts';
import { generatedRows } from '../plans/column-types.ts';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { oneView, openDatabase, planSchema, readValue } from '../support/plans.ts';
import { until } from '../support/wait.ts';

let clickhouse: TestClickHouse;
let database: ReturnType<typeof openDatabase>;

/** A view's value, from a statement that brings a witness. */
async function readWitnessed(isAnnounced: boolean, ...view: Parameters<typeof oneView>) {
  const [plan] = (await planSchema(database, oneView(...view))).views;
  const comparer = new Comparer();
  const noted = vi.spyOn(Object.assign(comparer.historyOf('default.t'), { parts: [] }), 'witnessed');
  const session = witnessed(database, {
    comparer,
    tables: ['default.t'],
    hasReplicas: false,
    isAnnounced,
  });
  const value = await readValue(session, plan);
  expect(noted).toHaveBeenCalledWith([expect.objectContaining({ rows: 50_000 })]);
  expect(session.signatures.size).toBe(Number(isAnnounced));
  return value;
}

beforeAll(async () => {
  clickhouse = await startClickHouse();
  database = openDatabase(clickhouse.url);
  await clickhouse.sql('CREATE TABLE t (n UInt32) ENGINE = MergeTree ORDER BY tuple()');
  await clickhouse.sql('INSERT INTO t SELECT number * 7919 % 50000 FROM numbers(50000)');
});
afterAll(async () => {
  await database.close();
  await clickhouse.stop();
});

describe.each([
  ['all parts', true],
  ['new parts', false],
])('a witness of %s', (_, isAnnounced) => {
  test('promise 9: a witness leaves values of every generated type as they are', async () => {
    for await (const { some, type } of generatedRows(clickhouse, 2, 200)) {
      const item = await readWitnessed(isAnnounced, 'v: Row', 'SELECT * FROM generated', type);
      expect(some.map((_, at) => item[`c${at}`])).toEqual(some.map(({ served }) => served));
    }
  });

  test('it leaves the order of rows, an empty result and the settings as they are', async () => {
    const sorted = 'SELECT n FROM t ORDER BY n SETTINGS max_block_size = 100, max_threads = 4';
    expect(await readWitnessed(isAnnounced, 'v: [Int!]!', sorted)).toEqual(
      Array.from({ length: 50_000 }, (_, n) => n),
    );
    expect(await readWitnessed(isAnnounced, 'v: [Int!]!', 'SELECT n FROM t WHERE n > 50000')).toEqual([]);
    const zoned = "SELECT toHour(toDateTime(0 * max(n))) FROM t SETTINGS session_timezone = 'Asia/Tokyo'";
    expect(await readWitnessed(isAnnounced, 'v: Int!', zoned)).toBe(9);
  });
});

test('ClickHouse takes hold of the tables after it has worked out the witness, so a query has at least its parts', async () => {
  await clickhouse.sql('CREATE TABLE late (n UInt32) ENGINE = MergeTree ORDER BY n');
  const answer = clickhouse.sql(
    'SELECT toUInt64((SELECT sleep(2))) UNION ALL SELECT sum(n) FROM (SELECT n FROM late)',
  );
  await until(
    async () =>
      (await clickhouse.sql(
        "SELECT count() FROM system.processes WHERE query LIKE 'SELECT toUInt64%' AND elapsed > 0.1",
      )) === '1',
  );
  await clickhouse.sql('INSERT INTO late VALUES (7)');
  expect((await answer).split('\n').sort()).toEqual(['0', '7']);
});

test('a new part is noted even if it is dropped while a subquery that has read it still runs', async () => {
  await clickhouse.sql('CREATE TABLE brief (n UInt32) ENGINE = MergeTree ORDER BY n');
  await clickhouse.sql('INSERT INTO brief VALUES (7)');
  const comparer = new Comparer();
  const noted = vi.spyOn(Object.assign(comparer.historyOf('default.brief'), { parts: [] }), 'witnessed');
  const tables = ['default.brief'];
  const session = witnessed(database, { comparer, tables, hasReplicas: false, isAnnounced: false });
  const sql = "SELECT toUInt32((SELECT sum(n + sleepEachRow(2)) FROM brief)), ''";
  const answer = session.rows({ sql, blankRow: 'toUInt32(0)' });
  await until(
    async () =>
      (await clickhouse.sql(
        "SELECT count() FROM system.processes WHERE query LIKE '%sleepEach' || 'Row%' AND elapsed > 0.5",
      )) === '1',
  );
  await clickhouse.sql("ALTER TABLE brief DROP PART 'all_1_1_0'");
  expect(await answer).toEqual([[7, '']]);
  expect(noted).toHaveBeenCalledWith([expect.objectContaining({ name: 'all_1_1_0' })]);
});
