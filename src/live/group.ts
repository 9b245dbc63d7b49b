import { heldError } from '../changes/follower.ts';
import type { Params } from '../clickhouse/database.ts';
import type { ClientError } from '../errors.ts';
import { type Loaded, type Loader, loadOrFail } from '../loaders/loader.ts';
import type { ViewPlan } from '../plans/plan.ts';
import { LONGEST_TIMER_MS } from '../units.ts';
import type { Instance, Moment } from './instance.ts';
import {
  isDue,
  LONGEST_OUTAGE_RETRY_MS,
  LONGEST_RETRY_MS,
  nextBoundaryMs,
  nextStartMs,
  QUIET,
  retryDelayMs,
  type Schedule,
  type ScheduleEvent,
  step,
} from './schedule.ts';

const LONGEST_EMPTY_SCREEN_MS = 1000;

/** What a group needs of its view. */
export interface GroupHost {
  readonly plan: ViewPlan;
  readonly load: Loader;
  readonly isHeld: boolean;
  /** A refresh that has not come back after this long leaves its results stale. */
  readonly patienceMs: number;
  now(): Moment;
  /** Asks for `outdate` to be called at the next change. */
  awaitChange(group: Group): void;
  /** `changedAtMs` is when the earliest change that the refresh takes in was heard of, if there was one. */
  refreshed(
    instances: readonly Instance[],
    failure: ClientError | undefined,
    changedAtMs: number | undefined,
  ): void;
}

interface Running {
  readonly instances: readonly Instance[];
  readonly abort: AbortController;
  readonly changedAtMs: number | undefined;
  /** When it started, by the wall clock. */
  readonly wallMs: number;
  overdue: boolean;
}

/** The instances of a view that refresh together: all that differ only in `batchBy` value or lookups. */
export class Group {
  /** By member key. Lingering ones are kept, but not refreshed. */
  readonly instances = new Map<string, Instance>();
  #schedule: Schedule = QUIET;
  #running: Running | undefined;
  /** How many instances have subscribers. */
  #watched = 0;
  /** Some refresh has succeeded, so these arguments are known to be affordable. */
  #established = false;
  #lastBusyMs = 0;
  #changedAtMs: number | undefined;
  #armedForMs = Number.POSITIVE_INFINITY;
  #disarm: (() => void) | undefined;

  constructor(
    private readonly host: GroupHost,
    private readonly params: Params,
  ) {}

  /** No refresh is about to give an answer, so there is no point in waiting for one. */
  get isStuck(): boolean {
    return this.host.isHeld || this.#running?.overdue === true;
  }

  /** The throttle would keep a subscriber who waited for the next refresh looking at an empty screen. */
  get isThrottled(): boolean {
    return this.#schedule.throttledUntilMs - performance.now() > LONGEST_EMPTY_SCREEN_MS;
  }

  /** The instance has got its first subscriber. */
  watch(instance: Instance): void {
    this.#watched++;
    const { epoch, atMs } = this.host.now();
    this.host.awaitChange(this);
    if (instance.epoch < 0) this.#apply({ type: 'joined' });
    else this.#apply({ type: 'due', atMs: instance.epoch < epoch ? atMs : instance.expiresAtMs });
  }

  /** An instance has lost its last subscriber. */
  unwatch(): void {
    if (--this.#watched > 0) return;
    this.#running?.abort.abort();
    this.#arm();
  }

  outdate(): void {
    if (this.#watched > 0) this.#changedAtMs ??= performance.now();
    this.#apply({ type: 'due', atMs: 0 });
  }

  /** Marks every result as stale, and lets nobody wait for a fresh one. */
  distrust(error?: ClientError): void {
    for (const instance of this.instances.values()) {
      instance.distrust(error);
      instance.expiresAtMs = 0;
      instance.wake(true);
    }
  }

  /** Drops the running refresh, which may read a half-filled table, and starts no other. */
  hold(): void {
    this.#running?.abort.abort();
    this.distrust(heldError());
    this.#arm();
  }

  #apply(event: ScheduleEvent): void {
    this.#schedule = step(this.#schedule, event, performance.now());
    this.#arm();
  }

  #arm(): void {
    const active = this.#watched > 0 && !this.host.isHeld;
    const startMs = active ? nextStartMs(this.#schedule) : Number.POSITIVE_INFINITY;
    if (startMs === this.#armedForMs) return;
    this.#disarm?.();
    this.#armedForMs = startMs;
    if (startMs === Number.POSITIVE_INFINITY) return;
    const fire = (): void => {
      this.#armedForMs = Number.NaN;
      if (performance.now() >= startMs) void this.#refresh();
      else this.#arm();
    };
    // Even "at once" waits for this turn's other arrivals and changes, so that they share the query.
    const delayMs = Math.min(Math.ceil(startMs - performance.now()), LONGEST_TIMER_MS);
    this.#disarm =
      delayMs > 0
        ? clearTimeout.bind(null, setTimeout(fire, delayMs))
        : clearImmediate.bind(null, setImmediate(fire));
  }

  async #refresh(): Promise<void> {
    // Read in this order, so that the boundary is never thought to come sooner than it does.
    const [wallMs, moment] = [Date.now(), this.host.now()];
    const due = isDue(this.#schedule, moment.atMs);
    const instances = [...this.instances.values()].filter(
      (instance) => instance.seats.size > 0 && (due ? !instance.covers(moment) : instance.epoch < 0),
    );
    this.#apply({
      type: 'started',
      throttleMs: instances.length > 0 ? this.host.plan.definition.throttleMs : 0,
    });
    this.host.awaitChange(this);
    const changedAtMs = due ? this.#changedAtMs : undefined;
    if (due) this.#changedAtMs = undefined;
    const running: Running = { instances, abort: new AbortController(), changedAtMs, wallMs, overdue: false };
    const restMs = instances.length > 0 ? await this.#run(running, moment) : 0;

    let dueMs = Number.POSITIVE_INFINITY;
    const { epoch } = this.host.now();
    for (const instance of this.instances.values()) {
      if (instance.seats.size === 0) continue;
      if (instance.epoch < 0) this.#apply({ type: 'joined' });
      else dueMs = Math.min(dueMs, instance.epoch < epoch ? 0 : instance.expiresAtMs);
    }
    this.#apply({ type: 'due', atMs: dueMs });
    this.#apply({ type: 'finished', restMs });
  }

  /** Loads the instances and hands them their outcomes. Gives the time to rest for. */
  async #run(running: Running, moment: Moment): Promise<number> {
    this.#running = running;
    const patience = setTimeout(
      () => {
        running.overdue = true;
        this.distrust();
      },
      Math.max(this.host.patienceMs, 2 * this.#lastBusyMs),
    );
    const loaded = await this.#load(running);
    // Reading a large answer and taking it in are both slow, so sockets get a turn in between.
    await new Promise((resolve) => setImmediate(resolve));
    clearTimeout(patience);
    this.#running = undefined;
    if (running.abort.signal.aborted) return 0;

    this.#settle(running, loaded, moment);
    // Waiting out the throttle at the owner instead would keep this node's newcomers waiting too.
    if (loaded.throttledForMs !== undefined) this.#apply({ type: 'throttled', forMs: loaded.throttledForMs });
    // One stall, such as a frozen server, does not make a view slow.
    const restMs = running.overdue && this.#lastBusyMs > 0 ? this.#lastBusyMs : loaded.busyMs;
    this.#lastBusyMs = loaded.busyMs || this.#lastBusyMs;
    return restMs;
  }

  #load({ instances, abort, wallMs }: Running): Promise<Loaded> {
    const { everyMs } = this.host.plan;
    return loadOrFail(this.host.load, {
      params: this.params,
      members: instances.map(({ member }) => member),
      established: this.#established,
      notBeforeMs: nextBoundaryMs(wallMs, everyMs) - everyMs,
      signal: abort.signal,
    });
  }

  #settle({ instances, changedAtMs, wallMs }: Running, loaded: Loaded, { epoch, atMs }: Moment): void {
    const asOf = new Date(loaded.asOfMs).toISOString();
    const boundaryMs = atMs + nextBoundaryMs(wallMs, this.host.plan.everyMs) - wallMs;
    const chance = Math.random();
    let failure: ClientError | undefined;
    loaded.outcomes.forEach((outcome, position) => {
      const instance = instances[position] as Instance;
      const error = instance.accept(outcome, asOf, loaded.fromBackup);
      failure ??= error;
      this.#established ||= !error;
      instance.epoch = epoch;
      if (error || loaded.fromBackup) {
        const longestMs = error && error.code !== 'UNAVAILABLE' ? LONGEST_RETRY_MS : LONGEST_OUTAGE_RETRY_MS;
        instance.expiresAtMs = performance.now() + retryDelayMs(++instance.failures, longestMs, chance);
      } else {
        instance.failures = 0;
        instance.expiresAtMs = boundaryMs;
      }
      instance.wake(false);
    });
    this.host.refreshed(instances, failure, changedAtMs);
  }
}
