import { isDeepStrictEqual } from 'node:util';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { connect } from '../../../src/clickhouse/connect.ts';
import { startClickHouse, type TestClickHouse } from '../../support/clickhouse.ts';
import { type Dice, diceFrom } from '../../support/dice.ts';
import {
  createTable,
  generateQuery,
  insertInto,
  LAYOUTS,
  type Layout,
  type Operation,
  operations,
  PARAMS,
  SHORT_WINDOWS,
} from './generate.ts';
import { COMBINING_SHAPES, createBeside, generateShapes, operationsBeside } from './shapes.ts';
import { intercept, LIMITS, stopClock, track } from './support.ts';

/** For a longer search: SEEDS=3,4,5 npx vitest run differential */
const SEEDS = (process.env.SEEDS ?? '1,2').split(',').map(Number);
const SHAPE_SEEDS = process.env.SEEDS ? SEEDS : [3];
const QUERIES = 7;

let clickhouse: TestClickHouse;
let database: ReturnType<typeof connect>;

beforeAll(async () => {
  clickhouse = await startClickHouse();
  database = connect(clickhouse.readonlyUrl, LIMITS);
});

afterAll(async () => {
  await database.close();
  await clickhouse.stop();
});

async function run(statements: string[]) {
  for (const statement of statements) await clickhouse.sql(statement);
}

/** Holds each query against its full run after every kind of change. */
async function search(dice: Dice, layout: Layout, sqls: string[], more: Operation[] = []) {
  const queries = sqls.map((sql) => track(database, sql, PARAMS));
  const history: string[] = [];
  const seen = { compared: 0, reused: 0, raced: 0 };

  /** A result is right if the full query gave it just before or just after, at the same time on the clock. */
  async function compare(query: (typeof queries)[number], through = database, isAtomic = true) {
    const seconds = Date.now() / 1000;
    const before = await query.fullAt(seconds);
    const { rows, rowsRead } = await query.refresh(stopClock(through, seconds)).catch((error) => {
      // While `t` is all but empty, the table beside it is the larger.
      if (/is larger than t\./.test(error.message)) return { rows: undefined, rowsRead: 0 };
      throw new Error(`${query.sql}\nafter ${history.join(', ')}`, { cause: error });
    });
    if (!rows || !isAtomic) return;
    if (!isDeepStrictEqual(rows, before)) {
      const after = await query.fullAt(seconds);
      expect(rows, `${query.sql}\nafter ${history.join(', ')}`).toEqual(after);
    }
    seen.compared++;
    if (rows.length > 0 && rowsRead < Number(await clickhouse.sql('SELECT count() FROM t'))) seen.reused++;
  }

  // Every operation once, in a random order. Patch parts outstay their use, so their operation comes last.
  const agenda = [...operations(dice, layout), ...more]
    .filter(({ name }) => !(layout.engine && name === 'lightweight update'))
    .map((operation) => ({
      ...operation,
      rank: operation.name === 'lightweight update' ? 1e6 : dice.below(1e6),
    }))
    .sort((a, b) => a.rank - b.rank);
  for (const { name, statements, isAtomic } of agenda) {
    history.push(name);
    await run([insertInto('t', dice), insertInto('t', dice)]);
    // The operation lands between two statements of one query's refresh, and before the refreshes of the rest.
    const moment = name === 'add column again' ? -1 : dice.below(4);
    let pending = statements;
    const racing = intercept(database, async (index) => {
      if (index !== moment) return;
      pending = [];
      seen.raced++;
      await run(statements);
    });
    await compare(dice.pick(queries), { ...database, ...racing }, isAtomic);
    await run(pending);
    for (const query of queries) await compare(query);
  }

  // Without this, running in full every time would pass.
  expect(seen.compared).toBeGreaterThan(agenda.length * queries.length * 0.7);
  expect(seen.reused).toBeGreaterThan(agenda.length);
  expect(seen.raced).toBeGreaterThan(5);
}

async function prepare(seed: number, engine?: string) {
  const dice = await diceFrom(seed);
  const layout = { ...LAYOUTS[(seed - 1) % LAYOUTS.length], engine };
  await run([createTable('t', layout), createTable('spare', layout), insertInto('t', dice, 3000)]);
  return { dice, layout };
}

test.each(SEEDS)(
  'promise 1: incremental results equal the full query under random changes (seed %i)',
  async (seed) => {
    const { dice, layout } = await prepare(seed);
    await search(
      dice,
      layout,
      Array.from({ length: QUERIES }, (_, at) => generateQuery(dice, SHORT_WINDOWS[at])),
    );
  },
  180_000,
);

test.each(SHAPE_SEEDS)(
  'promise 1: so do subqueries, views, joins, windows and picks (seed %i)',
  async (seed) => {
    const { dice, layout } = await prepare(seed);
    await run(createBeside(dice));
    await search(dice, layout, generateShapes(dice), operationsBeside(dice));
  },
  400_000,
);

test.each(
  SHAPE_SEEDS.flatMap((seed) =>
    ['Summing', 'Aggregating', 'Replacing'].map((kind) => [`${kind}MergeTree`, seed] as const),
  ),
)(
  'promise 1: so do queries without FINAL on a %s (seed %i)',
  async (engine, seed) => {
    const { dice, layout } = await prepare(seed, engine);
    await search(dice, layout, COMBINING_SHAPES);
  },
  180_000,
);
