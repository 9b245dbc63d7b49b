import type { Dice } from '../../support/dice.ts';
import { AGGREGATES, FILTERS, KEYS, type Operation, WINDOWS } from './generate.ts';

/** `d` is a small table that `t` is joined to, and `v` a view of `t`. */
export const createBeside = (dice: Dice) => [
  'CREATE OR REPLACE TABLE d (code UInt32, label String) ENGINE = MergeTree ORDER BY code',
  insertLabels(dice),
  createView(dice),
];

/** A code may come twice. */
const insertLabels = (dice: Dice) =>
  `INSERT INTO d SELECT cityHash64(number, ${dice.below(1e6)}) % 7, concat('label ', (number + ${dice.below(5)}) % 4) FROM numbers(3)`;

const createView = (dice: Dice) =>
  `CREATE OR REPLACE VIEW v AS SELECT id, p, ts, amount * ${1 + dice.below(9)} AS worth FROM t WHERE id % 5 != ${dice.below(5)}`;

export const operationsBeside = (dice: Dice): Operation[] =>
  Object.entries({
    'insert beside': insertLabels(dice),
    'insert beside again': insertLabels(dice),
    'mutate beside': "ALTER TABLE d UPDATE label = 'other' WHERE code % 2 = 0 SETTINGS mutations_sync = 2",
    'delete beside': `DELETE FROM d WHERE code % 3 = ${dice.below(3)}`,
    'replace view': createView(dice),
  }).map(([name, statement]) => ({ name, statements: [statement], isAtomic: !/mutate|delete/.test(name) }));

/** One query of each shape. Their orders are total, and their picks have no ties. */
export function generateShapes({ pick, below }: Dice): string[] {
  const key = () => pick(KEYS);
  const value = () => pick(AGGREGATES);
  const where = () => `WHERE ${pick(FILTERS)}${below(2) ? '' : ` AND ${pick(WINDOWS)}`}`;
  const grouped = () => `SELECT ${key()} AS k, ${value()} AS a, count() AS n FROM t ${where()} GROUP BY k`;
  const byPart = () => `SELECT p, count() AS n, ${value()} AS a FROM t ${where()} GROUP BY p`;
  const join = pick(['INNER JOIN', 'LEFT JOIN', 'LEFT ANTI JOIN']);
  return [
    `SELECT k AS \`键\`, a, n FROM (${grouped()}) WHERE n > 1 ORDER BY k`,
    `WITH g AS (${grouped()}) SELECT k, n / (SELECT sum(n) FROM g) AS share, sum(n) OVER (ORDER BY k) FROM g ORDER BY k`,
    `SELECT ${key()} AS k, rank() OVER (ORDER BY count() DESC), count() / (SELECT count() FROM t) FROM t ${where()} GROUP BY k ORDER BY k`,
    `SELECT * FROM (${byPart()}) AS x FULL JOIN (${byPart()}) AS y USING p ORDER BY p, x.n, y.n`,
    `SELECT * FROM (SELECT 1 AS k, count() FROM t ${where()} UNION ALL SELECT 2, uniqExact(id) FROM t ${where()}) ORDER BY k`,
    `SELECT p + 1 AS x, kind, count() AS n, ${value()} FROM t ${where()} GROUP BY ${pick(['ROLLUP', 'CUBE'])}(x, kind) ORDER BY x, kind, n`,
    `SELECT k, sum(x), max(x) FROM (SELECT ${key()} AS k, amount * 2 AS x, id FROM t ${where()}) WHERE id % 2 = 0 GROUP BY k ORDER BY k`,
    'SELECT p, sum(worth) FROM v WHERE ts > now() - 1800 GROUP BY p ORDER BY p',
    `SELECT label, ${value()}, count() FROM t ${join} d ON id % 7 = code ${where()} GROUP BY label ORDER BY label`,
    "SELECT label, sum(worth) FROM v LEFT JOIN (SELECT * FROM d WHERE label != 'label 0') AS e ON v.p = e.code GROUP BY label ORDER BY label",
    `SELECT ${value()} FROM t ${where()} AND id % 7 ${pick(['IN', 'NOT IN'])} (SELECT code FROM d)`,
    `SELECT tag, ${value()} FROM t ${pick(['', 'LEFT'])} ARRAY JOIN tags AS tag ${where()} GROUP BY tag ORDER BY tag`,
    `SELECT ${key()} AS k, argMax(amount, (at, amount)), argMinIf(region, (id, region), qty > 0), anyIf(id, id = 7) FROM t ${where()} GROUP BY k ORDER BY k`,
  ];
}

/** For a table whose merges combine its rows. */
export const COMBINING_SHAPES = [
  'SELECT region, sum(amount), count(), argMax(id, (at, id)) FROM t GROUP BY region ORDER BY region',
  'SELECT p, uniqExactMerge(buyers), uniqExactMergeIf(buyers, kind = 1), sum(units) FROM t WHERE ts > now() - 1800 GROUP BY p ORDER BY p',
];
