import { expect, onTestFinished, test } from 'vitest';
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
  const dice = diceFrom(1);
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
