import { expect, onTestFinished, test } from 'vitest';
import { Lineage } from '../../src/analysis/lineage.ts';
import { readTrees } from '../../src/analysis/read-tree.ts';
import { findLeaks } from '../../src/analysis/tenancy.ts';
import { generateQuery, insertInto, LAYOUTS, literalOf, START, tablesOf } from '../changes/generate.ts';
import { diceFrom } from '../support/dice.ts';
import { openDatabase } from '../support/plans.ts';
import { range, useClickHouse } from '../support/streams.ts';

/** For a longer search: SEEDS=2,3,4 npx vitest run tenancy-differential */
const SEEDS = (process.env.SEEDS ?? '1').split(',').map(Number);
const QUERIES = 120;
/** The first has its type's default value, which outer joins and ROLLUP make up. */
const OWN = [0, 1];
const TENANCY = {
  column: 'tenant',
  granted: new Map([
    ['t', ''],
    ['list', ''],
  ]),
};

const clickhouse = useClickHouse();

test.each(SEEDS.flatMap((seed) => LAYOUTS.map((layout) => [layout.engine, seed, layout])))(
  "promise 8: SQL that @tenant accepts gives the same, whatever other tenants' rows there are (%s, seed %i)",
  async (_, seed, layout) => {
    const dice = await diceFrom(seed * 10 + LAYOUTS.indexOf(layout));
    const own = OWN.map((n) => literalOf(layout, n));
    // Two worlds have the same rows for the caller's tenants. Only the first has any others.
    const inserts = range(4).flatMap(() => ['t', 'd'].map((table) => insertInto(table, layout, dice, 12)));
    const [crowded, alone] = await Promise.all(
      ['crowded', 'alone'].map(async (name) => {
        await clickhouse.sql(`DROP DATABASE IF EXISTS ${name} SYNC`);
        await clickhouse.sql(`CREATE DATABASE ${name}`);
        const database = openDatabase(`${clickhouse.url}/${name}`);
        onTestFinished(database.close);
        for (const sql of tablesOf(layout)) await clickhouse.sql(sql, name);
        for (const table of ['t', 'd']) await clickhouse.sql(`SYSTEM STOP MERGES ${name}.${table}`);
        for (const sql of inserts) {
          const rows = sql
            .match(/\('.*?, -?\d\)/g)
            .filter((row) => name === 'crowded' || own.some((key) => row.startsWith(`(${key},`)));
          if (rows.length > 0)
            await clickhouse.sql(`INSERT INTO ${name}.${sql.split(' ')[2]} VALUES ${rows}`);
        }
        return database;
      }),
    );
    const lineage = await Lineage.read(crowded);
    const outcomes = { accepted: 0, refusedAndLeaking: 0 };
    const bound = (literal: string) => (layout.key === 'UInt32' ? literal.slice(1, -1) : literal);
    for (const _query of range(QUERIES)) {
      const sql = generateQuery(layout, dice);
      const params = {
        t: bound(dice.pick(own)),
        list: `[${own.map(bound)}]`,
        from: `'${START}'`,
        to: `'${START + 200_000}'`,
      };
      const [tree] = await readTrees(lineage, [{ sql, params }]);
      const isAccepted = (await findLeaks(lineage, tree, TENANCY)).length === 0;
      const [among, without] = await Promise.all(
        [crowded, alone].map(async (world) => String(await world.rows({ sql, params }))),
      );
      if (isAccepted) expect(among, `${sql}\n${JSON.stringify(params)}`).toBe(without);
      if (isAccepted) outcomes.accepted++;
      else if (among !== without) outcomes.refusedAndLeaking++;
    }
    // The search is worth something only if it meets both kinds.
    expect(Math.min(...Object.values(outcomes))).toBeGreaterThan(3);
  },
  180_000,
);
