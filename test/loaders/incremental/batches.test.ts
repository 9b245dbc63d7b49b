import { pino } from 'pino';
import { Registry } from 'prom-client';
import { expect, onTestFinished, test } from 'vitest';
import { createIncremental } from '../../../src/loaders/incremental/incremental.ts';
import { IncrementalQuery } from '../../../src/loaders/incremental/incremental-query.ts';
import { diceFrom } from '../../support/dice.ts';
import { openDatabase } from '../../support/plans.ts';
import { range, useClickHouse } from '../../support/streams.ts';
import { createTable, insertInto, LAYOUTS, operations } from './generate.ts';

const BATCH = 'FROM t WHERE id IN {id:Array(UInt32)}';
const SQLS = [
  `SELECT id, sum(amount), argMax(qty, (at, qty)) ${BATCH} GROUP BY id ORDER BY id`,
  `SELECT id, max(n) FROM (SELECT id, region, count() AS n ${BATCH} GROUP BY id, region) GROUP BY id ORDER BY id`,
];

const clickhouse = useClickHouse(createTable('t', LAYOUTS[0]), createTable('spare', LAYOUTS[0]));

test('promise 1: several statements of a batch equal the full ones, for any values after any change', async () => {
  const dice = await diceFrom(1);
  const database = openDatabase(clickhouse.url);
  onTestFinished(database.close);
  const query = new IncrementalQuery({ sqls: SQLS, params: { id: '[]' }, batchBy: 'id' }, 2 ** 26);
  const read = ({ sqls, ...rest }) => Promise.all(sqls.map((sql) => database.rows({ ...rest, sql })));
  let compared = 0;
  for (const { name, statements } of operations(dice, LAYOUTS[0]).filter(
    ({ name }) => name !== 'lightweight update',
  )) {
    for (const statement of [insertInto('t', dice, 10_000), ...statements]) await clickhouse.sql(statement);
    for (const _round of range(3)) {
      const values = dice.some(range(9).map(String), 1, 3);
      const refreshed = await query.refresh({
        database,
        values,
        read,
        check: false,
        busyMs: () => 0,
        onRead() {},
      });
      if (!refreshed) continue;
      expect(refreshed.answer, `${values} after ${name}`).toEqual(
        await read({ sqls: SQLS, params: { id: `[${values}]` } }),
      );
      compared++;
    }
  }
  expect(compared).toBeGreaterThan(40);
}, 120_000);

test('the parts of a slow batch, refreshed side by side, all use its states', async () => {
  await clickhouse.sql(createTable('t', LAYOUTS[0]));
  await clickhouse.sql(insertInto('t', await diceFrom(1), 10_000));
  const database = openDatabase(clickhouse.url);
  onTestFinished(database.close);
  const services = {
    settings: { stateBytes: 2 ** 26 },
    log: pino({ enabled: false }),
    registry: new Registry(),
  };
  const incremental = createIncremental(services);
  onTestFinished(incremental.close);
  const rowSource = incremental.rowsFor({
    name: 'v',
    fingerprint: '',
    sqls: [SQLS[0]],
    batchBy: 'id',
    isAllowed: true,
  });
  let fullRuns = 0;
  function refresh(values: string[]) {
    const session = { ...database, busyMs: 0, rowsRead: 0 };
    async function read({ sqls: [sql], ...rest }) {
      // By the session's clock, a full run takes a minute.
      if (sql === SQLS[0]) [session.busyMs, fullRuns] = [60_000, fullRuns + 1];
      return [await database.rows({ ...rest, sql })];
    }
    return rowSource({ session, params: { id: `[${values}]` }, values, read });
  }
  const all = ['1', '2', '3'];
  for (const _run of range(3)) await refresh(all);
  const parts = await Promise.all(all.map((value) => refresh([value])));
  expect(fullRuns).toBe(3);
  expect(parts.flat(2)).toEqual(await database.rows({ sql: SQLS[0], params: { id: `[${all}]` } }));
});
