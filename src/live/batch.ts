import type { Params } from '../clickhouse/database.ts';
import { ClientError } from '../errors.ts';
import type { Content } from '../loaders/content.ts';
import type { Loaded } from '../loaders/loader.ts';
import type { Settings } from '../settings.ts';
import { RefreshTrace } from '../tracing.ts';
import { Group, type GroupHost, type Run } from './group.ts';
import { type Instance, type Moment, NO_SOURCE } from './instance.ts';
import { type Groups, Isolation, MAIN_GROUP } from './isolation.ts';
import type { Borrow, Loan, LoanRequest } from './lending.ts';
import type { ViewMonitor } from './monitor.ts';
import { retryDelayMs } from './schedule.ts';
import { sift } from './sift.ts';
import type { Expiry, Skipping } from './skipping.ts';
import type { StaleReason } from './status.ts';
import type { RefreshUnit } from './unit.ts';

/** What a batch needs of its view. */
export interface BatchHost extends Pick<GroupHost, 'settings' | 'isHeld' | 'now' | 'awaitChange'> {
  readonly unit: RefreshUnit;
  readonly borrow: Borrow;
  readonly skipping: Skipping;
  readonly monitor: ViewMonitor;
  /** A tick that is higher than all before it. */
  tick(): number;
  /** Undoes `awaitChange`. */
  forget(group: Group): void;
  refreshed(batch: Batch, run: Run): void;
}

type Accept = (
  instance: Instance,
  outcome: Content | ClientError,
  asOf: string,
  whyStale: StaleReason | undefined,
  source: string,
) => void;

/**
 * The instances of a view that one query can serve: those that differ only in their `batchBy` value, or in
 * lookups with default arguments. They form one group, unless some have been isolated from the rest.
 */
export class Batch implements GroupHost, Groups {
  /** By member key. */
  readonly instances = new Map<string, Instance>();
  readonly groups = new Map<string, Group>();
  /** Some refresh has succeeded, so these arguments are known to be affordable. */
  established = false;
  #isolation: Isolation | undefined;

  constructor(
    readonly key: string,
    readonly params: Params,
    private readonly view: BatchHost,
  ) {}

  get settings(): Settings {
    return this.view.settings;
  }

  get throttleMs(): number {
    return this.view.unit.throttleMs;
  }

  get isHeld(): boolean {
    return this.view.isHeld;
  }

  now(): Moment {
    return this.view.now();
  }

  awaitChange(group: Group): void {
    this.view.awaitChange(group);
  }

  emptied(group: Group): void {
    this.groups.delete(group.label);
    this.view.forget(group);
  }

  add(instance: Instance): void {
    this.instances.set(instance.member.key, instance);
    this.#groupOf(MAIN_GROUP).add(instance);
  }

  delete(instance: Instance): void {
    this.instances.delete(instance.member.key);
    instance.group.delete(instance);
  }

  has(instance: Instance): boolean {
    return this.instances.get(instance.member.key) === instance;
  }

  move(instance: Instance, label: string, sinceMs: number): void {
    if (!this.has(instance) || instance.group.label === label) return;
    instance.group.delete(instance);
    this.#groupOf(label).add(instance, sinceMs);
    instance.notify();
  }

  async refresh(asked: Run): Promise<void> {
    const { group, signal } = asked;
    const { skipping, monitor } = this.view;
    const startedTick = this.view.tick();
    for (const { basis } of asked.instances) basis.isLoading = true;
    const loan = await this.view.borrow(this.key, () => this.#requestFor(asked), signal);
    if (signal.aborted) return;
    if (loan) return this.#settleLoan(this.#traced(asked), startedTick, loan);

    const { instances, skipped, isForClock, isPartial } = await sift(
      skipping,
      asked.instances,
      this.now(),
      startedTick,
    );
    monitor.skipped(skipped);
    if (isPartial) group.scheduler.apply({ type: 'throttled', forMs: 0 });
    if (signal.aborted || instances.length === 0) return;

    const run = this.#traced({ ...asked, instances });
    group.isInBackground = isForClock && group.scheduler.schedule.dueMs > performance.now();
    const [expiry, loaded] = await Promise.all([
      skipping.expiryOf(this.params),
      this.load(instances, group.label !== MAIN_GROUP, signal, run),
    ]);
    if (!isForClock && this.established) monitor.queued(performance.now() - expiry.loadedMs - loaded.busyMs);
    // Reading a large answer and taking it in are both slow, so sockets get a turn in between.
    await new Promise((resolve) => setImmediate(resolve));
    if (signal.aborted) return run.trace?.end();
    this.#settle(run, startedTick, loaded, expiry);
    if (this.instances.size === 1 && group.label === MAIN_GROUP) return;
    this.#isolation ??= new Isolation(this);
    await this.#isolation.review(run, loaded);
  }

  load(
    instances: readonly Instance[],
    isolated: boolean,
    signal: AbortSignal,
    { group, trace }: Partial<Run> = {},
  ): Promise<Loaded> {
    const newcomers = instances.filter(({ result }) => !result);
    return this.view.unit.load({
      params: this.params,
      members: instances.map(({ member }) => member),
      payer: instances[0]?.charge.payer,
      established: this.established,
      isolated,
      background: group?.isInBackground,
      signal,
      trace,
      beforeSend(): void {
        if (group) group.isInBackground = false;
        for (const instance of newcomers.splice(0)) instance.closeIfUnaffordable();
      },
    });
  }

  #traced(run: Run): Run {
    return { ...run, trace: RefreshTrace.start(this.view.unit.name, run.instances.length, run.heardAtMs) };
  }

  #groupOf(label: string): Group {
    return this.groups.getOrInsertComputed(label, () => new Group(label, this));
  }

  #requestFor({ group, instances }: Run): LoanRequest {
    const members = instances.map(({ member, source, listeners, isUrgent, urgentTick }) => ({
      member,
      // A demand for a new query is passed on.
      source: isUrgent && urgentTick > 0 ? NO_SOURCE : source,
      isSubscribed: listeners.values().next().value?.isQuery === false || listeners.size > 1,
    }));
    return {
      batchKey: this.key,
      params: this.params,
      group: group.label,
      established: this.established,
      members,
    };
  }

  #settle(run: Run, startedTick: number, loaded: Loaded, expiry: Expiry): void {
    const { outcomes, mayLag, signatures } = loaded;
    const accept = this.#finish(run, startedTick, loaded.busyMs);
    const asOf = new Date(loaded.asOfMs).toISOString();
    const chance = Math.random();
    run.instances.forEach((instance, position) => {
      const outcome = outcomes[position];
      if (!outcome) return;
      accept(instance, outcome, asOf, mayLag ? 'lagging' : undefined, NO_SOURCE);
      instance.cost.add(loaded, outcomes.length);
      const expiresAtMs = this.view.skipping.loaded(instance, expiry, signatures);
      if (!instance.error && !mayLag) instance.failures = 0;
      instance.expiresAtMs = instance.error || mayLag ? retryAtMs(instance, chance) : expiresAtMs;
      instance.notify();
    });
    this.view.refreshed(this, run);
  }

  /** The owner keeps the throttle, the rests and the retries, so this node only follows what it is told. */
  #settleLoan(run: Run, startedTick: number, loan: Loan): void {
    const accept = this.#finish(run, startedTick, loan.usualBusyMs);
    run.group.scheduler.apply({ type: 'rest', forMs: 0 });
    run.group.scheduler.apply({ type: 'throttled', forMs: loan.throttledForMs });
    loan.copies.forEach(({ source, group, outcome, asOf, stale, validForMs }, position) => {
      const instance = run.instances[position] as Instance;
      if (outcome) {
        accept(instance, outcome, asOf, stale ? 'borrowed' : undefined, source);
        Object.assign(instance.basis, { mustLoad: true, review: undefined });
        const isRefusedHere = instance.error && instance.error !== outcome;
        if (isRefusedHere) instance.expiresAtMs = retryAtMs(instance, Math.random());
        else instance.expiresAtMs = validForMs === null ? 0 : performance.now() + validForMs;
        instance.notify();
      }
      this.move(instance, group, outcome ? performance.now() : run.sinceMs);
    });
    this.view.refreshed(this, run);
  }

  /** Ends the refresh, and gives the way to hand each instance its outcome. */
  #finish({ group }: Run, startedTick: number, busyMs: number): Accept {
    group.scheduler.apply({ type: 'finished', busyMs });
    // A result can be late on arrival, if a change has been waiting behind it all the while.
    const lateAt = group.scheduler.isLate ? this.now() : undefined;
    return (instance, outcome, asOf, whyStale, source) => {
      instance.startedTick = startedTick;
      instance.isLent = false;
      const before = instance.result?.facts.content;
      const isLate = lateAt !== undefined && startedTick < instance.momentOf(lateAt).changedTick;
      instance.accept(outcome, asOf, whyStale ?? (isLate ? 'overdue' : undefined));
      this.view.skipping.received(
        instance,
        outcome instanceof ClientError ? {} : outcome,
        instance.result?.facts.content !== before,
      );
      if (outcome instanceof ClientError) return;
      instance.source = source;
      this.established = true;
    };
  }
}

function retryAtMs(instance: Instance, chance: number): number {
  const isOutage = !instance.error || instance.error.code === 'UNAVAILABLE';
  return performance.now() + retryDelayMs(++instance.failures, isOutage, chance);
}
