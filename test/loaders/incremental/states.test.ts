import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { connect } from '../../../src/clickhouse/connect.ts';
import type { Database } from '../../../src/clickhouse/database.ts';
import { WrongStates } from '../../../src/loaders/incremental/self-check.ts';
import { startClickHouse, type TestClickHouse } from '../../support/clickhouse.ts';
import { until } from '../../support/wait.ts';
import { intercept, LIMITS, stopClock, track } from './support.ts';

const SUMS = 'SELECT id % 3 AS k, sum(id) AS total, uniqExact(id) AS ids FROM t GROUP BY k ORDER BY k';
/** Merges happen only when a test asks for them. */
const DEFINITION = `(p UInt8, id UInt32, ts DateTime('UTC')) ENGINE = MergeTree PARTITION BY p ORDER BY ts
  SETTINGS max_bytes_to_merge_at_max_space_in_pool = 1, index_granularity = 64,
    enable_block_number_column = 1, enable_block_offset_column = 1`;

let clickhouse: TestClickHouse;
let database: ReturnType<typeof connect>;
let lastId = 0;

beforeAll(async () => {
  clickhouse = await startClickHouse({ users: { onTheFly: { settings: { apply_mutations_on_fly: 1 } } } });
  database = connect(clickhouse.readonlyUrl, LIMITS);
});

afterAll(async () => {
  await database.close();
  await clickhouse.stop();
});

beforeEach(async () => {
  lastId = 0;
  await clickhouse.sql(`CREATE OR REPLACE TABLE t ${DEFINITION}`);
});

function insert(partition: number, rows: number, time = 'now()') {
  lastId += rows;
  return clickhouse.sql(
    `INSERT INTO t SELECT ${partition}, ${lastId - rows} + number, ${time} FROM numbers(${rows})`,
  );
}

/** Refreshes, expects the full query's result, and gives the rows that were read into states. */
async function rowsReadBy(query: ReturnType<typeof track>, through?: Database) {
  const { rows, rowsRead } = await query.refresh(through);
  expect(rows).toEqual(await query.full());
  return rowsRead;
}

/** Ids from 0, 10,000, 20,000 and 30,000, in parts that are large enough to be folded together. */
async function adopted(maxBytes?: number) {
  for (const partition of [1, 1, 2, 3]) await insert(partition, 10_000);
  const query = track(database, SUMS, {}, maxBytes);
  expect(await rowsReadBy(query)).toBe(40_000);
  return query;
}

describe('what a refresh reads', () => {
  test('each new part once, and nothing when there is none', async () => {
    const query = await adopted();
    await insert(1, 7);
    await insert(4, 5);
    expect(await rowsReadBy(query)).toBe(12);
    expect(await rowsReadBy(query)).toBe(0);
  });

  test.each([
    ['a merge', 'OPTIMIZE TABLE t PARTITION 1 FINAL', 20_000],
    ['a mutation', 'ALTER TABLE t UPDATE id = 1 WHERE id = 25000 SETTINGS mutations_sync = 2', 10_000],
    ['a lightweight delete', 'DELETE FROM t WHERE id = 5', 10_000],
    ['a dropped partition', 'ALTER TABLE t DROP PARTITION 2', 0],
  ])('after %s, only the parts that it made', async (_, statement, rows) => {
    const query = await adopted();
    await clickhouse.sql(statement);
    expect(await rowsReadBy(query)).toBe(rows);
  });

  test('an empty table gives what the full query gives', async () => {
    const query = track(database, 'SELECT count(), min(ts), avg(id), sumOrNull(id) FROM t');
    expect(await rowsReadBy(query)).toBe(0);
    await insert(1, 3);
    expect(await rowsReadBy(query)).toBe(3);
  });

  test('many parts are read in few statements', async () => {
    await clickhouse.sql('INSERT INTO t SELECT number % 90, number, 0 FROM numbers(900)');
    let statements = 0;
    const counting = intercept(database, () => statements++);
    expect(await rowsReadBy(track(database, SUMS), counting)).toBe(900);
    expect(statements).toBeLessThan(35);
  });

  test('promise 7: states stay within their bytes, or are given up', async () => {
    const query = await adopted(200_000);
    expect(query.bytes()).toBeLessThanOrEqual(200_000);
    await insert(4, 20_000);
    await expect(query.refresh()).rejects.toThrow('too large');
  });
});

describe('promise 2: no partial result when the table changes under a refresh', () => {
  test.each([
    ['merged away', ['OPTIMIZE TABLE t PARTITION 1 FINAL']],
    ['dropped', ['ALTER TABLE t DROP PARTITION 1']],
    [
      'exchanged for one of the same name',
      [
        `CREATE OR REPLACE TABLE other ${DEFINITION}`,
        ...Array(5).fill('INSERT INTO other SELECT 1, rand(), 0'),
        'EXCHANGE TABLES t AND other',
      ],
    ],
  ])('a new part is %s between listing and reading', async (_, statements) => {
    const query = await adopted();
    await insert(1, 7);
    const racing = intercept(database, async (index) => {
      if (index === 1) for (const statement of statements) await clickhouse.sql(statement);
    });
    await rowsReadBy(query, racing);
  });

  test('the read goes to a replica that lacks the part', async () => {
    const replica = await startClickHouse();
    const behind = connect(replica.url, LIMITS);
    try {
      const query = await adopted();
      const uuid = await clickhouse.sql("SELECT uuid FROM system.tables WHERE name = 't'");
      await replica.sql(`CREATE TABLE t UUID '${uuid}' ${DEFINITION}`);
      await insert(1, 7);
      expect((await query.refresh({ ...database, native: behind.native })).rows).toBeUndefined();
      expect(await rowsReadBy(query)).toBe(7);
    } finally {
      await behind.close();
      await replica.stop();
    }
  });

  test('a listed part cannot be read yet, as when it waits for its quorum', async () => {
    const writable = connect(clickhouse.url, LIMITS);
    onTestFinished(writable.close);
    const settings = { additional_table_filters: "{'t': '_part != \\'4_5_5_0\\''}" };
    const query = await adopted();
    await insert(4, 7);
    const { rows } = await query.refresh({
      ...database,
      native: (statement) => writable.native({ ...statement, settings }),
    });
    expect(rows).toBeUndefined();
    expect(await rowsReadBy(query)).toBe(7);
  });

  test('ClickHouse takes hold of the parts before it evaluates a subquery', async () => {
    await insert(1, 7);
    const summed = clickhouse.sql(
      "SELECT sum(id) FROM t WHERE _part IN ('1_1_1_0') AND NOT (SELECT sleep(2))",
    );
    const isAsleep = "SELECT count() FROM system.processes WHERE query LIKE '%sleep(2))' AND elapsed > 0.5";
    await until(async () => (await clickhouse.sql(isAsleep)) === '1');
    await clickhouse.sql('OPTIMIZE TABLE t FINAL');
    expect(await summed).toBe('21');
  });
});

describe('the same part name with other rows', () => {
  test('a table that is made again with the same UUID', async () => {
    await insert(1, 7);
    const query = track(database, SUMS);
    await rowsReadBy(query);
    const name = () =>
      clickhouse.sql("SELECT name FROM system.parts WHERE table = 't' AND active AND rows > 0");
    const uuid = await clickhouse.sql("SELECT uuid FROM system.tables WHERE name = 't'");
    const first = await name();
    await clickhouse.sql('DROP TABLE t SYNC');
    await clickhouse.sql(`CREATE TABLE t UUID '${uuid}' ${DEFINITION}`);
    await insert(1, 7);
    expect(await name()).toBe(first);
    expect(await rowsReadBy(query)).toBe(7);
  });

  test('a patch part makes it run in full', async () => {
    const query = await adopted();
    await clickhouse.sql('UPDATE t SET id = 1 WHERE id = 5');
    expect((await query.refresh()).rows).toBeUndefined();
  });

  test('so does a mutation that is applied on the fly, until it is done', async () => {
    const onTheFly = connect(clickhouse.urlFor('onTheFly'), LIMITS);
    await insert(1, 7);
    const query = track(onTheFly, SUMS);
    await rowsReadBy(query);
    await clickhouse.sql('SYSTEM STOP MERGES t');
    await clickhouse.sql('ALTER TABLE t DELETE WHERE id = 5 SETTINGS mutations_sync = 0');
    expect((await query.refresh()).rows).toBeUndefined();
    await clickhouse.sql('SYSTEM START MERGES t');
    expect(await until(async () => (await query.refresh()).rows)).toEqual(await query.full());
    await onTheFly.close();
  });
});

describe('views bounded by time', () => {
  const MIDNIGHT = Date.UTC(2026, 0, 2) / 1000;

  async function refreshAt(query: ReturnType<typeof track>, seconds: number) {
    const selected = async () =>
      Number(await clickhouse.sql("SELECT value FROM system.events WHERE event = 'SelectedRows'"));
    const before = await selected();
    const { rows, rowsRead } = await query.refresh(stopClock(database, seconds));
    const rowsSelected = (await selected()) - before;
    expect(rows).toEqual(await query.fullAt(seconds));
    return { rowsRead, rowsSelected };
  }

  /** Ten rows a second, from two hours before midnight to two hours after. */
  beforeEach(() => insert(1, 144_000, `${MIDNIGHT - 7200} + intDiv(number, 10)`));

  test('since the start of today: incremental all day, and afresh at midnight', async () => {
    const query = track(database, "SELECT count(), sum(id) FROM t WHERE ts >= toStartOfDay(now('UTC'))");
    await refreshAt(query, MIDNIGHT - 7000);
    expect((await refreshAt(query, MIDNIGHT - 1)).rowsSelected).toBeLessThan(500);
    expect((await refreshAt(query, MIDNIGHT)).rowsRead).toBe(144_000);
  });

  test.each([
    ['per minute for the last hour', 'toStartOfMinute(ts)', "ts >= now('UTC') - INTERVAL 1 HOUR"],
    ['the last hour up to now', 'id % 3', "ts > now('UTC') - 3600 AND ts <= now('UTC')"],
  ])('%s: only the buckets at its edges are read again', async (_, key, window) => {
    const query = track(
      database,
      `SELECT ${key} AS k, count(), sum(id) FROM t WHERE ${window} GROUP BY k ORDER BY k`,
    );
    await refreshAt(query, MIDNIGHT);
    for (const later of [1, 59, 60, 61, 1799, 3600, 9000]) {
      const { rowsRead, rowsSelected } = await refreshAt(query, MIDNIGHT + later);
      expect(rowsRead).toBe(0);
      // The window holds at least 36,000 rows. This also counts the rows of states.
      expect(rowsSelected).toBeLessThan(2500);
    }
    // The clock is set back.
    await refreshAt(query, MIDNIGHT - 1000);
  });
});

describe('the check against the full query', () => {
  test('passes ties at a LIMIT, sums of floats and sampled quantiles', async () => {
    for (const partition of [1, 2, 3]) await insert(partition, 20_000);
    for (const sql of [
      'SELECT id % 5000 AS k, count() AS n FROM t GROUP BY k ORDER BY n LIMIT 3',
      'SELECT sum(id / 7), round(avg(id / 7), 11), varPop(toFloat32(id)), quantile(0.5)(id) FROM t',
    ]) {
      expect((await track(database, sql).refresh()).rows).toHaveLength(sql.includes('LIMIT') ? 3 : 1);
    }
  });

  test('passes any of several tied rows, whichever the states have picked', async () => {
    const query = track(
      database,
      'SELECT id % 50 AS k, argMax(id, ts), argMin(id, ts), any(id) FROM t GROUP BY k',
    );
    for (const partition of [3, 1, 2, 1]) {
      await insert(partition, 5000, 'toDateTime(1000)');
      expect((await query.refresh(database, true)).rows).toHaveLength(50);
    }
  });

  test.each(['count()', 'sum(id / 7)', 'argMax(id, id)'])(
    'notices that the states of %s lack one row',
    async (aggregate) => {
      await insert(1, 20_000);
      const query = track(database, `SELECT ${aggregate} FROM t`);
      await query.refresh();
      await insert(1, 1);
      await query.refresh({ ...database, native: async () => Buffer.alloc(0) });
      await expect(query.refresh(database, true)).rejects.toThrow(WrongStates);
    },
  );
});

test("building one tenant's states does not read the other tenants' rows", async () => {
  await insert(1, 500_000, 'toDateTime(number)');
  const selected = async () =>
    Number(await clickhouse.sql("SELECT value FROM system.events WHERE event = 'SelectedRows'"));
  const query = track(database, 'SELECT count() FROM t WHERE ts < toDateTime(100) AND id > 5');
  const before = await selected();
  expect((await query.refresh()).rows).toEqual(await query.full());
  expect((await selected()) - before).toBeLessThan(100_000);
});
