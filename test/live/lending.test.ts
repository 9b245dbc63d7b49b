import * as fc from 'fast-check';
import { pino } from 'pino';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { LiveView } from '../../src/live/live-view.ts';
import { ResultCache } from '../../src/live/result-cache.ts';
import { createServices } from '../../src/services.ts';
import { readSettings } from '../../src/settings.ts';

const step = fc.oneof(
  fc.record({ type: fc.constant('write'), isNoticed: fc.boolean() }),
  fc.record({
    type: fc.constantFrom('query', 'results'),
    node: fc.nat(2),
    key: fc.constantFrom('a', 'b', 'c'),
  }),
  fc.record({ type: fc.constant('leave'), who: fc.nat(9) }),
  // A node takes another for the owner, or itself. The nodes need not agree.
  fc.record({ type: fc.constant('believe'), node: fc.nat(2), owner: fc.nat(1) }),
  fc.record({ type: fc.constant('wait'), ms: fc.constantFrom(1, 30, 150, 2000) }),
);

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

test('promises 1 and 2: whichever owner it asks, a node gets every noticed write, and never an older result', async () => {
  const services = createServices(readSettings({}), pino({ level: 'silent' }));
  const seen = { loans: 0, results: 0 };
  const property = fc.property(
    fc.array(step, { minLength: 60, maxLength: 60 }),
    fc.constantFrom(0, 100, 600),
    async (steps, throttleMs) => {
      let [written, noticed] = [0, 0];
      async function load({ members }) {
        const outcomes = members.map(({ batchValue: key }) => ({
          value: { key, written },
          json: `${written}`,
        }));
        await new Promise((resolve) => setTimeout(resolve, 20));
        return { outcomes, asOfMs: Date.now(), busyMs: 20, mayLag: false, isOverloaded: false };
      }
      const unit = {
        name: 'v',
        throttleMs,
        everyMs: 1e9,
        sources: { footprint: 'none' },
        batchBy: 'key',
        load,
      };
      const owners = [0, 0, 0];
      const waiting = [0, 0, 0];
      const views = [0, 1, 2].map((node) => {
        async function borrow(_, makeRequest, signal) {
          const owner = owners[node];
          if (owner === node || waiting[owner] > 0) return undefined;
          waiting[node]++;
          const loan = await views[owner].lend(makeRequest(), signal);
          waiting[node]--;
          seen.loans++;
          return loan;
        }
        const monitor = { refreshed() {}, answeredFromCache() {}, skipped() {}, queued() {}, stale() {} };
        const parts = {
          following: { follow: () => () => {}, announcements() {} },
          admit: async () => () => {},
          cache: new ResultCache(1e6),
          monitor,
          borrow,
          lastVersions: new Map(),
        };
        return new LiveView(services, unit, parts);
      });

      const faults = [];
      const clients = [];
      async function ask({ type, node, key }) {
        const client = { type, least: type === 'query' ? noticed : 0, last: undefined };
        const mailbox = await views[node].subscribe({
          params: { key },
          joins: [],
          caller: { id: 'a' },
          as: type,
        });
        clients.push(Object.assign(client, { mailbox }));
        mailbox.onWake = () => {
          const { data, live } = mailbox.take() ?? {};
          if (!data) return;
          seen.results++;
          if (data.key !== key || data.written < (client.last ?? client.least) || live.stale)
            faults.push(data);
          client.last = data.written;
          if (type === 'query') queueMicrotask(() => mailbox.close());
        };
        mailbox.wake();
      }

      for (const next of [...steps, { type: 'write', isNoticed: true }, { type: 'wait', ms: 3000 }]) {
        if (next.type === 'write') written++;
        if (next.isNoticed) noticed = written;
        for (const view of next.isNoticed ? views : []) view.changed({ heardAtMs: performance.now() });
        if (next.key) void ask(next);
        if (next.type === 'leave') clients[next.who]?.mailbox.close();
        if (next.type === 'believe') owners[next.node] = next.owner;
        await vi.advanceTimersByTimeAsync(next.ms ?? 0);
      }
      expect(
        clients.filter(
          ({ type, mailbox, last }) => !mailbox.closed && (type === 'query' || last !== written),
        ),
      ).toEqual([]);
      expect(faults).toEqual([]);
      for (const view of views) view.close(undefined);
      await vi.advanceTimersByTimeAsync(100);
      expect([vi.getTimerCount(), services.budget.bytes]).toEqual([0, 0]);
    },
  );
  await fc.assert(property, { seed: 7, numRuns: 600, endOnFailure: true });
  expect(Math.min(seen.loans, seen.results)).toBeGreaterThan(1000);
});
