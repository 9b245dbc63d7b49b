import type { Footprint, Read, Time } from '../analysis/footprint.ts';
import type { Params } from '../clickhouse/database.ts';
import type { OpenSession } from '../guard/session.ts';
import type { Crossings } from './crossings.ts';
import { type KeyValues, secondsOf, type TimeSpan } from './extent.ts';
import type { Timelines } from './timelines.ts';

const NEVER = Number.POSITIVE_INFINITY;
/** A date begins at most this far from its midnight in UTC. */
const ZONE_SECONDS = 15 * 3600;

/** What the clock holds in store for a result. Times are monotonic. */
export interface Outlook {
  /** From here on it must be refreshed. */
  readonly dueMs: number;
  /** From here on it may have to be, and the clock must be asked again. */
  readonly reviewMs: number;
}

/** The clock as a source of changes, for one view. */
export class Clock {
  constructor(
    private readonly timelines: Timelines,
    private readonly crossings: Crossings,
    private readonly open: OpenSession,
  ) {}

  /**
   * For a result that is right for the time `fromMs`. With `keysOf`, it looks for the rows that will cross a bound
   * which has moved since. Gives undefined if it cannot tell.
   */
  async outlook(
    { clock = [], reads }: Footprint,
    params: Params,
    fromMs: number,
    keysOf?: (read: Read) => KeyValues,
  ): Promise<Outlook | undefined> {
    const sliding = reads.flatMap((read) =>
      (read.time?.bounds ?? []).flatMap((bound) => (bound.isSliding ? { read, bound } : [])),
    );
    const outlooks = await Promise.all([
      ...clock.map(async (constant) => {
        const timeline = await this.timelines.of(constant, params, false);
        const at = timeline?.indexAt(fromMs) ?? -1;
        return timeline && at >= 0 && { dueMs: timeline.startsMs[at + 1] ?? NEVER, reviewMs: timeline.endMs };
      }),
      ...sliding.map(async ({ read, bound }) => {
        const timeline = await this.timelines.of(bound.limit, params, true);
        const at = timeline?.indexAt(fromMs) ?? -1;
        if (!timeline || at < 0) return undefined;
        const stepMs = timeline.startsMs[at + 1] ?? timeline.endMs;
        if (!keysOf || stepMs > performance.now()) return { dueMs: NEVER, reviewMs: stepMs };
        const dueMs = await this.crossings.next(this.open, {
          read,
          bound,
          timeline,
          from: at,
          keys: keysOf(read),
        });
        return dueMs !== undefined && { dueMs, reviewMs: timeline.endMs };
      }),
    ]);
    const known = outlooks.flatMap((outlook) => outlook || []);
    if (known.length < outlooks.length) return undefined;
    return {
      dueMs: Math.min(...known.map(({ dueMs }) => dueMs)),
      reviewMs: Math.min(...known.map(({ reviewMs }) => reviewMs)),
    };
  }

  /** Whether rows with these times lie outside some bound, from now until just before `untilMs`. */
  async excludes(time: Time, params: Params, rows: TimeSpan, untilMs: number): Promise<boolean> {
    for (const { limit, isDate, isLower, isStrict } of time.bounds.filter(({ isFilter }) => isFilter)) {
      const timeline = await this.timelines.of(limit, params, true);
      if (!timeline) continue;
      // The server's clock is a little ahead of the timeline's, so the coming second counts as now.
      const nowMs = performance.now();
      const values = timeline.values.slice(
        timeline.indexAt(nowMs),
        timeline.indexAt(Math.max(untilMs - 1, nowMs + 1000)) + 1,
      );
      const slack = isDate === time.isDate ? 0 : ZONE_SECONDS;
      const isOutside = values.every((value) => {
        const beyond = isLower ? secondsOf(value, isDate) - rows.to : rows.from - secondsOf(value, isDate);
        // A double cannot tell a time from one that is a few nanoseconds away, but a date is exact.
        return beyond > slack || (beyond === 0 && isStrict && isDate && time.isDate);
      });
      if (isOutside && values.length > 0) return true;
    }
    return false;
  }
}
