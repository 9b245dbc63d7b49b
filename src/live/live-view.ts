import type { Sources } from '../analysis/sources.ts';
import type { Budget } from '../budget.ts';
import type { Clock } from '../changes/clock.ts';
import { type Change, type Follower, type Following, heldError, type NewRows } from '../changes/follower.ts';
import type { Params } from '../clickhouse/database.ts';
import type { ClientError } from '../errors.ts';
import type { Join, Member } from '../loaders/loader.ts';
import type { Services } from '../services.ts';
import type { Settings } from '../settings.ts';
import { type Admit, Arrivals, type Requester } from './admission.ts';
import { Batch, type BatchHost } from './batch.ts';
import type { Group, Run } from './group.ts';
import {
  Instance,
  type InstanceHost,
  type Listener,
  type Moment,
  NO_SOURCE,
  type Placement,
} from './instance.ts';
import { awaitCopies, type Borrow, type Loan, type LoanRequest } from './lending.ts';
import type { Mailbox } from './mailbox.ts';
import type { ViewMonitor } from './monitor.ts';
import { LINGER_MS, type ResultCache } from './result-cache.ts';
import { Skipping } from './skipping.ts';
import { checkIdlest, startSpotChecks } from './spot-check.ts';
import { type Manner, Subscriber } from './subscriber.ts';
import type { RefreshUnit } from './unit.ts';

/** Another node's subscribers come back for each refresh. They are waited for at most this much longer than usual. */
const LONGEST_LOAN_MS = 20_000;
/** From this many instances in one query on, telling them apart has a cost worth saving. */
const LARGE_BATCH = 200;

export interface ViewParts {
  readonly following: Following;
  readonly clock: Clock;
  readonly admit: Admit;
  readonly cache: ResultCache;
  readonly monitor: ViewMonitor;
  readonly borrow: Borrow;
  /** By field, the highest version that a view had when a reload replaced it. Its successors count on from there. */
  readonly lastVersions: Map<string, number>;
}

export interface ViewRequest extends Pick<Member, 'joins' | 'panels'> {
  readonly params: Params;
  readonly caller: Requester;
  readonly as: Manner;
}

function chosenSlotsOf(joins: readonly Join[]): string[] {
  return joins.flatMap(({ slot, isChosen, joins }) => [...(isChosen ? [slot] : []), ...chosenSlotsOf(joins)]);
}

/** A view's instances. It finds or starts the one that a request names, and follows changes while it has any. */
export class LiveView implements BatchHost, InstanceHost, Follower {
  isHeld = false;
  readonly settings: Settings;
  readonly budget: Budget;
  readonly borrow: Borrow;
  readonly monitor: ViewMonitor;
  readonly skipping: Skipping;
  readonly #batches = new Map<string, Batch>();
  /** The groups that have not yet been told of a change, so that a storm of changes costs nothing more. */
  readonly #unaware = new Set<Group>();
  readonly #arrivals = new Arrivals();
  readonly #evictions = new Map<Instance, () => void>();
  #tick = 0;
  #changedTick = 0;
  #unfollow: (() => void) | undefined;
  #closedWith: ClientError | undefined;

  constructor(
    services: Services,
    readonly unit: RefreshUnit,
    private readonly parts: ViewParts,
  ) {
    this.settings = services.settings;
    this.budget = services.budget;
    this.borrow = parts.borrow;
    this.monitor = parts.monitor;
    this.skipping = new Skipping(unit, parts.clock);
  }

  get baseVersion(): number {
    return this.parts.lastVersions.get(this.unit.name) ?? 0;
  }

  async subscribe({ params, joins, panels, caller, as }: ViewRequest): Promise<Mailbox> {
    const { [this.unit.batchBy ?? '']: batchValue, ...others } = params;
    // What one client's arguments to a lookup cost must not delay the others, so they make a batch of their own.
    const batchKey = JSON.stringify([others, chosenSlotsOf(joins)]);
    const member: Member = { key: JSON.stringify([batchValue, joins, panels]), batchValue, joins, panels };
    // A result must not pass for fresh while it is still being found out whom an announced insert concerns.
    const known = this.#batches.get(batchKey)?.instances.get(member.key);
    const announcements =
      known && (as === 'query' || !known.isWatched) && this.parts.following.announcements();
    if (announcements) await announcements;
    const join = (): Mailbox | undefined => {
      if (this.#closedWith) throw this.#closedWith;
      const instance = this.#batches.get(batchKey)?.instances.get(member.key);
      if (!instance) return undefined;
      const subscriber = new Subscriber(caller.id, instance, as, this.now(), this.#detach);
      this.#attach(instance, subscriber);
      if (subscriber.hasNews) this.monitor.answeredFromCache();
      return subscriber.mailbox;
    };
    return this.#arrivals.joinOrStart(batchKey + member.key, join, async () => {
      const release = await this.parts.admit(caller);
      if (this.#closedWith) release();
      else this.#findOrStart(batchKey, others, member, caller.isMoving, release);
    });
  }

  /** Answers another node. Undefined tells it to run the refresh itself. */
  async lend(request: LoanRequest, signal: AbortSignal): Promise<Loan | undefined> {
    const { batchKey, params, established, members } = request;
    // The borrower has waited for its own announcements, unless the instance is new to it.
    if (members.some(({ source }) => source === undefined)) await this.parts.following.announcements();
    // Once nothing of the batch is left here, the node that has its subscribers makes the better owner.
    if (this.#closedWith || signal.aborted || !this.#batches.has(batchKey)) return undefined;
    const instances = members.map(({ member }) => this.#findOrStart(batchKey, params, member, established));
    for (const [position, instance] of instances.entries()) {
      const source = members[position]?.source;
      if (source !== undefined && source !== instance.id) instance.urgentTick = this.tick();
    }
    const lender = { now: this.now(), attach: this.#attach, detach: this.#detach };
    return awaitCopies(request, instances, lender, this.isHeld ? AbortSignal.abort() : signal);
  }

  now(): Moment {
    return { changedTick: this.#changedTick, atMs: performance.now() };
  }

  tick(): number {
    return ++this.#tick;
  }

  awaitChange(group: Group): void {
    this.#unaware.add(group);
  }

  forget(group: Group): void {
    this.#unaware.delete(group);
  }

  refreshed(batch: Batch, run: Run): void {
    for (const instance of run.instances)
      if (!instance.isWatched && batch.has(instance)) this.#cache(instance);
    this.monitor.refreshed(run);
  }

  traced(sources: Sources): void {
    this.skipping.traced(sources, this.#evictions.keys());
  }

  changed(change: Change): void {
    this.#changedTick = this.tick();
    for (const group of this.#unaware) group.changed(change);
    this.#unaware.clear();
  }

  gotRows(rows: NewRows, change: Change): boolean {
    const tick = this.tick();
    const groups = new Set<Placement>();
    let [touched, skipped] = [0, 0];
    for (const instance of this.#evictions.keys()) {
      const isTouched = this.skipping.touches(instance, rows);
      if (isTouched) instance.basis.touchedTick = tick;
      if (!instance.isWatched) continue;
      if (isTouched) groups.add(instance.group);
      if (isTouched) touched++;
      else skipped++;
    }
    for (const group of groups) group.changed(change);
    this.monitor.skipped(skipped);
    return touched >= LARGE_BATCH * Math.max(groups.size, 1) && skipped <= touched / 10;
  }

  unreachable(): void {
    for (const instance of this.#evictions.keys()) {
      // The owner may not have noticed yet, and must not answer from what it has.
      instance.source &&= NO_SOURCE;
      instance.markStale('unreachable');
      instance.notify();
    }
  }

  held(isHeld: boolean): void {
    this.isHeld = isHeld;
    for (const { groups } of this.#batches.values()) for (const group of groups.values()) group.applyHold();
    for (const instance of isHeld ? this.#evictions.keys() : []) {
      instance.markStale('held', heldError());
      instance.notify();
    }
  }

  observed(): Instance[] {
    return [...this.#evictions.keys()];
  }

  /** Ends every subscription with this error. */
  close(error: ClientError): void {
    this.#closedWith = error;
    for (const instance of this.#evictions.keys()) {
      this.parts.lastVersions.set(
        this.unit.name,
        Math.max(this.baseVersion, instance.result?.facts.version ?? 0),
      );
      instance.close(error);
    }
    for (const [instance, evict] of this.#evictions) {
      this.parts.cache.remove(instance);
      evict();
    }
  }

  #follow(): () => void {
    const unfollow = this.parts.following.follow(this);
    const stopChecks = startSpotChecks(this.settings, this.parts, (judgedAtMs) =>
      checkIdlest(this, this.#evictions.keys(), judgedAtMs),
    );
    return () => {
      unfollow();
      stopChecks();
    };
  }

  /** Throws if the listener would be the first to pay for the instance, and cannot. */
  readonly #attach = (instance: Instance, listener: Listener): void => {
    const isFirst = !instance.isWatched;
    instance.listeners.add(listener);
    if (this.isHeld) instance.markStale('held', heldError());
    if (isFirst) {
      this.parts.cache.remove(instance);
      instance.group.watch(instance);
    } else if (instance.isUrgent) instance.group.plan([instance]);
    if (listener instanceof Subscriber && listener.isQuery && !listener.hasNews) instance.group.hurry();
    const refusal = instance.charge.payer === undefined && instance.charge.resize(instance.bytes);
    if (!refusal) return;
    this.#detach(instance, listener);
    throw refusal;
  };

  readonly #detach = (instance: Instance, listener: Listener): void => {
    if (!instance.listeners.delete(listener)) return;
    instance.charge.left(listener);
    if (instance.isWatched) return;
    instance.group.unwatch();
    this.#cache(instance);
  };

  #cache(instance: Instance): void {
    const loanMs = instance.isLent ? Math.min(this.skipping.everyMs, LONGEST_LOAN_MS) : 0;
    this.parts.cache.add(instance, LINGER_MS + loanMs, this.#evictions.get(instance) as () => void);
  }

  /** `release` is called when the instance goes, or at once if it exists already. */
  #findOrStart(
    batchKey: string,
    params: Params,
    member: Member,
    established = false,
    release?: () => void,
  ): Instance {
    const batch = this.#batches.get(batchKey) ?? new Batch(batchKey, params, this);
    batch.established ||= established;
    const known = batch.instances.get(member.key);
    if (known) {
      release?.();
      return known;
    }
    const instance = new Instance(this, batch.params, member, batchKey.length + member.key.length);
    this.#evictions.set(instance, () => {
      release?.();
      this.#evictions.delete(instance);
      batch.delete(instance);
      if (batch.instances.size === 0) this.#batches.delete(batchKey);
      if (this.#batches.size > 0) return;
      this.#unfollow?.();
      this.#unfollow = undefined;
      this.isHeld = false;
    });
    this.#batches.set(batchKey, batch);
    batch.add(instance);
    this.#unfollow ??= this.#follow();
    return instance;
  }
}
