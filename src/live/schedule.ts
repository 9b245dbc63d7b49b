/** When a group may next ask ClickHouse. Times are monotonic, so setting the clock delays nothing; never is infinity. */
export interface Schedule {
  /** When the running refresh started; undefined between refreshes. */
  readonly startedMs: number | undefined;
  /** From when on some result is out of date. */
  readonly dueMs: number;
  /** Some instance waits for its first result. */
  readonly hasNewcomers: boolean;
  /** The throttle. It does not delay newcomers, who have nothing to look at. */
  readonly throttledUntilMs: number;
  /** The pause that keeps a slow view from using ClickHouse more than half the time. */
  readonly restingUntilMs: number;
}

export type ScheduleEvent =
  | { readonly type: 'due'; readonly atMs: number }
  | { readonly type: 'joined' }
  | { readonly type: 'started'; readonly throttleMs: number }
  | { readonly type: 'throttled'; readonly forMs: number }
  | { readonly type: 'finished'; readonly restMs: number };

export const QUIET: Schedule = {
  startedMs: undefined,
  dueMs: Number.POSITIVE_INFINITY,
  hasNewcomers: false,
  throttledUntilMs: 0,
  restingUntilMs: 0,
};

/** Whether a refresh that starts now is for every outdated instance, or for the newcomers alone. */
export function isDue({ dueMs, throttledUntilMs }: Schedule, nowMs: number): boolean {
  return nowMs >= Math.max(dueMs, throttledUntilMs);
}

export function step(schedule: Schedule, event: ScheduleEvent, nowMs: number): Schedule {
  switch (event.type) {
    case 'due':
      return { ...schedule, dueMs: Math.min(schedule.dueMs, event.atMs) };
    case 'joined':
      return { ...schedule, hasNewcomers: true };
    case 'started': {
      // What is owed is cleared at the start, so that a change during the query is owed again.
      const started = { ...schedule, startedMs: nowMs, hasNewcomers: false };
      if (!isDue(schedule, nowMs)) return started;
      return { ...started, dueMs: Number.POSITIVE_INFINITY, throttledUntilMs: nowMs + event.throttleMs };
    }
    case 'throttled':
      return { ...schedule, throttledUntilMs: nowMs + event.forMs };
    case 'finished':
      return { ...schedule, startedMs: undefined, restingUntilMs: nowMs + event.restMs };
  }
}

export function nextStartMs(schedule: Schedule): number {
  if (schedule.startedMs !== undefined) return Number.POSITIVE_INFINITY;
  const wantedMs = schedule.hasNewcomers ? 0 : Math.max(schedule.dueMs, schedule.throttledUntilMs);
  return Math.max(wantedMs, schedule.restingUntilMs);
}

/** The next whole multiple of `everyMs` on the clock. */
export function nextBoundaryMs(afterMs: number, everyMs: number): number {
  return (Math.floor(afterMs / everyMs) + 1) * everyMs;
}

/** An outage is retried often, as the guard's breaker makes that cheap. A failing query is not cheap. */
export const LONGEST_OUTAGE_RETRY_MS = 3000;
export const LONGEST_RETRY_MS = 30_000;

/** Doubles with each failure in a row. `chance`, from 0 to 1, keeps groups from retrying in step. */
export function retryDelayMs(failures: number, longestMs: number, chance: number): number {
  return Math.min(250 * 2 ** failures, longestMs) * (0.5 + chance / 2);
}
