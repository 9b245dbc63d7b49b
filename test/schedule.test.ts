import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isDue, nextBoundaryMs, nextStartMs, QUIET, retryDelayMs, step } from '../src/live/schedule.ts';

/** Plays events against the schedule on a made-up clock, and gives the refreshes that it starts. */
function play(events: { atMs: number; type: 'change' | 'join' }[], throttleMs: number, busyMs: number) {
  const refreshes: { startMs: number; full: boolean }[] = [];
  const waiting = events.toSorted((a, b) => a.atMs - b.atMs);
  let schedule = QUIET;
  let nowMs = 0;
  for (;;) {
    const endMs = (schedule.startedMs ?? Number.POSITIVE_INFINITY) + busyMs;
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
      schedule = step(schedule, { type: 'finished', restMs: busyMs }, nowMs);
    } else {
      refreshes.push({ startMs: nowMs, full: isDue(schedule, nowMs) });
      schedule = step(schedule, { type: 'started', throttleMs }, nowMs);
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

test('promise 1: whatever the events, none is dropped, and refreshes keep their distance', () => {
  const event = fc.record({ atMs: fc.nat(3000), type: fc.constantFrom('change' as const, 'join' as const) });
  fc.assert(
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

test('the clock refreshes on its boundaries', () => {
  expect([59_999, 60_000, 60_001].map((atMs) => nextBoundaryMs(atMs, 60_000))).toEqual([
    60_000, 120_000, 120_000,
  ]);
});

test('retries back off up to a limit', () => {
  expect([1, 2, 3, 2000].map((failures) => retryDelayMs(failures, 3000, 1))).toEqual([500, 1000, 2000, 3000]);
});
