import { expect, test } from 'vitest';
import { Budget } from '../src/budget.ts';

const LIMITS = { memoryBytes: 100_000, clientBytes: 20_000 };
const refusal = (code: string) => expect.objectContaining({ code, retryAfterMs: expect.any(Number) });

test('a client is granted one amount beyond its limit, and nothing more until it gives some back', () => {
  const budget = new Budget(LIMITS);
  const small = budget.charge('a', 10);
  const large = budget.charge('a', 30_000);
  expect(() => budget.charge('a', 1)).toThrow(refusal('RATE_LIMITED'));
  expect(() => small.resize(11)).toThrow(refusal('RATE_LIMITED'));
  expect(budget.bytes).toBe(30_010);
  expect(budget.refusal('b')).toBeUndefined();
  large.resize(100);
  small.resize(11);
  expect(budget.bytes).toBe(111);
});

test('the last quarter of the whole is kept for clients that hold little', () => {
  const budget = new Budget(LIMITS);
  for (const client of 'abcde') budget.charge(client, 15_000);
  expect(budget.refusal('a')).toEqual(refusal('UNAVAILABLE'));
  budget.charge('newcomer', 25_000);
  expect(budget.refusal('another')).toEqual(refusal('UNAVAILABLE'));
});

test('a charge that was released stays so', () => {
  const budget = new Budget(LIMITS);
  const charge = budget.charge('a', 500);
  charge.release();
  charge.release();
  charge.resize(700);
  expect(budget.bytes).toBe(0);
});
