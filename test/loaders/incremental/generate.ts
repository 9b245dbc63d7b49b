import type { Dice } from '../../support/dice.ts';

/** How the table stores its times, and so what its index makes of a condition on them. */
export interface Layout {
  ts: string;
  at: string;
  sortKey: string;
  /** One whose merges combine rows. They then run only on demand, as each alters the right answer. */
  engine?: string;
}

export const LAYOUTS: Layout[] = [
  { ts: "DateTime('Asia/Shanghai')", at: 'DateTime64(3)', sortKey: 'at' },
  { ts: "DateTime('America/St_Johns')", at: "DateTime64(6, 'Asia/Kathmandu')", sortKey: 'at, region' },
  { ts: "DateTime('Europe/Berlin')", at: "DateTime64(9, 'UTC')", sortKey: 'region, ts' },
  { ts: 'DateTime', at: 'DateTime64(1)', sortKey: 'toStartOfMinute(at), at' },
];

/** Floats are multiples of a quarter, so that their sums do not depend on the order. */
export const createTable = (
  name: string,
  { ts, at, sortKey, engine }: Layout,
) => `CREATE OR REPLACE TABLE ${name} (
  p UInt8, id UInt32, ts ${ts}, at ${at}, region LowCardinality(String), \`店 名\` String,
  amount Decimal(18, 2), qty Nullable(Int16), ratio Float64, tags Array(UInt8), kind Enum8('a' = 1, 'b' = 2),
  place Tuple(x UInt8, y String), doubled Int64 ALIAS id * 2, added UInt32 DEFAULT 1,
  buyers AggregateFunction(uniqExact, UInt32) DEFAULT initializeAggregation('uniqExactState', id),
  units SimpleAggregateFunction(sum, UInt64) DEFAULT id % 3
) ENGINE = ${engine ?? 'MergeTree'} PARTITION BY p ORDER BY (${sortKey})
SETTINGS index_granularity = 8, enable_block_number_column = 1, enable_block_offset_column = 1
${engine ? ', max_bytes_to_merge_at_max_space_in_pool = 1, allow_dimensions_outside_sorting_key = 1' : ''}`;

/** Half of the rows lie in the last minute, so that a large insert has several granules for each second of it. */
export function insertInto(table: string, dice: Dice, rows = dice.pick([1, 3, 3, 40, 40, 3000])) {
  const roll = (limit: number, salt: number) => `cityHash64(number, ${dice.below(1e6)}, ${salt}) % ${limit}`;
  const time = (spanMs: number, salt: number) =>
    `fromUnixTimestamp64Milli(toInt64(toUnixTimestamp64Milli(now64(3)) + 5000 - if(number % 2, ${roll(60_000, salt)}, ${roll(spanMs, salt)})))`;
  return `INSERT INTO ${table} (p, id, ts, at, region, \`店 名\`, amount, qty, ratio, tags, kind, place)
    SELECT ${dice.below(3)}, ${roll(5000, 1)}, ${time(4_500_000, 2)}, ${time(400_000, 3)},
      ['north', 'south', 'it''s\\n', ''][1 + ${roll(4, 4)}], concat('店', ${roll(5, 5)}), ${roll(100_000, 6)} / 100,
      nullIf(${roll(7, 7)} - 2, 0), ${roll(400, 8)} / 4, range(${roll(4, 9)}), 1 + ${roll(2, 10)}, (${roll(3, 11)}, 'y')
    FROM numbers(${rows})`;
}

export const KEYS = [
  'region',
  '`店 名`',
  'qty',
  'kind',
  'id % 3',
  'place.x',
  'toStartOfMinute(ts)',
  'toDate(at)',
  'upper(region)',
  'length(region)',
  'arrayMap(x -> x + p, tags)',
  '(p, kind)',
  'added',
  "'constant'",
  'CASE WHEN amount > {least:Decimal(18,2)} THEN 1 END',
  'ts >= toStartOfDay(now())',
];
export const AGGREGATES = [
  'count()',
  'COUNT(qty)',
  'count(DISTINCT id)',
  'sum(amount)',
  'sum(qty)',
  'sum(ratio)',
  'sum(doubled)',
  'sum(added)',
  'sum(DISTINCT qty)',
  'sumWithOverflow(p)',
  'sumKahan(ratio)',
  'avg(qty)',
  'avg(amount)',
  'avgOrNull(ratio)',
  'avgWeighted(id, p + 1)',
  'min(ts)',
  'max(at)',
  'maxOrDefault(region)',
  'min(qty)',
  'max(kind)',
  'uniq(id)',
  'uniq(region, qty)',
  'uniqCombined(12)(id % 100)',
  'uniqExactIf(qty, kind = 1)',
  'sumIf(qty, id % 2 = 0)',
  'maxIf(amount, qty > 2)',
  'countIf(region = {region:String})',
  'count() FILTER (WHERE toDate(ts) = today())',
  'sumArray(tags)',
  'sumForEach(tags)',
  'groupBitXor(id)',
  'quantileExact(0.9)(amount)',
  'quantilesExactIf(0.1, 0.5)(id, qty > 0)',
  'medianExact(qty)',
  'sum(amount) / greatest(count(), 1)',
  "concat(toString(max(id) - min(id)), '!')",
  'round(avg(id), 1)',
  'sum(ratio * 2.0 + -0.5) + 1e3',
  'max(id + 18446744073709551615 % 7) - -1',
  "countIf((region, p) IN (('north', 1), ('it''s\\n', 2)) OR qty IN (1, NULL) OR false)",
  "max(concat(region, 'UInt64_1, type: \\\\ {x:Int8} now()'))",
  'sumArray(arrayMap(x -> arraySum(y -> x * y + p, [1, 2.5]), tags))',
  "min(CAST(amount, 'Decimal(20, 4)') + toDecimal64('0.0001', 4))",
];
export const FILTERS = [
  'amount >= {least:Decimal(18,2)}',
  'region != {region:String}',
  'p IN {partitions:Array(UInt8)}',
  '(qty IS NULL OR qty > 1)',
  'NOT has(tags, 2)',
  'arrayExists(x -> x < p, tags)',
  "`店 名` LIKE '店_'",
  'doubled % 3 != 0',
  'id > 4990',
  'id > 5000',
  'ts >= toStartOfDay(now())',
  'toDate(at) > yesterday()',
];
export const WINDOWS = [
  'ts >= now() - INTERVAL 1 HOUR',
  'ts > toStartOfMinute(NOW()) - INTERVAL 30 MINUTE',
  "now('UTC') - 600 < ts",
  'ts BETWEEN now() - INTERVAL 20 MINUTE AND CURRENT_TIMESTAMP',
  'ts < toStartOfMinute(now())',
  'at >= now() - {seconds:UInt32} AND at < now64(0) - 5',
];
/** Their edges fall among the dense rows. */
export const SHORT_WINDOWS = [
  'at >= now() - INTERVAL 30 SECOND',
  'at >= now() - 40 AND at <= now() - 3',
  'at > now64(3) - 25 AND at < now64(3)',
  'ts >= now64(6) - INTERVAL 20500 MILLISECOND',
];

export const PARAMS = {
  least: '250.5',
  region: "'it\\'s\\n'",
  partitions: '[0,2]',
  seconds: '200',
  top: '4',
};

/** Its order is total, so that there is one right answer. */
export function generateQuery(dice: Dice, window = dice.below(3) ? undefined : dice.pick(WINDOWS)) {
  const { below, pick, some } = dice;
  const keys = some(KEYS, 0, 2);
  const names = keys.map((_, at) => `k${at}`);
  const items = [
    ...keys.map((key, at) => `${key} AS k${at}`),
    ...some(AGGREGATES, 1, 4).map((aggregate, at) => (below(3) ? `${aggregate} AS a${at}` : aggregate)),
  ];
  const filters = [...some(FILTERS, 0, 2), ...(window ? [window] : [])];
  const grouped = keys.length > 0;
  return [
    `SELECT ${items.join(', ')} FROM ${pick(['t', 'default.t', 't AS o'])} -- generated`,
    below(6) ? '' : 'PREWHERE id % 5 != 1',
    filters.length > 0 ? `WHERE ${filters.join(' AND ')}` : '',
    grouped ? `GROUP BY ${pick([names, keys.map((_, at) => at + 1)]).join(', ')}` : '',
    below(3)
      ? ''
      : `HAVING ${pick(['count() > 2', 'sum(amount) > {least:Decimal(18,2)}', 'max(id) % 2 = 0'])}`,
    grouped ? `ORDER BY ${[...some(['count() DESC', 'min(amount)'], 0, 1), ...names].join(', ')}` : '',
    grouped && !below(4) ? 'LIMIT 2 BY k0' : '',
    grouped && !below(3) ? pick(['LIMIT 3', 'LIMIT {top:UInt8} OFFSET 1']) : '',
  ].join('\n');
}

export interface Operation {
  name: string;
  statements: string[];
  /** A query sees the table either before it or after it. */
  isAtomic: boolean;
}

const SYNC = 'SETTINGS mutations_sync = 2';

/** `spare` is a second table like `t`. */
export function operations(dice: Dice, layout: Layout): Operation[] {
  const partition = `PARTITION ${dice.below(3)}`;
  const rows = `id % ${dice.pick([7, 400, 6000])} = ${dice.below(7)}`;
  const atomic = {
    insert: [insertInto('t', dice)],
    merge: [`OPTIMIZE TABLE t ${partition} FINAL`],
    'drop partition': [`ALTER TABLE t DROP ${partition}`],
    'replace partition': [
      insertInto('spare', dice),
      `ALTER TABLE t REPLACE ${partition} FROM spare SETTINGS allow_replace_partition_from_empty_source = 1`,
    ],
    'attach partition': [insertInto('spare', dice), `ALTER TABLE t ATTACH ${partition} FROM spare`],
    exchange: [insertInto('spare', dice), 'EXCHANGE TABLES t AND spare'],
    'change alias': [`ALTER TABLE t MODIFY COLUMN doubled Int64 ALIAS id * ${2 + dice.below(5)}`],
  };
  const added = `UInt32 DEFAULT id % ${2 + dice.below(5)}`;
  const stepwise = {
    mutation: [`ALTER TABLE t UPDATE amount = amount + 1 WHERE ${rows} ${SYNC}`],
    'delete by mutation': [`ALTER TABLE t DELETE WHERE ${rows} ${SYNC}`],
    'lightweight delete': [`DELETE FROM t WHERE ${rows}`],
    'lightweight update': [`UPDATE t SET qty = 5, amount = 7 WHERE ${rows}`],
    deduplicate: [`OPTIMIZE TABLE t ${partition} FINAL DEDUPLICATE BY p, region, ts, at`],
    'detach and attach': [`ALTER TABLE t DETACH ${partition}`, `ALTER TABLE t ATTACH ${partition}`],
    'clear column': [`ALTER TABLE t CLEAR COLUMN qty IN ${partition} ${SYNC}`],
    'add column again': [
      `ALTER TABLE t DROP COLUMN added ${SYNC}`,
      `ALTER TABLE t ADD COLUMN added ${added}`,
    ],
    'change default': [`ALTER TABLE t MODIFY COLUMN added ${added}`],
    TTL: [`ALTER TABLE t MODIFY TTL toDateTime(ts) + INTERVAL 50 MINUTE ${SYNC}`, 'ALTER TABLE t REMOVE TTL'],
    truncate: ['TRUNCATE TABLE t'],
    'create again': [createTable('t', layout), insertInto('t', dice)],
  };
  return [atomic, stepwise].flatMap((kind) =>
    Object.entries(kind).map(([name, statements]) => ({ name, statements, isAtomic: kind === atomic })),
  );
}
