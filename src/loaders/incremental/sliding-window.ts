import { clockConstantsIn, withClockAt } from '../../analysis/clock.ts';
import type { Expression } from '../../analysis/tree.ts';
import type { Database, Params } from '../../clickhouse/database.ts';
import { Ineligible } from './ineligible.ts';
import { sqlOf } from './print-query.ts';

/** Bounds on one time that move with the clock, as in `ts >= now() - INTERVAL 1 HOUR`. */
export interface SlidingWindow {
  readonly time: string;
  /** The time's own type, without Nullable. */
  readonly type: string;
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
  /** The conditions that are not the window's. */
  readonly filters: readonly string[];
}

/** Each divides the next, and common groupings by time, so that bucketing adds few states. */
const BUCKET_SECONDS = [1, 5, 10, 30, 60, 300, 900, 3600, 21_600, 86_400];
const BUCKETS_IN_WINDOW = 50;
const OPEN_WINDOW_BUCKET_SECONDS = 900;

/** Sorts out how the conditions, and the other expressions that go into the states, depend on the clock. */
export async function readClockUse(
  database: Database,
  params: Params | undefined,
  conditions: readonly Expression[],
  others: readonly Expression[],
): Promise<ClockUse> {
  const constants = printedConstantsIn([...conditions, ...others]);
  const moving = await movingAmong(database, params, constants);
  const moves = (node: Expression): boolean =>
    printedConstantsIn([node]).some((constant) => moving.has(constant));
  const steady = constants.filter((constant) => !moving.has(constant));
  const filters = conditions.filter((condition) => !moves(condition)).map((condition) => sqlOf(condition));
  if (moving.size === 0) return { steady, filters, window: undefined };

  const sliding = conditions.filter(moves);
  const bounds = sliding.flatMap((condition) => boundOf(condition, moving) ?? []);
  const time = bounds[0]?.time;
  const ofTime = bounds.filter((bound) => time && sqlOf(bound.time) === sqlOf(time));
  if (!time || ofTime.length < sliding.length || [time, ...others].some(moves)) {
    throw new Ineligible(
      'it reads the clock other than to bound one time column in WHERE. Round the other times, as toStartOfHour(now()) does',
    );
  }
  const type = timeTypeOf(time);
  if (!type || !bounds.every(({ limit }) => timeTypeOf(limit))) {
    throw new Ineligible('it compares the clock with something that is not a DateTime');
  }
  // ClickHouse's index takes `> t` for `>= t + 1`, and so drops rows of that second in a way that no states can match.
  const isFractional = (node: Expression): boolean => timeTypeOf(node)?.startsWith('DateTime64') === true;
  if (isFractional(time) && bounds.some(({ limit, isStrict }) => isStrict && !isFractional(limit))) {
    throw new Ineligible(
      'it compares a DateTime64 with a DateTime by < or >, for which ClickHouse may skip rows: use now64(), <= or >=',
    );
  }
  const side = (isLower: boolean): string[] =>
    bounds.flatMap((bound) => (bound.isLower === isLower ? sqlOf(bound.limit) : []));
  const [lower, upper] = [side(true), side(false)];
  const spanSeconds = Math.min(...lower.map((limit) => moving.get(limit) ?? 0));
  const bucketSeconds = lower.length
    ? (BUCKET_SECONDS.findLast((seconds) => seconds * BUCKETS_IN_WINDOW <= spanSeconds) ?? 1)
    : OPEN_WINDOW_BUCKET_SECONDS;
  const printed = sliding.map((condition) => sqlOf(condition));
  return {
    steady,
    filters,
    window: { time: sqlOf(time), type, conditions: printed, lower, upper, bucketSeconds },
  };
}

function printedConstantsIn(expressions: readonly Expression[]): string[] {
  return [...new Set(clockConstantsIn(expressions).map((call) => sqlOf(call)))];
}

function timeTypeOf(node: Expression): string | undefined {
  return 'type' in node ? /^(?:Nullable\()?(DateTime(64)?(\(.*?\))?)/.exec(node.type)?.[1] : undefined;
}

/** The constants that change more than once in an hour, each with how many seconds ago it points to. */
async function movingAmong(
  database: Database,
  params: Params | undefined,
  constants: readonly string[],
): Promise<Map<string, number>> {
  if (constants.length === 0) return new Map();
  const probes = constants.map(
    (constant) => `(
      length(arrayDistinct(arrayMap(__i -> toString(${withClockAt('addSeconds(now64(6), __i * 61)', constant)}), range(59)))),
      toInt64(now()) - ifNull(accurateCastOrNull(toString(${constant}), 'DateTime')::Nullable(Int64), 0))`,
  );
  const [row = []] = await database.rows<[values: number, secondsAgo: number][]>({
    sql: `SELECT ${probes.join(', ')}`,
    params,
  });
  return new Map(
    row.flatMap(([values, secondsAgo], at) =>
      values > 2 ? [[constants[at] as string, Number(secondsAgo)]] : [],
    ),
  );
}

function boundOf(
  condition: Expression,
  moving: ReadonlyMap<string, number>,
): { time: Expression; limit: Expression; isLower: boolean; isStrict: boolean } | undefined {
  if (condition.kind !== 'call' || !/^(greater|less)(OrEquals)?$/.test(condition.name)) return undefined;
  const [left, right] = condition.args as [Expression, Expression];
  const isGreater = condition.name.startsWith('greater');
  const isStrict = !condition.name.endsWith('OrEquals');
  if (moving.has(sqlOf(right))) return { time: left, limit: right, isLower: isGreater, isStrict };
  return moving.has(sqlOf(left)) ? { time: right, limit: left, isLower: !isGreater, isStrict } : undefined;
}
