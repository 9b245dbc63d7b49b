import { expect, test } from 'vitest';
import { Budget } from '../../src/budget.ts';
import { Instance } from '../../src/live/instance.ts';
import { Subscriber } from '../../src/live/subscriber.ts';
import { readSettings } from '../../src/settings.ts';

test('promise 3: a stale mark that comes and goes before the socket reads sends nothing', () => {
  const instance = new Instance(
    { unit: {}, budget: new Budget(readSettings({})), baseVersion: 0 },
    {},
    { key: '', joins: [] },
    0,
  );
  const refresh = (value: number) => instance.accept({ value, json: `${value}` }, '');
  Object.assign(instance, { startedTick: 1, expiresAtMs: Number.POSITIVE_INFINITY });
  refresh(1);
  const subscriber = new Subscriber('a', instance, 'results', { changedTick: 0, atMs: 0 }, () => {});
  expect(subscriber.take()).toMatchObject({ data: 1, live: { version: 1 } });

  instance.markStale();
  refresh(1);
  expect(subscriber.take()).toBeUndefined();
  instance.markStale();
  expect(subscriber.take()).toMatchObject({ data: 1, live: { version: 4, stale: true } });
  refresh(2);
  expect(subscriber.take()).toMatchObject({ data: 2, live: { version: 5, stale: false } });
});
