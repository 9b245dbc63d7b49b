import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import {
  IDLE,
  isLate,
  nextBoundaryMs,
  nextLateMs,
  nextStartMs,
  retryDelayMs,
  step,
} from '../../src/live/schedule.ts';

const QUIET = step(IDLE, { type: 'paused', isPaused: false }, 0);

/** Plays events against the schedule on a made-up clock, and gives the refreshes that it starts. */
function play(events: { atMs: number; type: 'change' | 'join' }[], throttleMs: number, busyMs: number) {
  const refreshes: { startMs: number; full: boolean }[] = [];
  const waiting = events.toSorted((a, b) => a.atMs - b.atMs);
  let schedule = QUIET;
  let nowMs = 0;
  for (;;) {
    const endMs = schedule.running ? refreshes.at(-1).startMs + busyMs : Number.POSITIVE_INFINITY;
    const eventMs = waiting[0]?.atMs ?? Number.POSITIVE_INFINITY;
    nowMs = Math.max(nowMs, Math.min(eventMs, endMs, nextStartMs(schedule)));
    if (nowMs === Number.POSITIVE_INFINITY) return refreshes;
    if (eventMs <= nowMs) {
      schedule = step(
        schedule,
        waiting.shift()?.type === 'join' ? { type: 'joined' } : { type: 'due', atMs: nowMs },
        nowMs,
      );
    } else if (endMs <= nowMs) {
      schedule = step(schedule, { type: 'finished', busyMs }, nowMs);
    } else {
      schedule = step(schedule, { type: 'started', throttleMs }, nowMs);
      refreshes.push({ startMs: nowMs, full: schedule.running.isForAll });
    }
  }
}

const changes = (...times: number[]) => times.map((atMs) => ({ atMs, type: 'change' as const }));
const starts = (refreshes) => refreshes.map(({ startMs }) => startMs);

test('the first change after a quiet spell refreshes at once, and a burst once more', () => {
  expect(starts(play(changes(1000, 1010, 1020, 1030, 5000), 100, 5))).toEqual([1000, 1100, 5000]);
});

test('a slow view rests for as long as it worked', () => {
  expect(starts(play(changes(0, 1), 100, 700))).toEqual([0, 1400]);
});

test('a newcomer does not wait for the throttle', () => {
  const refreshes = play([...changes(0, 50), { atMs: 100, type: 'join' }], 60_000, 5);
  expect(refreshes).toEqual([
    { startMs: 0, full: true },
    { startMs: 100, full: false },
    { startMs: 60_000, full: true },
  ]);
});

test('promise 1: whatever the events, none is dropped, and refreshes keep their distance', async () => {
  const event = fc.record({ atMs: fc.nat(3000), type: fc.constantFrom('change' as const, 'join' as const) });
  await fc.assert(
    fc.property(
      fc.array(event, { size: 'medium' }),
      fc.nat(500),
      fc.integer({ min: 1, max: 300 }),
      (events, throttleMs, busyMs) => {
        const refreshes = play(events, throttleMs, busyMs);
        const full = refreshes.filter((refresh) => refresh.full);
        const gaps = (some) => some.slice(1).map(({ startMs }, position) => startMs - some[position].startMs);
        expect(Math.min(...gaps(refreshes))).toBeGreaterThanOrEqual(2 * busyMs);
        expect(Math.min(...gaps(full))).toBeGreaterThanOrEqual(throttleMs);
        expect(refreshes.length).toBeLessThanOrEqual(events.length);
        for (const { atMs, type } of events) {
          const answer = (type === 'change' ? full : refreshes).find(({ startMs }) => startMs >= atMs);
          expect(answer?.startMs).toBeLessThanOrEqual(atMs + throttleMs + 2 * busyMs);
        }
      },
    ),
    { seed: 1, numRuns: 300 },
  );
});

describe('promise 5: a change is late', () => {
  const PATIENCE_MS = 5000;
  const after = (...events) =>
    events.reduce((schedule, [nowMs, event]) => step(schedule, event, nowMs), QUIET);
  const change = (atMs: number) => [atMs, { type: 'due', atMs }];
  const start = (atMs: number, throttleMs = 0) => [atMs, { type: 'started', throttleMs }];
  const finish = (atMs: number, busyMs: number) => [atMs, { type: 'finished', busyMs }];

  test('counting from when it was heard of, not from when its refresh started', () => {
    expect(nextLateMs(after(change(100), start(4000)), PATIENCE_MS)).toBe(5100);
  });

  test('also behind a refresh for an earlier one, whose result is then late on arrival', () => {
    const quick = [change(0), start(0), finish(10, 10)];
    const running = after(...quick, change(100), start(100), change(200));
    expect(nextLateMs(running, PATIENCE_MS)).toBe(5130);
    const reported = step(running, { type: 'late' }, 5130);
    expect(nextLateMs(reported, PATIENCE_MS)).toBe(5230);
    expect(isLate(step(reported, { type: 'finished', busyMs: 8000 }, 8100), PATIENCE_MS, 8100)).toBe(true);
  });

  test('but not for the throttle, a pause, or the time that the query usually takes', () => {
    expect(nextLateMs(after(change(0), start(0, 60_000), finish(0, 0), change(1)), PATIENCE_MS)).toBe(65_000);
    const pause = (atMs: number, isPaused: boolean) => [atMs, { type: 'paused', isPaused }];
    expect(nextLateMs(after(pause(0, true), change(1), pause(9000, false)), PATIENCE_MS)).toBe(14_000);
    expect(nextLateMs(after(change(0), start(0), change(1), finish(2000, 2000)), PATIENCE_MS)).toBe(11_001);
  });
});

test('the clock refreshes on its boundaries', () => {
  expect([59_999, 60_000, 60_001].map((atMs) => nextBoundaryMs(atMs, 60_000))).toEqual([
    60_000, 120_000, 120_000,
  ]);
});

test('retries back off up to a limit', () => {
  expect([1, 2, 3, 2000].map((failures) => retryDelayMs(failures, true, 1))).toEqual([500, 1000, 2000, 3000]);
});
