import { LRUCache } from 'lru-cache';
import { type Follow, type Follower, heldError } from '../changes/follower.ts';
import { ClientError, toClientError } from '../errors.ts';
import type { Session } from '../guard/session.ts';
import { type BatchUpdate, batchUpdate, type Standing } from './batch-update.ts';
import { type FeedSource, NO_ROWS, type Page } from './feed-source.ts';
import { backOff, pause } from './pause.ts';
import type { Key, Mark, Position } from './position.ts';
import { sweep } from './sweep.ts';

const THROTTLE_MS = 100;
const EVERY_MS = 60_000;
/** For SQL that reads the clock, and while some rows are known to be waiting. */
export const SOON_MS = 1000;
/** A reader may fall this many batches behind, or one result's size, before it is paged from ClickHouse. */
const KEPT_BATCHES = 256;

/** One batch in a chain that grows at its head. Only readers hold older links, so what all have read is freed. */
export interface Link {
  readonly update: BatchUpdate;
  readonly keys: readonly Key[];
  /** Running totals, to tell how far behind a reader is. */
  readonly batches: number;
  readonly bytes: number;
  /** The tail's position after this batch, and what to tell a reader who starts there. Quiet sweeps renew both. */
  mark: Mark;
  greeting: BatchUpdate;
  next?: Link;
}

/** Watches a feed for new rows, once for all its readers. It runs from its first reader until its last leaves. */
export class Tail implements Follower {
  isHeld = false;
  /** Undefined until the tail knows which rows were already there. */
  head: Link | undefined;
  /** Why the last sweep failed. */
  failure: ClientError | undefined;
  readonly #readers = new Set<{ notice(): void }>();
  /** Short-lived, because the tail does not hear when a lookup's table changes. */
  readonly #newest = new LRUCache<number, Promise<Page>>({ max: 4, ttl: SOON_MS });
  readonly #closed = new AbortController();
  #change = new AbortController();
  #position: Position;
  #restMs = 0;
  #lastBusyMs = 0;

  constructor(
    readonly source: FeedSource,
    private readonly follow: Follow,
    private readonly onEnd: () => void,
  ) {
    this.#position = source.position();
  }

  get isStale(): boolean {
    return this.head?.update.envelope.stale ?? this.failure !== undefined;
  }

  add(reader: { notice(): void }): void {
    if (this.#readers.add(reader).size === 1) void this.#run();
  }

  remove(reader: { notice(): void }): void {
    this.#readers.delete(reader);
    if (this.#readers.size > 0) return;
    this.#closed.abort();
    this.changed();
    this.onEnd();
  }

  changed(): void {
    this.#change.abort();
  }

  doubted(): void {
    this.#distrust();
    this.changed();
  }

  held(isHeld: boolean): void {
    this.isHeld = isHeld;
    this.changed();
    if (isHeld) this.#distrust();
  }

  isTooFarAheadOf({ batches, bytes }: Link): boolean {
    const head = this.head as Link;
    const { maxResultBytes } = this.source.services.settings;
    return head.batches - batches > KEPT_BATCHES || head.bytes - bytes > maxResultBytes;
  }

  /** The newest rows, as of the head or later. Readers who ask at one head share the query, and the first pays. */
  async newest(count: number, admit: () => Promise<void>): Promise<Page> {
    const shared = this.#newest.get(count);
    if (shared) {
      return shared.catch((error) => {
        if (error instanceof ClientError && error.code === 'RATE_LIMITED') return this.newest(count, admit);
        throw error;
      });
    }
    const page = admit().then(async () => {
      const session = this.source.open(false, this.#closed.signal);
      const read = await this.source.pageOf(session, await this.source.queries.newest(session, count));
      if (session.fromBackup && !this.isStale) this.doubted();
      return read;
    });
    this.#newest.set(count, page);
    page.catch(() => this.#newest.delete(count));
    return page;
  }

  async #run(): Promise<void> {
    const { signal } = this.#closed;
    const unfollow = this.follow(this.source.plan.sources, this);
    signal.addEventListener('abort', unfollow);
    for (let failures = 0; !signal.aborted; ) {
      // Renewed first, so that a change during the sweep asks for another.
      this.#change = new AbortController();
      try {
        if (this.isHeld) throw heldError();
        const isComplete = await this.#sweep();
        failures = 0;
        await pause(this.#restMs, signal);
        await pause(
          isComplete && !this.source.plan.sources.readsClock ? EVERY_MS : SOON_MS,
          this.#change.signal,
        );
      } catch (cause) {
        if (signal.aborted) return;
        this.failure = toClientError(cause);
        this.#distrust();
        if (!this.isHeld && failures === 0) this.source.warn(this.failure);
        await (this.isHeld
          ? pause(EVERY_MS, this.#change.signal)
          : backOff(this.failure, ++failures, signal));
      }
    }
  }

  async #sweep(): Promise<boolean> {
    const { source } = this;
    const startMs = performance.now();
    const session = source.open(this.head !== undefined, this.#closed.signal);
    const overdue = setTimeout(() => this.#distrust(), source.services.settings.queryTimeoutMs);
    const onPage = (page: Page): void => {
      overdue.refresh();
      this.#publish(page, this.#standing(session));
      if (this.isHeld) throw heldError();
    };
    // The first sweep only learns which rows are already there.
    if (!this.head) this.#position = source.position();
    const isComplete = await sweep({
      source,
      session,
      position: this.#position,
      onPage: this.head && onPage,
    }).finally(() => clearTimeout(overdue));
    this.failure = undefined;
    source.listed = this.#position.size;
    this.#publish(NO_ROWS, this.#standing(session));
    // A slow feed rests as long as it works. One stall does not make it slow.
    const busyMs = Math.min(session.busyMs, this.#lastBusyMs);
    this.#restMs = Math.max(busyMs, startMs + THROTTLE_MS - performance.now());
    this.#lastBusyMs = session.busyMs;
    return isComplete;
  }

  #standing(session: Session): Standing {
    const standing = this.source.standing(this.#position, session);
    return { ...standing, stale: standing.stale || this.isHeld };
  }

  #distrust(): void {
    if (this.head) this.#publish(NO_ROWS, { ...this.head.greeting.envelope, stale: true });
    else for (const reader of this.#readers) reader.notice();
  }

  #publish({ data, keys, bytes }: Page, standing: Standing): void {
    const { head } = this;
    const latest = { mark: this.#position.mark(), greeting: batchUpdate([], standing) };
    this.#newest.clear();
    if (data.length === 0 && head?.update.envelope.stale === standing.stale) {
      Object.assign(head, latest);
      return;
    }
    const totals = { batches: (head?.batches ?? 0) + 1, bytes: (head?.bytes ?? 0) + bytes };
    this.head = { update: batchUpdate(data, standing), keys, ...totals, ...latest };
    if (head) head.next = this.head;
    for (const reader of this.#readers) reader.notice();
  }
}
