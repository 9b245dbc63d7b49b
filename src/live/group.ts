import type { Change } from '../changes/follower.ts';
import type { Settings } from '../settings.ts';
import type { RefreshTrace } from '../tracing.ts';
import type { Instance, Moment, Placement } from './instance.ts';
import type { Running } from './schedule.ts';
import { type Scheduled, Scheduler } from './scheduler.ts';

/** One refresh of some of a group's instances. */
export interface Run {
  readonly group: Group;
  readonly instances: readonly Instance[];
  readonly signal: AbortSignal;
  /** Since when its oldest change has been waiting. */
  readonly sinceMs: number;
  /** When the earliest change that it takes in was heard of, if there was one. */
  readonly heardAtMs: number | undefined;
  readonly trace?: RefreshTrace;
}

/** What a group needs of its batch. */
export interface GroupHost {
  readonly settings: Settings;
  readonly throttleMs: number;
  readonly isHeld: boolean;
  now(): Moment;
  /** Asks for `changed` to be called at the next change. */
  awaitChange(group: Group): void;
  /** Loads the instances and gives them their outcomes. It applies `finished` to the schedule, unless aborted. */
  refresh(run: Run): Promise<void>;
  emptied(group: Group): void;
}

/** The instances that refresh together, on one schedule. */
export class Group implements Placement, Scheduled {
  readonly instances = new Set<Instance>();
  readonly scheduler: Scheduler;
  /** How many instances have listeners. */
  #watched = 0;
  #running: AbortController | undefined;
  #heardAtMs: number | undefined;
  /** The running refresh is for the clock alone, and still waits for a slot. */
  isInBackground = false;

  constructor(
    readonly label: string,
    private readonly host: GroupHost,
  ) {
    this.scheduler = new Scheduler(host.settings, this);
  }

  get whyStuck(): Placement['whyStuck'] {
    return this.host.isHeld ? 'held' : this.scheduler.isLate ? 'overdue' : undefined;
  }

  get throttledForMs(): number {
    return this.scheduler.throttledForMs;
  }

  get usualBusyMs(): number {
    return this.scheduler.schedule.usualBusyMs;
  }

  /** `sinceMs` is how long the instance has been waiting already, if it is out of date. */
  add(instance: Instance, sinceMs?: number): void {
    instance.group = this;
    this.instances.add(instance);
    if (instance.isWatched) this.watch(instance, sinceMs);
  }

  delete(instance: Instance): void {
    this.instances.delete(instance);
    if (instance.isWatched) this.unwatch();
    if (this.instances.size === 0) this.host.emptied(this);
  }

  /** The instance has got its first listener. */
  watch(instance: Instance, sinceMs?: number): void {
    if (this.#watched++ === 0) this.applyHold();
    this.host.awaitChange(this);
    this.plan([instance], sinceMs);
  }

  /** An instance has lost its last listener. */
  unwatch(): void {
    if (--this.#watched === 0) this.applyHold();
  }

  changed({ heardAtMs }: Change): void {
    if (this.#watched > 0) this.#heardAtMs ??= heardAtMs;
    this.scheduler.apply({ type: 'due', atMs: heardAtMs });
    this.hurry();
  }

  /** Someone waits for the group, so a refresh that is queued in the background starts again in the foreground. */
  hurry(): void {
    if (!this.isInBackground) return;
    this.#running?.abort();
    this.scheduler.apply({ type: 'throttled', forMs: 0 });
  }

  /** Pauses or resumes. A pause drops the running refresh, which nobody wants or which may read a half-filled table. */
  applyHold(): void {
    const isPaused = this.#watched === 0 || this.host.isHeld;
    if (isPaused) this.#running?.abort();
    this.scheduler.apply({ type: 'paused', isPaused });
  }

  /** Tells the schedule when these instances need their next refresh. */
  plan(instances: Iterable<Instance>, sinceMs?: number): void {
    const now = this.host.now();
    let hasNewcomers = false;
    let dueMs = Number.POSITIVE_INFINITY;
    for (const instance of instances) {
      if (!instance.isWatched) continue;
      if (instance.isUrgent) hasNewcomers = true;
      else if (instance.needsRefresh(now)) dueMs = Math.min(dueMs, sinceMs ?? now.atMs);
      else if (!instance.basis.review) dueMs = Math.min(dueMs, instance.expiresAtMs);
    }
    if (hasNewcomers) {
      this.scheduler.apply({ type: 'joined' });
      this.hurry();
    }
    if (dueMs < this.scheduler.schedule.dueMs) this.scheduler.apply({ type: 'due', atMs: dueMs });
  }

  late(): void {
    const now = this.host.now();
    for (const instance of this.instances) {
      if (!instance.isWatched || !instance.needsRefresh(now)) continue;
      instance.markStale('overdue');
      instance.notify();
    }
  }

  async refresh(): Promise<void> {
    const { scheduler } = this;
    scheduler.apply({ type: 'started', throttleMs: this.host.throttleMs });
    const now = this.host.now();
    const { sinceMs, isForAll } = scheduler.schedule.running as Running;
    // Instances that other nodes are about to ask for are taken along, but are no reason to run.
    const instances = [...this.instances].filter((instance) =>
      isForAll
        ? (instance.isWatched || instance.isLent) && instance.needsRefresh(now)
        : instance.isWatched && instance.isUrgent,
    );
    const isWanted = instances.some(({ isWatched }) => isWatched);
    const heardAtMs = isForAll ? this.#heardAtMs : undefined;
    if (isForAll) this.#heardAtMs = undefined;
    if (isForAll && !isWanted) scheduler.apply({ type: 'throttled', forMs: 0 });
    this.host.awaitChange(this);

    const running = new AbortController();
    this.#running = running;
    if (isWanted)
      await this.host.refresh({ group: this, instances, signal: running.signal, sinceMs, heardAtMs });
    this.#running = undefined;
    this.isInBackground = false;
    if (scheduler.schedule.running) scheduler.apply({ type: 'cancelled' });
    this.plan(this.instances);
  }
}
