import type { Caller } from '../access/caller.ts';
import { type Follow, type Follower, heldError } from '../changes/follower.ts';
import type { Params } from '../clickhouse/database.ts';
import type { Mailbox } from '../delivery/mailbox.ts';
import { digest } from '../digest.ts';
import type { ClientError } from '../errors.ts';
import type { Join, Loader, Member } from '../loaders/loader.ts';
import type { ViewPlan } from '../plans/plan.ts';
import { quoteString } from '../sql/quote.ts';
import { type Admit, Arrivals } from './admission.ts';
import { Group, type GroupHost } from './group.ts';
import { Instance, type Moment } from './instance.ts';
import type { Linger } from './linger.ts';
import type { ViewMonitor, ViewStatus } from './monitor.ts';

export interface ViewParts {
  readonly follow: Follow;
  readonly admit: Admit;
  readonly linger: Linger;
  readonly monitor: ViewMonitor;
  readonly patienceMs: number;
}

export interface ViewRequest {
  readonly params: Params;
  readonly joins: readonly Join[];
  readonly caller: Caller;
  /** `query` never settles for a result that a known change has outdated; `diffs` takes diffs where it can. */
  readonly as: 'query' | 'results' | 'diffs';
}

function chosenSlotsOf(joins: readonly Join[]): string[] {
  return joins.flatMap(({ slot, isChosen, joins }) => [...(isChosen ? [slot] : []), ...chosenSlotsOf(joins)]);
}

/** A view's instances. It finds or starts the one that a request names, and follows changes while it has any. */
export class LiveView implements GroupHost, Follower {
  isHeld = false;
  readonly #groups = new Map<string, Group>();
  /** The groups that have not yet been told of a change, so that a storm of changes costs nothing more. */
  readonly #unaware = new Set<Group>();
  readonly #arrivals = new Arrivals();
  readonly #evictions = new Map<Instance, () => void>();
  #epoch = 0;
  #unfollow: (() => void) | undefined;
  #closedWith: ClientError | undefined;

  constructor(
    readonly plan: ViewPlan,
    readonly load: Loader,
    private readonly parts: ViewParts,
  ) {}

  get patienceMs(): number {
    return this.parts.patienceMs;
  }

  subscribe({ params, joins, caller, as }: ViewRequest): Promise<Mailbox> {
    const { [this.plan.definition.batchBy ?? '']: batchValue, ...others } = params;
    // What one client's arguments cost must not delay the others, so they make a group of their own.
    // The SQL ignores this parameter, and other nodes tell groups apart by it.
    const chosen = chosenSlotsOf(joins);
    const groupParams =
      chosen.length > 0 ? { ...others, livehouse_lookups: quoteString(digest(chosen)) } : others;
    const groupKey = JSON.stringify(groupParams);
    const member: Member = { key: JSON.stringify([batchValue, joins]), batchValue, joins };
    const join = (): Mailbox | undefined => {
      if (this.#closedWith) throw this.#closedWith;
      const group = this.#groups.get(groupKey);
      const instance = group?.instances.get(member.key);
      return group && instance && this.#seat(group, instance, as);
    };
    return this.#arrivals.joinOrStart(groupKey + member.key, join, async () =>
      this.#start(groupKey, groupParams, member, await this.parts.admit(caller)),
    );
  }

  now(): Moment {
    return { epoch: this.#epoch, atMs: performance.now() };
  }

  awaitChange(group: Group): void {
    this.#unaware.add(group);
  }

  refreshed(...outcome: Parameters<GroupHost['refreshed']>): void {
    this.parts.monitor.refreshed(...outcome);
  }

  changed(): void {
    this.#epoch++;
    for (const group of this.#unaware) group.outdate();
    this.#unaware.clear();
  }

  doubted(): void {
    for (const group of this.#groups.values()) group.distrust();
    this.changed();
  }

  held(isHeld: boolean): void {
    this.isHeld = isHeld;
    for (const group of this.#groups.values()) {
      if (isHeld) group.hold();
      else this.awaitChange(group);
    }
    if (!isHeld) this.changed();
  }

  status(): ViewStatus {
    const instances = [...this.#evictions.keys()];
    return {
      name: this.plan.definition.name,
      held: this.isHeld,
      instances: instances.length,
      subscribers: instances.reduce((sum, { seats }) => sum + seats.size, 0),
      staleInstances: instances.filter(
        ({ seats, result, failure }) => seats.size > 0 && (result?.facts.stale ?? failure),
      ).length,
    };
  }

  /** Ends every subscription with this error. */
  close(error: ClientError): void {
    this.#closedWith = error;
    for (const [instance, evict] of this.#evictions) {
      for (const { mailbox } of instance.seats) mailbox.close(error);
      this.parts.linger.remove(instance);
      if (this.#evictions.has(instance)) evict();
    }
  }

  #seat(group: Group, instance: Instance, as: ViewRequest['as']): Mailbox {
    const now = this.now();
    const isWatched = instance.seats.size > 0;
    if (this.isHeld) instance.distrust(heldError());
    // A subscriber may start from what the others hold, as the next result is on its way to them all.
    const takesLatest =
      instance.covers(now) || (as !== 'query' && (isWatched || group.isThrottled)) || group.isStuck;
    const answered = takesLatest && instance.hasAnswer;
    const mailbox = instance.seat(as === 'diffs', answered ? undefined : now);
    if (answered) this.parts.monitor.answeredFromCache();
    if (!isWatched) {
      this.parts.linger.remove(instance);
      group.watch(instance);
    }
    return mailbox;
  }

  #start(groupKey: string, params: Params, member: Member, release: () => void): void {
    if (this.#closedWith) {
      release();
      return;
    }
    const group = this.#groups.get(groupKey) ?? new Group(this, params);
    const evict = (): void => {
      release();
      this.#evictions.delete(instance);
      group.instances.delete(member.key);
      if (group.instances.size > 0) return;
      this.#groups.delete(groupKey);
      this.#unaware.delete(group);
      if (this.#groups.size > 0) return;
      this.#unfollow?.();
      this.#unfollow = undefined;
      this.isHeld = false;
    };
    const instance = new Instance(this.plan, member, () => {
      group.unwatch();
      this.parts.linger.add(instance, evict);
    });
    this.#evictions.set(instance, evict);
    this.#groups.set(groupKey, group);
    group.instances.set(member.key, instance);
    this.#unfollow ??= this.parts.follow(this.plan.followed, this);
  }
}
