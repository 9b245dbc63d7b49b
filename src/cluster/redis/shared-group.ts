import { randomUUID } from 'node:crypto';
import type { Followers } from '../../changes/followers.ts';
import { cancelled } from '../../clickhouse/failures.ts';
import { ClientError } from '../../errors.ts';
import {
  type Content,
  type Loaded,
  type Loader,
  loadOrFail,
  type Member,
  type Refresh,
} from '../../loaders/loader.ts';
import type { ViewPlan } from '../../plans/plan.ts';

/** A member is dropped once no node has come for its newer result for this long, plus two throttles. */
const LINGER_MS = 5000;
/** Nodes ask this long before the throttle ends, so that one run serves them all. */
const LEAD_MS = 250;

/** One call of the loader. Ticks are those of `Followers`. */
interface Run extends Omit<Loaded, 'outcomes'> {
  readonly startTick: number;
  readonly endTick: number;
}

interface Kept {
  readonly member: Member;
  outcome: Content | ClientError;
  run: Run;
  unclaimedSinceMs: number | undefined;
}

interface Waiter {
  readonly refresh: Refresh;
  readonly arrivalTick: number;
  /** Only a query that started after this will do. */
  readonly changedTick: number;
  resolve(loaded: Loaded): void;
}

/**
 * A group's latest results, on the node that runs it for all nodes. Every node hears changes and questions
 * in one order, so whatever change made a node ask has reached this one first.
 */
export class SharedGroup {
  /** Results from one source never go backwards. A node that moves to another source asks for fresh ones. */
  readonly id = randomUUID();
  /** The source of this node's own last results. */
  lastSource: string | undefined;
  readonly #kept = new Map<string, Kept>();
  readonly #waiters = new Set<Waiter>();
  #running: AbortController | undefined;
  #timer: NodeJS.Timeout | undefined;
  #floorTick = 0;
  #throttledUntilMs = 0;
  #restingUntilMs = 0;
  #lastBusyMs = 0;

  constructor(
    private readonly plan: ViewPlan,
    private readonly loader: Loader,
    private readonly followers: Followers,
  ) {}

  get bytes(): number {
    let bytes = 1000;
    for (const { outcome } of this.#kept.values())
      bytes += 200 + ('json' in outcome ? outcome.json.length : 0);
    return bytes;
  }

  /** For a node without peers: just the loader. The results are kept for a node that may join. */
  async loadAlone(refresh: Refresh): Promise<Loaded> {
    if (this.lastSource !== this.id) this.#floorTick = this.followers.tick();
    const startTick = this.followers.tick();
    const loaded = await this.loader(refresh);
    this.#sweep(refresh.notBeforeMs);
    for (const kept of this.#keep(refresh.members, loaded, startTick)) kept.unclaimedSinceMs = undefined;
    return loaded;
  }

  /** Answers from the kept results if they are current, else from a run that is shared with all who wait. */
  load(refresh: Refresh, lastSource: string | undefined): Promise<Loaded> {
    const arrivalTick = this.followers.tick();
    if (lastSource ? lastSource !== this.id : refresh.established) this.#floorTick = arrivalTick;
    return new Promise((resolve, reject) => {
      if (refresh.signal.aborted) throw cancelled();
      const abandon = (): void => {
        this.#waiters.delete(waiter);
        reject(cancelled());
        this.#advance();
      };
      const waiter: Waiter = {
        refresh,
        arrivalTick,
        changedTick: this.#changedTick(),
        resolve(loaded) {
          refresh.signal.removeEventListener('abort', abandon);
          resolve(loaded);
        },
      };
      refresh.signal.addEventListener('abort', abandon);
      this.#waiters.add(waiter);
      this.#advance();
    });
  }

  #changedTick(): number {
    return Math.max(this.#floorTick, this.followers.changedTick(this.plan.followed));
  }

  #advance(): void {
    clearTimeout(this.#timer);
    const owed = new Map<string, Member>();
    const urgent = new Map<string, Member>();
    for (const waiter of this.#waiters) {
      const missing = waiter.refresh.members.filter(({ key }) => !satisfies(this.#kept.get(key), waiter));
      if (missing.length === 0) this.#answer(waiter);
      for (const member of missing) {
        owed.set(member.key, member);
        if (!waiter.refresh.established || !this.#kept.has(member.key)) urgent.set(member.key, member);
      }
    }
    if (owed.size === 0) {
      this.#running?.abort();
      this.#running = undefined;
    }
    if (owed.size === 0 || this.#running) return;

    // The pacing of each node's own schedule, applied to all nodes together. Newcomers are not throttled.
    const nowMs = performance.now();
    const startMs = Math.max(this.#restingUntilMs, urgent.size > 0 ? 0 : this.#throttledUntilMs);
    if (nowMs < startMs) this.#timer = setTimeout(() => this.#advance(), startMs - nowMs);
    else if (nowMs < this.#throttledUntilMs || urgent.size === owed.size) void this.#run(urgent, false);
    else void this.#run(owed, true);
  }

  /** `forAll` takes along the outdated members of nodes that have yet to ask. */
  async #run(wanted: Map<string, Member>, forAll: boolean): Promise<void> {
    const refreshes = [...this.#waiters].map(({ refresh }) => refresh);
    const notBeforeMs = Math.max(...refreshes.map((refresh) => refresh.notBeforeMs));
    if (forAll) {
      for (const member of this.#sweep(notBeforeMs)) wanted.set(member.key, member);
      this.#throttledUntilMs = performance.now() + this.plan.definition.throttleMs;
    }
    const members = [...wanted.values()];
    const running = new AbortController();
    this.#running = running;
    const startTick = this.followers.tick();
    const loaded = await loadOrFail(this.loader, {
      params: (refreshes[0] as Refresh).params,
      members,
      established: refreshes.some(({ established }) => established),
      notBeforeMs,
      signal: running.signal,
    });
    if (running.signal.aborted) return;
    this.#running = undefined;
    // One stall, such as a frozen server, does not make a view slow.
    this.#restingUntilMs = performance.now() + Math.min(loaded.busyMs, this.#lastBusyMs);
    this.#lastBusyMs = loaded.busyMs;
    this.#keep(members, loaded, startTick);
    this.#advance();
  }

  /** Drops the members that no node comes for any more. Gives the rest of those that are out of date. */
  #sweep(notBeforeMs: number): Member[] {
    const changedTick = this.#changedTick();
    const nowMs = performance.now();
    const outdated: Member[] = [];
    for (const [key, kept] of this.#kept) {
      if (kept.run.startTick > changedTick && kept.run.asOfMs >= notBeforeMs) continue;
      kept.unclaimedSinceMs ??= nowMs;
      if (nowMs - kept.unclaimedSinceMs > LINGER_MS + 2 * this.plan.definition.throttleMs)
        this.#kept.delete(key);
      else outdated.push(kept.member);
    }
    return outdated;
  }

  #keep(members: readonly Member[], { outcomes, ...rest }: Loaded, startTick: number): Kept[] {
    const run = { ...rest, startTick, endTick: this.followers.tick() };
    return members.map((member, index) => {
      const outcome = outcomes[index] as Kept['outcome'];
      const kept = this.#kept.get(member.key) ?? { member, outcome, run, unclaimedSinceMs: undefined };
      if (kept.run === run) this.#kept.set(member.key, kept);
      else if (kept.run.startTick < startTick) Object.assign(kept, { outcome, run });
      return kept;
    });
  }

  #answer(waiter: Waiter): void {
    const all = waiter.refresh.members.map(({ key }) => this.#kept.get(key) as Kept);
    const runs = [...new Set(all.map(({ run }) => run))];
    for (const kept of all) kept.unclaimedSinceMs = undefined;
    this.#waiters.delete(waiter);
    const leftMs = this.#throttledUntilMs - performance.now();
    waiter.resolve({
      throttledForMs: leftMs > 0 ? leftMs - LEAD_MS : undefined,
      outcomes: all.map(({ outcome }) => outcome),
      asOfMs: Math.min(...runs.map(({ asOfMs }) => asOfMs)),
      busyMs: Math.max(...runs.map(({ busyMs }) => busyMs)),
      fromBackup: runs.some(({ fromBackup }) => fromBackup),
    });
  }
}

function satisfies(kept: Kept | undefined, { refresh, arrivalTick, changedTick }: Waiter): boolean {
  if (!kept || kept.run.startTick < changedTick) return false;
  const { run, outcome } = kept;
  // Whatever two nodes' clocks say, a query that started after the question is recent enough.
  if (run.startTick > arrivalTick) return true;
  // A node that asks again after a failure, or after an answer from the backup, hopes for a better one.
  const isMakeshift = run.fromBackup || outcome instanceof ClientError;
  return run.asOfMs >= refresh.notBeforeMs && (!isMakeshift || run.endTick > arrivalTick);
}
