import { expect, test } from 'vitest';
import { Pace } from '../../src/loaders/incremental/pace.ts';

function after(fullRunsMs: number[], rows = 30) {
  const pace = new Pace();
  for (const tookMs of fullRunsMs) pace.ranInFull(tookMs, rows);
  return pace;
}

test('states are tried only after three slow runs in a row', () => {
  expect(after([500, 500, 500]).isWorthTrying(0)).toBe(true);
  expect(after([500, 500]).isWorthTrying(0)).toBe(false);
  expect(after([500, 500, 5, 500]).isWorthTrying(0)).toBe(false);
});

test('a run that is slow for the size of its result does not count', () => {
  expect(after([60, 60, 60], 5000).isWorthTrying(0)).toBe(false);
});

test('one slow refresh is forgiven, but a lead from long ago does not excuse many', () => {
  const pace = after([100, 100, 100]);
  for (let count = 0; count < 1000; count++) pace.refreshed(10);
  pace.refreshed(400);
  expect(pace.pays).toBe(true);
  pace.refreshed(400);
  expect(pace.pays).toBe(false);
});

test('attempts that end in a full run use up the credit too', () => {
  const pace = after([100, 100, 100]);
  for (let count = 0; count < 50; count++) pace.wasted(10);
  expect(pace.pays).toBe(false);
});

test('each rest is twice as long as the last', () => {
  const pace = after([100, 100, 100]);
  pace.rest(0);
  expect([59_999, 60_000].map((nowMs) => pace.isWorthTrying(nowMs))).toEqual([false, true]);
  pace.rest(60_000);
  expect([179_999, 180_000].map((nowMs) => pace.isWorthTrying(nowMs))).toEqual([false, true]);
});

test.each([
  [100, 60_000],
  [2000, 400_000],
])('a full run of %i ms is checked against every %i ms', (fullMs, intervalMs) => {
  const pace = new Pace();
  pace.checked(fullMs, 0);
  expect([intervalMs - 1, intervalMs].map((nowMs) => pace.isCheckDue(nowMs))).toEqual([false, true]);
});
