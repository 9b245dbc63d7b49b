import { EventEmitter, once } from 'node:events';
import type { Sources } from '../analysis/sources.ts';
import {
  type Change,
  type Follower,
  type Following,
  heldError,
  isCoveredBy,
  type NewRows,
} from '../changes/follower.ts';
import type { Params } from '../clickhouse/database.ts';
import { ClientError, toClientError } from '../errors.ts';
import type { Session } from '../guard/session.ts';
import type { ViewMonitor } from '../live/monitor.ts';
import { retryDelayMs } from '../live/schedule.ts';
import { type Scheduled, Scheduler } from '../live/scheduler.ts';
import { SharedCharge } from '../live/shared-charge.ts';
import type { Judge } from '../live/spot-check.ts';
import { Cost, type Observed, type StaleReason } from '../live/status.ts';
import { RefreshTrace } from '../tracing.ts';
import { Chain, type Entry } from './chain.ts';
import { type FeedSource, NO_ROWS, type Origin, type Page } from './feed-source.ts';
import type { FeedState } from './feed-update.ts';
import {
  type Bookmark,
  type BorrowPages,
  Lender,
  type LentPages,
  type PagesRequest,
  takePage,
} from './lending.ts';
import { NewestRows } from './newest-rows.ts';
import { Pace } from './pace.ts';
import { BYTES_PER_KEY, type Position } from './position.ts';
import { sweep } from './sweep.ts';

const THROTTLE_MS = 100;

export interface TailParts {
  readonly following: Following;
  readonly borrow: BorrowPages;
  readonly monitor: ViewMonitor;
}

export interface TailListener {
  readonly clientId: string;
  /** The last entry of the chain that it has had, if it is in the chain. */
  readonly entry: Entry | undefined;
  /** The tail has news. */
  notify(): void;
}

/** Looks for a feed's new rows, once for all its subscribers. It runs from the first of them until the last leaves. */
export class Tail implements Follower, Scheduled, Observed {
  isHeld = false;
  readonly cost = new Cost();
  readonly chain: Chain;
  /** Why the last sweep failed. */
  failure: ClientError | undefined;
  /** As of the head or later. */
  readonly newest = new NewestRows((count) => this.#readNewest(count));
  readonly #listeners = new Set<TailListener>();
  readonly #charge: SharedCharge;
  readonly #scheduler: Scheduler;
  readonly #lender: Lender;
  readonly #events = new EventEmitter().setMaxListeners(0);
  readonly #closed = new AbortController();
  #position: Position;
  #failures = 0;
  #staleReason: StaleReason = 'unanswered';
  /** When the earliest change that no sweep has taken up was heard of. */
  #heardAtMs: number | undefined;
  #pace!: Pace;
  /** How many changes may have concerned it, its start included. */
  #changes = 1;
  #touchedAtMs = 0;
  /** Of the last sweep that worked: the changes that it covered, and what it saw. */
  #swept: { changes: number; isComplete: boolean; signatures?: Session['signatures'] } = {
    changes: 0,
    isComplete: false,
  };
  /** Its place in the owner's chain, while another node sweeps for it. */
  #bookmark: Bookmark | undefined;

  constructor(
    readonly source: FeedSource,
    private readonly key: string,
    private readonly parts: TailParts,
    private readonly onEnd: () => void,
    /** It takes over the subscribers of a feed that a reload has replaced. */
    private readonly isSuccessor = false,
  ) {
    this.chain = new Chain(source.services.settings);
    this.#lender = new Lender(this.chain);
    this.#position = source.position();
    this.#charge = new SharedCharge(source.services.budget, this.#listeners);
    this.#scheduler = new Scheduler(source.services.settings, this);
  }

  get isStale(): boolean {
    return this.chain.head?.update.envelope.stale ?? this.failure !== undefined;
  }

  get whyStale(): StaleReason | undefined {
    return this.isStale ? this.#staleReason : undefined;
  }

  get subscribers(): number {
    return this.#listeners.size;
  }

  get args(): Params {
    return this.source.scope.params;
  }

  add(listener: TailListener): void {
    if (this.#listeners.add(listener).size > 1) return;
    this.#scheduler.apply({ type: 'paused', isPaused: false });
    this.#scheduler.apply({ type: 'due', atMs: performance.now() });
    this.#closed.signal.addEventListener('abort', this.parts.following.follow(this));
  }

  remove(listener: TailListener): void {
    this.#listeners.delete(listener);
    this.#charge.left(listener);
    if (this.#listeners.size > 0) return;
    this.#scheduler.apply({ type: 'paused', isPaused: true });
    this.newest.clear();
    this.#lender.close();
    this.#closed.abort();
    this.onEnd();
  }

  traced(sources: Sources): void {
    this.#pace = new Pace(sources, this.source.scope.params);
  }

  changed({ heardAtMs }: Change): void {
    this.#touchedAtMs = heardAtMs;
    this.#heardAtMs ??= heardAtMs;
    this.#changes++;
    this.#scheduler.apply({ type: 'due', atMs: heardAtMs });
  }

  gotRows(rows: NewRows, change: Change): false {
    const isTouched = this.#pace.isTouchedBy(rows);
    if (isTouched) this.#touchedAtMs = change.heardAtMs;
    if (isTouched && !isCoveredBy(this.#swept.signatures, rows.table, rows.signature)) this.changed(change);
    else this.parts.monitor.skipped(1);
    return false;
  }

  unreachable(): void {
    this.late('unreachable');
  }

  held(isHeld: boolean): void {
    this.isHeld = isHeld;
    this.failure = isHeld ? heldError() : undefined;
    this.#scheduler.apply({ type: 'paused', isPaused: isHeld });
    if (isHeld) this.late('held');
  }

  /** Tells the subscribers that rows may be missing. */
  late(reason: StaleReason = 'overdue'): void {
    if (this.chain.head)
      this.#publish(NO_ROWS, { ...this.chain.head.greeting.envelope, stale: true }, reason);
    else for (const listener of this.#listeners) listener.notify();
  }

  async refresh(): Promise<void> {
    const scheduler = this.#scheduler;
    const trace = RefreshTrace.start(this.source.scope.name, 1, this.#heardAtMs);
    this.#heardAtMs = undefined;
    const isEstablished = this.chain.head !== undefined || this.isSuccessor;
    const session = this.source.open(isEstablished, this.#closed.signal, trace);
    scheduler.apply({ type: 'started', throttleMs: THROTTLE_MS });
    const changes = this.#changes;
    const outcome = await this.#catchUp(session).catch(toClientError);
    scheduler.apply({ type: 'finished', busyMs: session.busyMs });
    if (this.#closed.signal.aborted) return trace?.end();
    this.cost.add(session);
    this.parts.monitor.swept(outcome instanceof ClientError ? outcome : undefined, trace);
    if (outcome instanceof ClientError) return this.#fail(outcome);
    this.failure = undefined;
    this.#failures = 0;
    this.#swept = { changes, isComplete: outcome, signatures: session.signatures };
    this.#events.emit('swept');
    const waitMs = this.#pace.waitMs(outcome, this.#position.size > 0);
    scheduler.apply({ type: 'due', atMs: performance.now() + waitMs });
  }

  /** Answers another node, once a sweep has covered all that this one has heard of. Undefined if that fails. */
  async lend({ after }: PagesRequest, signal: AbortSignal): Promise<LentPages | undefined> {
    const changes = this.#changes;
    const isSettled = (): boolean => this.#swept.changes >= changes || this.failure !== undefined;
    const over = AbortSignal.any([signal, this.#closed.signal]);
    while (!isSettled() && !over.aborted) await once(this.#events, 'swept', { signal: over }).catch(() => {});
    if (!this.chain.head || this.isStale || over.aborted) return undefined;
    return this.#lender.lend(after, this.#swept.isComplete);
  }

  /** Sweeps with no change to call for it, if it is idle. */
  spotCheck(): Judge | undefined {
    const [startMs, bytes] = [performance.now(), this.chain.head?.bytes];
    const isIdle =
      this.#scheduler.schedule.dueMs === Number.POSITIVE_INFINITY && this.#swept.changes === this.#changes;
    if (!isIdle || this.isStale) return undefined;
    this.#bookmark = undefined;
    this.#scheduler.apply({ type: 'due', atMs: performance.now() });
    return () => {
      if (this.#touchedAtMs >= startMs || this.isStale || this.#closed.signal.aborted) return undefined;
      return this.chain.head?.bytes === bytes ? 'same' : 'differs';
    };
  }

  async #readNewest(count: number): Promise<Page> {
    const { source } = this;
    const session = source.open(false, this.#closed.signal);
    const page = await source.pageOf(
      session,
      await source.queries.newest(session, count),
      this.#charge.payer,
    );
    if (session.mayLag && !this.isStale) {
      this.late('lagging');
      this.#scheduler.apply({ type: 'due', atMs: performance.now() });
    }
    return page;
  }

  /** Takes the owner's pages if it has them, and sweeps otherwise. Gives whether no rows are known to be waiting. */
  async #catchUp(session: Session): Promise<boolean> {
    const loan = await this.parts.borrow({ batchKey: this.key, after: this.#bookmark }, this.#closed.signal);
    this.#bookmark = undefined;
    if (!loan?.pages) {
      const isComplete = await this.#sweep(session);
      if (isComplete) this.#bookmark = loan?.head;
      this.#publish(NO_ROWS, this.#stateOf(session));
      return isComplete;
    }
    const origin = { mayLag: false, startedAtMs: Date.parse(loan.asOf) };
    for (const [page, floor] of [...loan.pages, [NO_ROWS, loan.floor] as const]) {
      this.#reserve(page.heapBytes + (this.#position.size + page.keys.length) * BYTES_PER_KEY);
      this.#publish(takePage(this.#position, page, floor), this.#stateOf(origin));
    }
    this.source.listed = this.#position.size;
    this.#bookmark = loan.head;
    return loan.isComplete;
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
    if (!this.chain.head) this.#position = source.position();
    const isComplete = await sweep({
      source,
      session,
      position: this.#position,
      payer: this.#charge.payer,
      reserve: (bytes) => this.#reserve(bytes),
      onPage: this.chain.head && onPage,
    });
    source.listed = this.#position.size;
    return isComplete;
  }

  /** Beside the position and the next page, the tail keeps the chain from its slowest subscriber's entry on. */
  #reserve(bytes: number): void {
    const entries = [...this.#listeners].map(({ entry }) => entry);
    const refusal = this.#charge.resize(bytes + this.chain.bytesFrom([...entries, this.#lender.oldest]));
    if (refusal) throw refusal;
  }

  #fail(error: ClientError): void {
    this.failure = error;
    this.#events.emit('swept');
    this.late(this.isHeld ? 'held' : 'failed');
    if (!this.isHeld && this.#failures === 0) this.source.warn(error);
    const forMs = retryDelayMs(++this.#failures, error.retryAfterMs !== undefined, Math.random());
    this.#scheduler.apply({ type: 'rest', forMs });
    this.#scheduler.apply({ type: 'due', atMs: performance.now() });
  }

  #stateOf(origin: Origin): FeedState {
    const state = this.source.stateOf(this.#position, origin);
    return { ...state, stale: state.stale || this.isHeld };
  }

  #publish(page: Page, state: FeedState, whyStale: StaleReason = this.isHeld ? 'held' : 'lagging'): void {
    this.#staleReason = whyStale;
    if (state.stale) this.parts.monitor.stale(whyStale, this.failure);
    this.newest.clear();
    if (!this.chain.append(page, state, this.#position.mark())) return;
    this.#lender.grew();
    for (const listener of this.#listeners) listener.notify();
  }
}
