import { afterAll, beforeAll, expect, test } from 'vitest';
import { Lineage } from '../../src/analysis/lineage.ts';
import { readsOf, traceSources } from '../../src/analysis/sources.ts';
import { generateQuery, insertInto, LAYOUTS, START, tablesOf } from '../changes/generate.ts';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { diceFrom } from '../support/dice.ts';
import { openDatabase } from '../support/plans.ts';

/** For a longer search: SEEDS=2,3,4 npx vitest run footprint-differential */
const SEEDS = (process.env.SEEDS ?? '1').split(',').map(Number);
const QUERIES = 400;
const [LAYOUT] = LAYOUTS;

let clickhouse: TestClickHouse;
let database: ReturnType<typeof openDatabase>;

beforeAll(async () => {
  clickhouse = await startClickHouse();
  database = openDatabase(clickhouse.url);
  for (const sql of tablesOf(LAYOUT)) await clickhouse.sql(sql);
  for (const table of ['t', 'd'])
    await clickhouse.sql(insertInto(table, LAYOUT, await diceFrom(table.charCodeAt(0)), 24));
});
afterAll(async () => {
  await database.close();
  await clickhouse.stop();
});

function conditionOf({ keys, time }) {
  const matches = keys.map(({ column, parameter }) =>
    parameter === 'list' ? `${column} IN {list:Array(UInt32)}` : `${column} = {${parameter}:UInt32}`,
  );
  const bounds = (time?.bounds ?? []).map(
    ({ limit, isLower, isStrict }) =>
      `${time.column} ${isLower ? '>' : '<'}${isStrict ? '' : '='} ${limit.sql}`,
  );
  return `(${['1', ...matches, ...bounds].join(' AND ')})`;
}

test.each(SEEDS)(
  'a query gives the same without the rows that are outside its footprint (seed %i)',
  async (seed) => {
    const dice = await diceFrom(seed);
    const lineage = await Lineage.read(database);
    let narrowed = 0;
    for (let count = 0; count < QUERIES; count++) {
      const sql = generateQuery(LAYOUT, dice, 1 + dice.below(2));
      const tenant = dice.pick([0, 0, 1, 2]);
      const params = {
        t: `${tenant}`,
        list: `[${tenant},4]`,
        from: `'${START + 86_400}'`,
        to: `'${START + 2 * 86_400}'`,
      };
      const reads = readsOf(await traceSources(lineage, [{ sql, params }]));
      if (reads.every(({ whyAll }) => whyAll)) continue;
      const only = (table: string) => {
        const conditions = reads.filter((read) => read.table === `default.${table}`).map(conditionOf);
        return `(SELECT * FROM default.${table} WHERE ${conditions.join(' OR ')})`;
      };
      const narrow = sql
        .replace(/one\(who = (\S+)\)\)/, 't WHERE tenant = $1)')
        .replace(/FROM (t|d|everyone)\b/g, (_, table) => `FROM ${only(table === 'd' ? 'd' : 't')}`);
      const [[whole, without]] = await database.rows({ sql: `SELECT (${sql}), (${narrow})`, params });
      expect(without, `${sql}\n${JSON.stringify(params)}`).toBe(whole);
      narrowed++;
    }
    expect(narrowed).toBeGreaterThan(QUERIES / 4);
  },
  180_000,
);
