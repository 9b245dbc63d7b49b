import fc from 'fast-check';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Followers } from '../../src/changes/followers.ts';
import { SharedGroup } from '../../src/cluster/redis/shared-group.ts';
import type { Loader } from '../../src/loaders/loader.ts';
import type { ViewPlan } from '../../src/plans/plan.ts';

const followed = { statements: [], tables: ['db.t'], polled: [], readsClock: false };
const plan = { followed, definition: { throttleMs: 100 } } as unknown as ViewPlan;

const step = fc.oneof(
  fc.record({ type: fc.constant('write'), isNoticed: fc.boolean() }),
  fc.record({
    type: fc.constant('ask'),
    node: fc.nat(2),
    owner: fc.nat(1),
    isAlone: fc.boolean(),
    keys: fc.subarray(['a', 'b', 'c'], { minLength: 1 }),
  }),
  fc.record({ type: fc.constant('cancel'), node: fc.nat(2) }),
  fc.record({ type: fc.constant('wait'), ms: fc.constantFrom(1, 30, 150, 6000) }),
);

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

test('promises 1 and 2: whichever owner it asks, a node gets every noticed write, and never an older result', async () => {
  const property = fc.asyncProperty(fc.array(step, { minLength: 60, maxLength: 60 }), async (steps) => {
    let written = 0;
    let noticed = 0;
    const loader: Loader = async ({ members }) => {
      const outcomes = members.map(({ key }) => ({ value: { key, written }, json: '' }));
      const asOfMs = Date.now();
      await new Promise((resolve) => setTimeout(resolve, 20));
      return { outcomes, asOfMs, busyMs: 20, fromBackup: false };
    };
    const followers = new Followers(() => false);
    followers.track([followed]);
    // Nodes 0 and 1 may be owners. Node 2 only asks.
    const nodes = [0, 1, 2].map(() => ({
      group: new SharedGroup(plan, loader, followers),
      asking: undefined as AbortController | undefined,
      held: new Map<string, number>(),
    }));
    const faults: string[] = [];

    async function ask(node: (typeof nodes)[0], owner: SharedGroup, isAlone: boolean, keys: string[]) {
      node.asking = new AbortController();
      const { signal } = node.asking;
      const least = noticed;
      const members = keys.map((key) => ({ key, batchValue: key, joins: [] }));
      const refresh = { params: {}, members, established: node.held.size > 0, notBeforeMs: 0, signal };
      const loading = isAlone ? node.group.loadAlone(refresh) : owner.load(refresh, node.group.lastSource);
      const loaded = await loading.catch(() => undefined);
      node.asking = undefined;
      if (!loaded) return;
      node.group.lastSource = isAlone ? node.group.id : owner.id;
      loaded.outcomes.forEach(({ value }, index) => {
        const isRight =
          value.key === keys[index] && value.written >= Math.max(least, node.held.get(value.key) ?? 0);
        if (!isRight) faults.push(JSON.stringify(value));
        node.held.set(value.key, value.written);
      });
    }

    for (const next of steps) {
      if (next.type === 'write') written++;
      if (next.type === 'write' && next.isNoticed) {
        noticed = written;
        followers.change();
      }
      if (next.type === 'ask' && !nodes[next.node].asking) {
        void ask(nodes[next.node], nodes[next.owner].group, next.isAlone, next.keys);
      }
      if (next.type === 'cancel') nodes[next.node].asking?.abort();
      await vi.advanceTimersByTimeAsync(next.type === 'wait' ? next.ms : 0);
    }
    await vi.advanceTimersByTimeAsync(1000);
    expect(faults).toEqual([]);
    expect(nodes.filter(({ asking }) => asking)).toEqual([]);
    expect(vi.getTimerCount()).toBe(0);
  });
  await fc.assert(property, { seed: 7, numRuns: 300 });
});
