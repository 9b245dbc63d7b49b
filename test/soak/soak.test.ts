import { describe, expect, test } from 'vitest';
import { Checker, History, type Kind } from './checker.ts';
import { eventOf, TRUTH } from './ledger.ts';
import { soak } from './soak.ts';

const SHORT = {
  seed: 1,
  nodes: 3,
  subscribers: 60,
  durationMs: 8000,
  patienceMs: 30_000,
  sabotage: false,
  say() {},
};

test('promises 1 to 9 hold through a short run of faults', { timeout: 240_000 }, async () => {
  expect(await soak(SHORT)).toEqual([]);
});

describe('the checker fails', () => {
  test('when real nodes miss a write', async () => {
    const violations = await soak({
      ...SHORT,
      nodes: 1,
      subscribers: 4,
      durationMs: 500,
      patienceMs: 1000,
      sabotage: true,
    });
    expect(violations.map(({ promise }) => promise)).toContain(1);
  });

  test('on one promise, however often another was broken before', () => {
    const checker = new Checker();
    for (const promise of [...Array(1000).fill(5), 1]) checker.require(promise, false, () => 'broken');
    expect(checker.violations.map(({ promise }) => promise)).toEqual([...Array(50).fill(5), 1]);
  });

  const result = (version: number, value: unknown) => ({
    data: { value },
    extensions: { live: { version, stale: false } },
  });
  const rows = (...ids: number[]) => ({ data: { value: { cursor: 'c', data: ids.map(eventOf) } } });
  const diff = { version: 3, baseVersion: 2, upserts: [], deletes: [], order: null };

  test.each([
    [2, 'an older result', 'totals', [result(1, TRUTH.totals(9)), result(2, TRUTH.totals(8))]],
    [2, 'a diff with a gap', 'regions', [{ data: { value: diff } }]],
    [3, 'the same result again', 'totals', [result(1, TRUTH.totals(9)), result(2, TRUTH.totals(9))]],
    [3, 'a repeated row', 'events', [rows(1, 51), rows(51)]],
    [8, "another tenant's result", 'mine', [result(1, TRUTH.mine(60, 2))]],
    [8, "another tenant's row", 'events', [rows(2)]],
    [
      9,
      'a rounded sum',
      'totals',
      [result(1, { ...TRUTH.totals(61), sum: String(Number(TRUTH.totals(61).sum)) })],
    ],
  ])('promise %i on %s', (promise, _name, kind, messages) => {
    const checker = new Checker();
    checker.acknowledgedAtMs.length = 100;
    const history = new History(checker, kind as Kind, 1);
    for (const message of messages) history.take(message);
    expect(checker.violations.map((violation) => violation.promise)).toEqual([promise]);
  });
});
