import { LRUCache } from 'lru-cache';
import { type Constant, withClockAt } from '../analysis/clock.ts';
import type { Database, Params } from '../clickhouse/database.ts';
import { isFault } from '../clickhouse/failures.ts';
import { unquote } from '../sql/quote.ts';

/** A timeline reaches this far back and ahead. */
const PAST_SECONDS = 60;
const FUTURE_SECONDS = 3600;
/** A step is taken to come this much later than it does, since clocks drift and replicas' clocks differ. */
const SLACK_MS = 250;
const KEPT_STEPS = 2_000_000;
const STEPS_PER_TIMELINE = 50;
/** An expression that ClickHouse refuses is not asked about again for this long. */
const REFUSED_MS = 60_000;

/** The values that a constant takes as time passes. Times are monotonic. */
export class Timeline {
  readonly greatest: number;

  constructor(
    /** When each value begins to hold, in order. */
    readonly startsMs: readonly number[],
    readonly values: readonly number[],
    /** Nothing is known from here on. */
    readonly endMs: number,
  ) {
    this.greatest = Math.max(...values);
  }

  /** The position of the value that holds at a time, or -1 if that is before the first. */
  indexAt(atMs: number): number {
    const next = this.startsMs.findIndex((startMs) => startMs > atMs);
    return (next < 0 ? this.values.length : next) - 1;
  }
}

/**
 * Has ClickHouse work out constants for each second of the next hour, so that the gateway needs to know nothing of
 * time zones and calendars. All views share the answers.
 */
export class Timelines {
  readonly #known = new LRUCache<string, { timeline: Timeline | undefined; untilMs: number }>({
    maxSize: KEPT_STEPS,
    sizeCalculation: ({ timeline }, key) =>
      (STEPS_PER_TIMELINE + key.length / 8 + (timeline?.values.length ?? 0)) | 0,
  });
  readonly #asked = new Map<string, Promise<Timeline | undefined>>();

  constructor(private readonly database: Database) {}

  /**
   * A time's values are epoch seconds, and a date's are days. Those of anything else only tell when it changes.
   * Gives undefined if they cannot be had.
   */
  async of(constant: Constant, all: Params, isTime: boolean): Promise<Timeline | undefined> {
    const params = Object.fromEntries(constant.parameters.map((name) => [name, all[name] as string]));
    if (/^\{[^{}]+\}$/.test(constant.sql)) return fixed(timeOf(Object.values(params)[0] as string));
    const key = JSON.stringify([constant.sql, params, isTime]);
    const known = this.#known.get(key);
    if (known && performance.now() < known.untilMs) return known.timeline;
    const asked = this.#asked.get(key) ?? this.#ask(key, constant, params, isTime);
    this.#asked.set(key, asked);
    return asked;
  }

  async #ask(
    key: string,
    constant: Constant,
    params: Params,
    isTime: boolean,
  ): Promise<Timeline | undefined> {
    try {
      const timeline = await this.#read(constant, params, isTime);
      this.#known.set(key, { timeline, untilMs: timeline.endMs });
      return timeline;
    } catch (error) {
      if (isFault(error, 'statement'))
        this.#known.set(key, { timeline: undefined, untilMs: performance.now() + REFUSED_MS });
      return undefined;
    } finally {
      this.#asked.delete(key);
    }
  }

  async #read({ sql, readsClock }: Constant, params: Params, isTime: boolean): Promise<Timeline> {
    const value = withClockAt(`toDateTime64(toUInt32(__now) - ${PAST_SECONDS} + __second, 6)`, sql);
    const number = isTime ? `toFloat64(${value})` : `toUInt32(cityHash64(ifNull(cityHash64(${value}), 0)))`;
    const count = readsClock ? PAST_SECONDS + FUTURE_SECONDS : 1;
    type Float = number | string | null;
    const [[now, all] = [0, []]] = await this.database.rows<[Float, Float[]]>({
      sql: `WITH now64(6) AS __now SELECT toFloat64(__now), arrayMap(__second -> ${number}, range(${count}))`,
      params,
    });
    const values = all.map((one) => Number(one ?? Number.NaN));
    if (!readsClock) return fixed(values[0] as number);
    const firstMs = performance.now() + SLACK_MS - ((Number(now) % 1) + PAST_SECONDS) * 1000;
    const steps = [...values.keys()].filter((at) => !Object.is(values[at], values[at - 1]));
    return new Timeline(
      steps.map((at) => firstMs + at * 1000),
      steps.map((at) => values[at] as number),
      firstMs + count * 1000,
    );
  }
}

function fixed(value: number): Timeline {
  return new Timeline([Number.NEGATIVE_INFINITY], [value], Number.POSITIVE_INFINITY);
}

/** A time is bound as epoch seconds, and a date as ISO text. */
function timeOf(bound: string): number {
  const text = unquote(bound);
  return /^\d{4}-/.test(text) ? Date.parse(text) / 86_400_000 : bound === 'NULL' ? Number.NaN : Number(text);
}
