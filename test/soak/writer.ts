import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../support/wait.ts';
import type { Checker } from './checker.ts';
import { eventOf, TENANTS } from './ledger.ts';
import { THROTTLE_MS } from './schema.ts';
import type { World } from './world.ts';

const TIMEOUT_MS = 2000;
const ADD = 'mutation ($rows: [EventInput!]!, $key: String) { add(rows: $rows, idempotencyKey: $key) }';

/** Makes the next write by one of three ways, and retries it until it is acknowledged. */
export function createWriter({ nodes, clickhouse, redis }: World, checker: Checker, tokens: string[], below) {
  async function request(url: string, token: string, query: string, variables?: object) {
    const response = await fetch(url, {
      method: 'POST',
      headers: { 'content-type': 'application/json', authorization: `Bearer ${token}`, connection: 'close' },
      body: JSON.stringify({ query, variables }),
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    return response.json();
  }

  async function silently(...events) {
    const rows = events.map(({ id, tenant, region, amount }) => `(${id}, ${tenant}, ${region}, ${amount})`);
    await clickhouse.sql(`INSERT INTO events (id, tenant, region, amount)
      SETTINGS insert_deduplication_token = '${events[0].id}' VALUES ${rows}`);
  }

  async function announced(event) {
    await silently(event);
    if (redis.client.status === 'ready') redis.client.publish('livehouse:insert', 'events').catch(() => {});
  }

  async function mutation({ tenant, ...row }) {
    const { url } = nodes[below(nodes.length)];
    const { errors } = await request(url, tokens[tenant], ADD, { rows: [row], key: String(row.id) });
    if (errors) throw new Error(errors[0].message);
    if (below(10) > 0) return;
    const answer = await request(url, tokens[tenant], '{ totals { last } }').catch(() => ({}));
    const isExcused = !answer.data || answer.extensions.live.stale;
    checker.require(
      9,
      isExcused || answer.data.totals.last >= row.id,
      () => `a query after write ${row.id} missed it`,
    );
  }

  async function write(way) {
    const event = eventOf(checker.acknowledged + 1);
    await until(() => way(event).then(() => true), 120_000);
    checker.acknowledgedAtMs.push(Date.now());
  }

  return {
    /** Gives every tenant a first row. */
    async seed() {
      const events = Array.from({ length: TENANTS }, (_, index) => eventOf(index + 1));
      await silently(...events);
      checker.acknowledgedAtMs.push(...events.map(() => Date.now()));
    },
    write: () => write([silently, announced, mutation][below(3)]),
    /** After a pause, so that no refresh for an earlier write brings this one along. */
    writeUnannounced: () => sleep(3 * THROTTLE_MS).then(() => write(silently)),
  };
}
