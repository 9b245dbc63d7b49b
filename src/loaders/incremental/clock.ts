import type { Database } from '../../clickhouse/database.ts';
import { tokenize } from '../../sql/tokens.ts';
import { callOf, columnsIn, functionsIn, outermost, replaceTerms } from './expressions.ts';
import { Ineligible } from './ineligible.ts';

/** All statements of one refresh read the clock from this parameter, so that they agree on the time. */
export const NOW_PARAMETER = 'livehouse_now';
const NOW = `{${NOW_PARAMETER}:DateTime64(6)}`;

const CLOCKS = new Map<string, (now: string, args: string) => string>([
  ['now', (now, zone) => `toDateTime(${now}${zone && `, ${zone}`})`],
  ['now64', (now, args) => `toDateTime64(${now}, ${args || 3})`],
  ['today', (now) => `toDate(${now})`],
  ['yesterday', (now) => `minus(toDate(${now}), 1)`],
]);
const SYNONYMS = new Map([
  ['current_timestamp', 'now'],
  ['current_date', 'today'],
  ['curdate', 'today'],
]);

export function isClock(functionName: string): boolean {
  return CLOCKS.has(functionName);
}

/** Has the SQL take the time from `now`, in whatever spelling it asks for it. */
export function pinClock(sql: string, now = NOW): string {
  const called = tokenize(sql)
    .filter(({ text, end }) => SYNONYMS.has(text.toLowerCase()) && sql[end] !== '(')
    .reduceRight((text, { end }) => `${text.slice(0, end)}()${text.slice(end)}`, sql);
  return replaceTerms(called, ({ name, args }) => {
    const spelling = name.toLowerCase();
    return args === undefined ? undefined : CLOCKS.get(SYNONYMS.get(spelling) ?? spelling)?.(now, args);
  });
}

/** Bounds on one time that move with the clock, as in `ts >= now() - INTERVAL 1 HOUR`. */
export interface SlidingWindow {
  readonly time: string;
  readonly conditions: readonly string[];
  readonly lower: readonly string[];
  readonly upper: readonly string[];
  /** States are kept for each bucket of time, so that those which leave the window can be left out. */
  readonly bucketSeconds: number;
}

interface ClockUse {
  /** The constants that seldom change. */
  readonly steady: readonly string[];
  readonly window: SlidingWindow | undefined;
}

/** Each divides the next, and common groupings by time, so that bucketing adds few states. */
const BUCKET_SECONDS = [1, 5, 10, 30, 60, 300, 900, 3600, 21_600, 86_400];
const BUCKETS_IN_WINDOW = 50;
const OPEN_WINDOW_BUCKET_SECONDS = 900;

/** Sorts out how the conditions, and the other expressions that go into the states, depend on the clock. */
export async function readClockUse(
  database: Database,
  conditions: readonly string[],
  others: readonly string[],
): Promise<ClockUse> {
  const constants = clockConstants([...conditions, ...others]);
  const moving = await movingAmong(database, constants);
  const moves = (sql: string): boolean => clockConstants([sql]).some((constant) => moving.has(constant));
  const steady = constants.filter((constant) => !moving.has(constant));
  if (moving.size === 0) return { steady, window: undefined };

  const sliding = conditions.filter(moves);
  const bounds = sliding.flatMap((condition) => boundOf(condition, moving) ?? []);
  const time = bounds[0]?.time ?? '';
  if (
    bounds.filter((bound) => bound.time === time).length < sliding.length ||
    [time, ...others].some(moves)
  ) {
    throw new Ineligible('it reads the clock other than to bound one time column in WHERE');
  }
  const side = (isLower: boolean): string[] =>
    bounds.flatMap((bound) => (bound.isLower === isLower ? bound.limit : []));
  const lower = side(true);
  const spanSeconds = Math.min(...lower.map((limit) => moving.get(limit) ?? 0));
  const bucketSeconds = lower.length
    ? (BUCKET_SECONDS.findLast((seconds) => seconds * BUCKETS_IN_WINDOW <= spanSeconds) ?? 1)
    : OPEN_WINDOW_BUCKET_SECONDS;
  return { steady, window: { time, conditions: sliding, lower, upper: side(false), bucketSeconds } };
}

function clockConstants(expressions: readonly string[]): string[] {
  return outermost(
    expressions.join(', '),
    ({ name, text }) => name !== 'lambda' && functionsIn(text).some(isClock) && columnsIn(text).length === 0,
  ).map(({ text }) => text);
}

/** The constants that change more than once in an hour, each with how many seconds ago it points to. */
async function movingAmong(database: Database, constants: readonly string[]): Promise<Map<string, number>> {
  if (constants.length === 0) return new Map();
  const probes = constants.map(
    (constant) => `(
      length(arrayDistinct(arrayMap(__i -> toString(${pinClock(constant, 'addSeconds(now64(6), __i * 61)')}), range(59)))),
      toInt64(now()) - ifNull(accurateCastOrNull(toString(${constant}), 'DateTime')::Nullable(Int64), 0))`,
  );
  const [row = []] = await database.rows<[values: number, secondsAgo: number][]>({
    sql: `SELECT ${probes.join(', ')}`,
  });
  return new Map(
    row.flatMap(([values, secondsAgo], at) =>
      values > 2 ? [[constants[at] as string, Number(secondsAgo)]] : [],
    ),
  );
}

function boundOf(
  condition: string,
  moving: ReadonlyMap<string, number>,
): { time: string; limit: string; isLower: boolean } | undefined {
  const { name = '', args: [left = '', right = ''] = [] } = callOf(condition) ?? {};
  if (!/^(greater|less)(OrEquals)?$/.test(name)) return undefined;
  const isGreater = name.startsWith('greater');
  if (moving.has(right)) return { time: left, limit: right, isLower: isGreater };
  return moving.has(left) ? { time: right, limit: left, isLower: !isGreater } : undefined;
}
