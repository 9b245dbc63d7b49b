import { LRUCache } from 'lru-cache';
import { type Change, type Follow, type Follower, heldError } from '../changes/follower.ts';
import { ClientError, toClientError } from '../errors.ts';
import type { Session } from '../guard/session.ts';
import { retryDelayMs } from '../live/schedule.ts';
import { type Scheduled, Scheduler } from '../live/scheduler.ts';
import { SharedCharge } from '../live/shared-charge.ts';
import type { Entry } from './chain.ts';
import { type FeedSource, NO_ROWS, type Page } from './feed-source.ts';
import { type FeedState, feedUpdate } from './feed-update.ts';
import type { Position } from './position.ts';
import { sweep } from './sweep.ts';

const THROTTLE_MS = 100;
const EVERY_MS = 60_000;
/** For SQL that reads the clock, and while some rows are known to be waiting. */
export const SOON_MS = 1000;
/** A subscriber may fall this many updates behind, or this much memory, before it must catch up by itself. */
const KEPT_UPDATES = 256;
const KEPT_BYTES = 32 * 2 ** 20;
/** A larger page of the newest rows is shared only by those who ask while it is being read. */
const CACHED_PAGE_BYTES = 2 ** 20;

export interface TailListener {
  readonly clientId: string;
  /** The last entry of the chain that it has had, if it is in the chain. */
  readonly entry: Entry | undefined;
  /** The tail has news. */
  notify(): void;
}

/** Looks for a feed's new rows, once for all its subscribers. It runs from the first of them until the last leaves. */
export class Tail implements Follower, Scheduled {
  isHeld = false;
  /** Undefined until the tail knows which rows were already there. */
  head: Entry | undefined;
  /** Why the last sweep failed. */
  failure: ClientError | undefined;
  readonly #listeners = new Set<TailListener>();
  readonly #charge: SharedCharge;
  readonly #scheduler: Scheduler;
  /** Short-lived, because the tail does not hear when a lookup's table changes. */
  readonly #newest = new LRUCache<number, Promise<Page>>({ max: 4, ttl: SOON_MS, ttlAutopurge: true });
  readonly #closed = new AbortController();
  #position: Position;
  #failures = 0;

  constructor(
    readonly source: FeedSource,
    private readonly follow: Follow,
    private readonly onEnd: () => void,
  ) {
    this.#position = source.position();
    this.#charge = new SharedCharge(source.services.budget, this.#listeners);
    this.#scheduler = new Scheduler(source.services.settings, this);
  }

  get isStale(): boolean {
    return this.head?.update.envelope.stale ?? this.failure !== undefined;
  }

  add(listener: TailListener): void {
    if (this.#listeners.add(listener).size > 1) return;
    this.#scheduler.apply({ type: 'paused', isPaused: false });
    this.#scheduler.apply({ type: 'due', atMs: performance.now() });
    this.#closed.signal.addEventListener('abort', this.follow(this.source.plan.sources, this));
  }

  remove(listener: TailListener): void {
    this.#listeners.delete(listener);
    this.#charge.left(listener);
    if (this.#listeners.size > 0) return;
    this.#scheduler.apply({ type: 'paused', isPaused: true });
    this.#newest.clear();
    this.#closed.abort();
    this.onEnd();
  }

  changed({ heardAtMs }: Change): void {
    this.#scheduler.apply({ type: 'due', atMs: heardAtMs });
  }

  unreachable(): void {
    this.late();
  }

  held(isHeld: boolean): void {
    this.isHeld = isHeld;
    this.failure = isHeld ? heldError() : undefined;
    this.#scheduler.apply({ type: 'paused', isPaused: isHeld });
    if (isHeld) this.late();
  }

  /** Tells the subscribers that rows may be missing. */
  late(): void {
    if (this.head) this.#publish(NO_ROWS, { ...this.head.greeting.envelope, stale: true });
    else for (const listener of this.#listeners) listener.notify();
  }

  async refresh(): Promise<void> {
    const scheduler = this.#scheduler;
    const session = this.source.open(this.head !== undefined, this.#closed.signal);
    scheduler.apply({ type: 'started', throttleMs: THROTTLE_MS });
    const outcome = await this.#sweep(session).catch(toClientError);
    scheduler.apply({ type: 'finished', busyMs: session.busyMs });
    if (this.#closed.signal.aborted) return;
    if (outcome instanceof ClientError) return this.#fail(outcome);
    this.failure = undefined;
    this.#failures = 0;
    this.#publish(NO_ROWS, this.#stateOf(session));
    const waitMs = outcome && !this.source.plan.sources.readsClock ? EVERY_MS : SOON_MS;
    scheduler.apply({ type: 'due', atMs: performance.now() + waitMs });
  }

  isTooFarAheadOf({ count, bytes }: Entry): boolean {
    const head = this.head as Entry;
    const keptBytes = Math.min(KEPT_BYTES, 3 * this.source.services.settings.maxResultBytes);
    return head.count - count > KEPT_UPDATES || (head.count - count > 1 && head.bytes - bytes > keptBytes);
  }

  /** The newest rows, as of the head or later. Subscribers who ask at one head share the query, and the first pays. */
  async newest(count: number, admit: () => Promise<void>): Promise<Page> {
    const shared = this.#newest.get(count);
    if (shared) {
      return shared.catch((error) => {
        if (error instanceof ClientError && error.code === 'RATE_LIMITED') return this.newest(count, admit);
        throw error;
      });
    }
    const page = admit().then(async () => {
      const { source } = this;
      const session = source.open(false, this.#closed.signal);
      const read = await source.pageOf(
        session,
        await source.queries.newest(session, count),
        this.#charge.payer,
      );
      if (session.fromBackup && !this.isStale) {
        this.late();
        this.#scheduler.apply({ type: 'due', atMs: performance.now() });
      }
      return read;
    });
    const forget = (): void => void this.#newest.delete(count);
    this.#newest.set(count, page);
    page.then(({ heapBytes }) => heapBytes > CACHED_PAGE_BYTES && forget(), forget);
    return page;
  }

  async #sweep(session: Session): Promise<boolean> {
    const { source } = this;
    const refusal = this.#charge.refusal();
    if (refusal) throw refusal;
    const onPage = (page: Page): void => {
      this.#scheduler.apply({ type: 'progressed' });
      this.#publish(page, this.#stateOf(session));
    };
    // The first sweep only learns which rows are already there.
    if (!this.head) this.#position = source.position();
    const isComplete = await sweep({
      source,
      session,
      position: this.#position,
      payer: this.#charge.payer,
      reserve: (bytes) => this.#reserve(bytes),
      onPage: this.head && onPage,
    });
    source.listed = this.#position.size;
    return isComplete;
  }

  /** Beside the position and the next page, the tail keeps the chain from its slowest subscriber's entry on. */
  #reserve(bytes: number): void {
    let oldest = this.head;
    for (const { entry } of this.#listeners)
      if (entry && oldest && entry.count < oldest.count) oldest = entry;
    const chainBytes = oldest ? (this.head as Entry).bytes - oldest.bytes + oldest.page.heapBytes : 0;
    const refusal = this.#charge.resize(bytes + chainBytes);
    if (refusal) throw refusal;
  }

  #fail(error: ClientError): void {
    this.failure = error;
    this.late();
    if (!this.isHeld && this.#failures === 0) this.source.warn(error);
    const forMs = retryDelayMs(++this.#failures, error.retryAfterMs !== undefined, Math.random());
    this.#scheduler.apply({ type: 'rest', forMs });
    this.#scheduler.apply({ type: 'due', atMs: performance.now() });
  }

  #stateOf(session: Session): FeedState {
    const state = this.source.stateOf(this.#position, session);
    return { ...state, stale: state.stale || this.isHeld };
  }

  #publish(page: Page, state: FeedState): void {
    const { head } = this;
    const latest = { mark: this.#position.mark(), greeting: feedUpdate(NO_ROWS, state) };
    this.#newest.clear();
    if (page === NO_ROWS && head?.update.envelope.stale === state.stale) {
      Object.assign(head, latest);
      return;
    }
    const totals = { count: (head?.count ?? 0) + 1, bytes: (head?.bytes ?? 0) + page.heapBytes };
    this.head = {
      update: feedUpdate(page, state),
      page,
      ...totals,
      ...latest,
    };
    if (head) head.next = this.head;
    for (const listener of this.#listeners) listener.notify();
  }
}
