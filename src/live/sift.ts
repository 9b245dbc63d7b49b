import type { Instance, Moment } from './instance.ts';
import type { Skipping } from './skipping.ts';

/** When the clock makes many idle instances of a batch due at once, as at midnight, a query takes this many. */
const IDLE_AT_ONCE = 200;
const IDLE_MS = 120_000;

export interface Sifted {
  /** Those to run the query for. */
  readonly instances: readonly Instance[];
  /** How many were touched by a change, and yet need no query. */
  readonly skipped: number;
  /** Only the clock calls for the query, and no client is waiting for it. */
  readonly isForClock: boolean;
  /** This was no whole refresh, so the next need not wait for the throttle. */
  readonly isPartial: boolean;
}

/** Sorts out the instances of a refresh that need no query. They count as refreshed at `startedTick`. */
export async function sift(
  skipping: Skipping,
  all: readonly Instance[],
  now: Moment,
  startedTick: number,
): Promise<Sifted> {
  const asked = all.map((instance) => skipping.needOf(instance, now));
  const needs = asked.some((need) => typeof need !== 'string') ? await Promise.all(asked) : asked;
  const instances: Instance[] = [];
  let [idle, skipped, isForClock] = [0, 0, true];
  for (const [position, instance] of all.entries()) {
    // It may have been marked stale meanwhile, and only a query takes that mark off.
    const need = instance.isFresh ? needs[position] : 'rows';
    const isAwaited =
      need === 'clock' && [...instance.listeners].some(({ isQuery, clientId }) => isQuery && clientId);
    const isIdle = need === 'clock' && !isAwaited && instance.basis.loadedMs < now.atMs - IDLE_MS;
    if (need === 'rows' || (need === 'clock' && !(isIdle && ++idle > IDLE_AT_ONCE))) {
      instances.push(instance);
      isForClock &&= need === 'clock' && !isAwaited;
      continue;
    }
    if (instance.basis.touchedTick > instance.startedTick) skipped++;
    instance.startedTick = startedTick;
    skipping.confirm(instance);
    if (need === 'review') skipping.review(instance);
    instance.notify();
  }
  return { instances, skipped, isForClock, isPartial: instances.length === 0 || idle > IDLE_AT_ONCE };
}
