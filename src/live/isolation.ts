import { isFault } from '../clickhouse/failures.ts';
import { ClientError } from '../errors.ts';
import { fitsOneRefresh } from '../loaders/allowance.ts';
import type { Loaded } from '../loaders/loader.ts';
import { mayBeOneValue, partsOf } from '../loaders/read-batch.ts';
import type { Group, Run } from './group.ts';
import type { Instance } from './instance.ts';
import { LONGEST_RETRY_MS, wantedMs } from './schedule.ts';

export const MAIN_GROUP = 'main';

/** A refresh is never too slow below this, plus so much for each of its instances. */
const QUICK_MS = 500;
const QUICK_MS_EACH = 0.2;
/** Beyond that, it is too slow if it takes this many times as long as an ordinary instance does alone. */
const SLOW_FACTOR = 4;
/** A slow group is cut into this many, so that one of a thousand is found in four refreshes. */
const PARTS = 8;
/** A batch that is slow as a whole is left whole for this many times its refresh, or for a minute if it fails. */
const PEACE_FACTOR = 100;
const OVERLOAD_PEACE_MS = 60_000;

/** What isolation needs of a batch. */
export interface Groups {
  readonly groups: ReadonlyMap<string, Group>;
  /** Moves an instance to the group of that label, which is made if need be. */
  move(instance: Instance, label: string, sinceMs: number): void;
  load(instances: readonly Instance[], isolated: boolean, signal: AbortSignal): Promise<Loaded>;
}

/**
 * Keeps one instance's cost or failure from the others in its batch. After each refresh:
 *
 * - An instance that failed by itself moves to a group of its own.
 * - Instances that the refresh had no room for move to new groups.
 * - A slow group is cut into parts, if an instance alone is much quicker. The slow part is cut again at its own
 *   refresh, until the slow instance is alone.
 * - A group that was quick and did not fail returns to the main one, if that has room.
 */
export class Isolation {
  #labels = 0;
  /** How long an ordinary instance takes alone, as far as is known. */
  #aloneMs = Number.POSITIVE_INFINITY;
  /** The main group was found to be this slow through no one instance's fault. */
  #accepted = { busyMs: 0, untilMs: 0 };
  readonly #knownToBeSlow = new WeakSet<Group>();

  constructor(private readonly batch: Groups) {}

  async review(run: Run, { outcomes, busyMs, isOverloaded }: Loaded): Promise<void> {
    const { group, instances } = run;
    const unreached = instances.filter((_, position) => !outcomes[position]);
    const failures = this.#ownFailuresOf(
      instances.filter((_, position) => outcomes[position]),
      instances.length,
    );
    if (unreached.length + failures.length > 0) {
      group.scheduler.apply({ type: 'regrouped' });
      for (const part of partsOf(unreached, PARTS)) this.#moveAll(part, this.#newLabel(), run.sinceMs);
      for (const failed of failures) this.#rest(this.#isolate(group, failed), failed[0] as Instance, busyMs);
      return;
    }

    const tookMs = isOverloaded ? Number.POSITIVE_INFINITY : busyMs;
    if (!this.#isSlow(run, tookMs)) {
      if (instances.some(({ error }) => error)) return;
      if (busyMs <= QUICK_MS) this.#aloneMs = Math.min(this.#aloneMs, busyMs);
      this.#rejoin(group);
    } else if (instances.length === 1) {
      const own = this.#isolate(group, instances);
      // The main group's slowness was this instance's after all.
      if (own && !this.#knownToBeSlow.has(own)) this.#accepted.untilMs = 0;
      if (own) this.#knownToBeSlow.add(own);
    } else {
      await this.#splitIfUneven(run, tookMs);
    }
  }

  /** The failed instances, by their error. An error that all of several share is no one's own. */
  #ownFailuresOf(instances: readonly Instance[], count: number): Instance[][] {
    const failed = instances.filter(({ error }) => error?.code === 'RATE_LIMITED' || mayBeOneValue(error));
    const byError = Map.groupBy(failed, ({ error }) => error);
    return [...byError.values()].filter(({ length }) => length < count || count === 1);
  }

  #isSlow({ group, instances }: Run, tookMs: number): boolean {
    if (tookMs <= QUICK_MS + QUICK_MS_EACH * instances.length) return false;
    if (group.label !== MAIN_GROUP || instances.length === 1) return tookMs > SLOW_FACTOR * this.#aloneMs;
    return tookMs > 2 * this.#accepted.busyMs || performance.now() > this.#accepted.untilMs;
  }

  async #splitIfUneven({ group, instances }: Run, tookMs: number): Promise<void> {
    group.scheduler.apply({ type: 'rest', forMs: Number.POSITIVE_INFINITY });
    const aloneMs = await this.#timeOneAlone(instances);
    group.scheduler.apply({ type: 'rest', forMs: group.usualBusyMs });
    this.#aloneMs = aloneMs;
    const isUneven = tookMs > SLOW_FACTOR * aloneMs;
    // All the parts may turn out to be quick, and come back. Then the whole must not be cut again at once.
    if (group.label === MAIN_GROUP && (Number.isFinite(tookMs) || !isUneven)) {
      const peaceMs = Number.isFinite(tookMs) ? PEACE_FACTOR * tookMs : OVERLOAD_PEACE_MS;
      this.#accepted = { busyMs: tookMs, untilMs: performance.now() + peaceMs };
    }
    if (isUneven) for (const part of partsOf(instances, PARTS)) this.#moveOut(group, part);
    else this.#rejoin(group);
  }

  /** Two are tried, as one of them may be the slow one. Their results are dropped. */
  async #timeOneAlone(instances: readonly Instance[]): Promise<number> {
    const first = Math.floor(Math.random() * instances.length);
    const done = new AbortController();
    const { outcomes, busyMs } = await Promise.race(
      [first, (first + 1) % instances.length].map((position) =>
        this.batch.load([instances[position] as Instance], true, done.signal),
      ),
    );
    done.abort();
    return outcomes[0] instanceof ClientError ? Number.POSITIVE_INFINITY : busyMs;
  }

  /** Gives the group that has just these instances, unless they have gone meanwhile. */
  #isolate(group: Group, instances: readonly Instance[]): Group | undefined {
    const isApart = group.label !== MAIN_GROUP && group.instances.size === instances.length;
    return isApart ? group : this.#moveOut(group, instances);
  }

  /**
   * Failing groups rest longer the more there are, so that together they take about one slot of the cap.
   * A result that is too large or too slow is not tried again before its retry, whatever changes.
   */
  #rest(group: Group | undefined, { error, expiresAtMs }: Instance, busyMs: number): void {
    const isCostly = error?.code !== 'QUERY_FAILED' || isFault(error, 'view');
    const shareMs = Math.min(busyMs * (this.batch.groups.size - 1), LONGEST_RETRY_MS);
    group?.scheduler.apply({
      type: 'rest',
      forMs: Math.max(shareMs, isCostly ? expiresAtMs - performance.now() : 0),
    });
  }

  #rejoin(group: Group): void {
    if (group.label === MAIN_GROUP) return;
    const others = [...(this.batch.groups.get(MAIN_GROUP)?.instances ?? [])];
    const contents = [...others, ...group.instances].flatMap(({ result }) => result?.facts.content ?? []);
    if (others.length === 0 || fitsOneRefresh(contents))
      this.#moveOut(group, [...group.instances], MAIN_GROUP);
  }

  /** The instances take their wait along, and a new group takes over the throttle. */
  #moveOut(from: Group, instances: readonly Instance[], label = this.#newLabel()): Group | undefined {
    const isNew = !this.batch.groups.has(label);
    const group = this.#moveAll(
      instances,
      label,
      Math.min(wantedMs(from.scheduler.schedule), performance.now()),
    );
    if (isNew) group?.scheduler.apply({ type: 'throttled', forMs: from.throttledForMs });
    from.scheduler.apply({ type: 'regrouped' });
    return group;
  }

  #moveAll(instances: readonly Instance[], label: string, sinceMs: number): Group | undefined {
    for (const instance of instances) this.batch.move(instance, label, sinceMs);
    return this.batch.groups.get(label);
  }

  #newLabel(): string {
    let label: string;
    // Labels may also have come from another node, while that one was the owner.
    do label = String(++this.#labels);
    while (this.batch.groups.has(label));
    return label;
  }
}
