import { setImmediate as settle } from 'node:timers/promises';
import * as fc from 'fast-check';
import { expect, it } from 'vitest';
import { FairQueue, type Slot } from '../../src/guard/fair-queue.ts';

function join(queue: FairQueue, lane: string, held: [string, Slot][]) {
  const leaving = new AbortController();
  queue.acquire(lane, leaving.signal).then(
    (slot) => held.push([lane, slot]),
    () => {},
  );
  return leaving;
}

it('promise 6: leaves slots for quiet lanes beside a busy one', async () => {
  const queue = new FairQueue(8);
  const held: [string, Slot][] = [];
  for (const lane of [...'aaaaaaaaaabcd']) join(queue, lane, held);
  await settle();
  expect(held.map(([lane]) => lane).join('')).toBe('aaaaaabc');

  held[0]?.[1].release();
  await settle();
  expect(held.at(-1)?.[0]).toBe('d');
});

it('serves lanes in turn, however many each has waiting', async () => {
  const queue = new FairQueue(1);
  const held: [string, Slot][] = [];
  for (const lane of [...'aaaaabbcc']) join(queue, lane, held);
  for (let turn = 0; turn < 9; turn++) {
    await settle();
    held[turn]?.[1].release();
  }
  expect(held.map(([lane]) => lane).join('')).toBe('aabcabcaa');
});

it('promise 6: never exceeds its slots and never loses one, whatever joins, leaves or releases twice', async () => {
  const step = fc.tuple(fc.constantFrom('join', 'join', 'leave', 'release'), fc.nat(50));
  await fc.assert(
    fc.property(fc.integer({ min: 1, max: 8 }), fc.array(step, { size: 'large' }), async (slots, steps) => {
      const queue = new FairQueue(slots);
      const held: [string, Slot][] = [];
      const released = new Set<unknown>();
      const waiters: AbortController[] = [];
      for (const [action, n] of steps) {
        if (action === 'join') waiters.push(join(queue, `lane ${n % 4}`, held));
        if (action === 'leave') waiters[n % waiters.length]?.abort();
        const entry = action === 'release' && held[n % held.length];
        if (entry) {
          entry[1].release();
          released.add(entry);
        }
        await settle();
        expect(held.length - released.size).toBeLessThanOrEqual(slots);
        expect(queue.running).toBe(held.length - released.size);
      }
      for (const [, slot] of held) {
        slot.release();
        await settle();
      }
      expect([queue.running, queue.queued]).toEqual([0, 0]);
    }),
    { seed: 1, numRuns: 50 },
  );
});
