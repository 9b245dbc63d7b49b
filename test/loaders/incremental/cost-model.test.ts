import { expect, test } from 'vitest';
import { CostModel } from '../../../src/loaders/incremental/cost-model.ts';

function after(fullRunsMs: number[], rows = 30, rowsRead = 1e6) {
  const costs = new CostModel();
  for (const tookMs of fullRunsMs) costs.ranInFull({ tookMs, rows, rowsRead });
  return costs;
}

test('states are tried only after three slow runs in a row', () => {
  expect(after([500, 500, 500]).isWorthTrying(0)).toBe(true);
  expect(after([500, 500]).isWorthTrying(0)).toBe(false);
  expect(after([500, 500, 5, 500]).isWorthTrying(0)).toBe(false);
});

test('a run that is slow for the size of its result does not count', () => {
  expect(after([60, 60, 60], 5000).isWorthTrying(0)).toBe(false);
});

test('a small query that a busy server has slowed down does not count, but a costly one does', () => {
  expect(after([60, 60, 60], 1, 10_000).isWorthTrying(0)).toBe(false);
  expect(after([60, 60, 60], 1, 1e6).isWorthTrying(0)).toBe(true);
  expect(after([500, 500, 500], 1, 10_000).isWorthTrying(0)).toBe(true);
});

test('one slow refresh is forgiven, but a lead from long ago does not excuse many', () => {
  const costs = after([100, 100, 100]);
  for (let count = 0; count < 1000; count++) costs.refreshed(10);
  costs.refreshed(400);
  expect(costs.isFaster).toBe(true);
  costs.refreshed(400);
  expect(costs.isFaster).toBe(false);
});

test('attempts that end in a full run use up the credit too', () => {
  const costs = after([100, 100, 100]);
  for (let count = 0; count < 50; count++) costs.wasted(10);
  expect(costs.isFaster).toBe(false);
});

test('each backoff is twice as long as the last', () => {
  const costs = after([100, 100, 100]);
  costs.backOff(0);
  expect([59_999, 60_000].map((nowMs) => costs.isWorthTrying(nowMs))).toEqual([false, true]);
  costs.backOff(60_000);
  expect([179_999, 180_000].map((nowMs) => costs.isWorthTrying(nowMs))).toEqual([false, true]);
});

test.each([
  [100, 60_000],
  [2000, 400_000],
])('a full run of %i ms is checked against every %i ms', (fullMs, intervalMs) => {
  const costs = new CostModel();
  costs.checked(fullMs, 0);
  expect([intervalMs - 1, intervalMs].map((nowMs) => costs.isCheckDue(nowMs))).toEqual([false, true]);
});
