/**
 * When something may next ask ClickHouse, and when its results count as late. It paces a view's groups and a
 * feed's tails alike. Times are monotonic, so setting the clock delays nothing; never is infinity.
 */
export interface Schedule {
  /** Nobody is watching, or a table is on hold. */
  readonly isPaused: boolean;
  readonly running: Running | undefined;
  /** From when on some result is out of date, leaving aside what the running refresh takes in. */
  readonly dueMs: number;
  /** Someone waits for a first result. */
  readonly hasNewcomers: boolean;
  /** The throttle. It does not delay newcomers, who have nothing to look at. */
  readonly throttledUntilMs: number;
  /** The pause that keeps a slow query from using ClickHouse more than half the time. */
  readonly restingUntilMs: number;
  /** How long ClickHouse worked for the last refresh. */
  readonly lastBusyMs: number;
  /** The shorter of the last two such times, since one stall does not make a query slow. */
  readonly usualBusyMs: number;
  /** Waits that began by this time have been reported as late. */
  readonly reportedUntilMs: number;
}

export interface Running {
  /** Since when the oldest change that it takes in has been waiting. */
  readonly sinceMs: number;
  readonly isForAll: boolean;
}

export type ScheduleEvent =
  | { readonly type: 'paused'; readonly isPaused: boolean }
  | { readonly type: 'due'; readonly atMs: number }
  | { readonly type: 'joined' }
  | { readonly type: 'started'; readonly throttleMs: number }
  /** The running refresh has delivered a part, as a feed does with each page. */
  | { readonly type: 'progressed' }
  | { readonly type: 'finished'; readonly busyMs: number }
  | { readonly type: 'cancelled' }
  /** These two replace the present wait with another. */
  | { readonly type: 'throttled'; readonly forMs: number }
  | { readonly type: 'rest'; readonly forMs: number }
  /** Whatever made the last refresh slow has been taken out. */
  | { readonly type: 'regrouped' }
  | { readonly type: 'late' };

const NEVER = Number.POSITIVE_INFINITY;

export const IDLE: Schedule = {
  isPaused: true,
  running: undefined,
  dueMs: NEVER,
  hasNewcomers: false,
  throttledUntilMs: 0,
  restingUntilMs: 0,
  lastBusyMs: 0,
  usualBusyMs: 0,
  reportedUntilMs: Number.NEGATIVE_INFINITY,
};

/** From when on a refresh for all outdated results is wanted and allowed. */
export function wantedMs({ dueMs, throttledUntilMs }: Schedule): number {
  return Math.max(dueMs, throttledUntilMs);
}

export function step(schedule: Schedule, event: ScheduleEvent, nowMs: number): Schedule {
  const { running, dueMs } = schedule;
  switch (event.type) {
    case 'paused':
      // Nobody has been kept waiting during a pause.
      return {
        ...schedule,
        isPaused: event.isPaused,
        dueMs: schedule.isPaused ? Math.max(dueMs, nowMs) : dueMs,
      };
    case 'due':
      return { ...schedule, dueMs: Math.min(dueMs, event.atMs) };
    case 'joined':
      return { ...schedule, hasNewcomers: true };
    case 'started': {
      const isForAll = nowMs >= wantedMs(schedule);
      const sinceMs = Math.min(wantedMs(schedule), nowMs);
      const started = { ...schedule, running: { sinceMs, isForAll }, hasNewcomers: false };
      // What is due is cleared at the start, so that a change during the query is due again.
      return isForAll ? { ...started, dueMs: NEVER, throttledUntilMs: nowMs + event.throttleMs } : started;
    }
    case 'progressed':
      return {
        ...schedule,
        running: running && { ...running, sinceMs: nowMs },
        dueMs: Math.max(dueMs, nowMs),
      };
    case 'finished': {
      if (event.busyMs === 0) return { ...schedule, running: undefined };
      const restMs = Math.min(event.busyMs, schedule.lastBusyMs || NEVER);
      // Loading a few newcomers says little about how long all the instances take.
      const isTypical = running?.isForAll || schedule.lastBusyMs === 0;
      const times = isTypical && { lastBusyMs: event.busyMs, usualBusyMs: restMs };
      return { ...schedule, ...times, running: undefined, restingUntilMs: nowMs + restMs };
    }
    case 'cancelled':
      return { ...schedule, running: undefined };
    case 'throttled':
      return { ...schedule, throttledUntilMs: nowMs + event.forMs };
    case 'rest':
      return { ...schedule, restingUntilMs: nowMs + event.forMs };
    case 'regrouped':
      return { ...schedule, restingUntilMs: 0, lastBusyMs: 0, usualBusyMs: 0 };
    case 'late':
      return { ...schedule, reportedUntilMs: Math.min(...unreportedWaits(schedule)) };
  }
}

export function nextStartMs(schedule: Schedule): number {
  if (schedule.isPaused || schedule.running) return NEVER;
  return Math.max(schedule.hasNewcomers ? 0 : wantedMs(schedule), schedule.restingUntilMs);
}

/** When each of the two waits began: that for the running refresh, and that for the next. */
function waitsOf(schedule: Schedule): number[] {
  return schedule.isPaused ? [] : [schedule.running?.sinceMs ?? NEVER, wantedMs(schedule)];
}

function unreportedWaits(schedule: Schedule): number[] {
  return waitsOf(schedule).filter((sinceMs) => sinceMs > schedule.reportedUntilMs);
}

/** A change may have to wait for one refresh, a rest and another refresh, so that much is not held against it. */
function limitOf({ usualBusyMs }: Schedule, patienceMs: number): number {
  return patienceMs + 3 * usualBusyMs;
}

/** Whether a change has waited too long, be it for a slot, a rest or a query. The throttle does not count. */
export function isLate(schedule: Schedule, patienceMs: number, nowMs: number): boolean {
  return nowMs >= Math.min(...waitsOf(schedule)) + limitOf(schedule, patienceMs);
}

/** When the next wait turns late that has not been reported. */
export function nextLateMs(schedule: Schedule, patienceMs: number): number {
  return Math.min(...unreportedWaits(schedule)) + limitOf(schedule, patienceMs);
}

/** The next whole multiple of `everyMs` on the clock. */
export function nextBoundaryMs(afterMs: number, everyMs: number): number {
  return (Math.floor(afterMs / everyMs) + 1) * everyMs;
}

/** An outage is retried often, as the guard's breaker makes that cheap. A failing query is not cheap. */
const LONGEST_OUTAGE_RETRY_MS = 3000;
export const LONGEST_RETRY_MS = 30_000;

/** Doubles with each failure in a row. `chance`, from 0 to 1, keeps groups from retrying in step. */
export function retryDelayMs(failures: number, isOutage: boolean, chance: number): number {
  return (
    Math.min(250 * 2 ** failures, isOutage ? LONGEST_OUTAGE_RETRY_MS : LONGEST_RETRY_MS) * (0.5 + chance / 2)
  );
}
