import { setTimeout as sleep } from 'node:timers/promises';
import type { Charge } from '../budget.ts';
import { heldError } from '../changes/follower.ts';
import { type ClientError, toClientError } from '../errors.ts';
import { Mailbox, type Update, type UpdateSource } from '../live/mailbox.ts';
import { retryDelayMs } from '../live/schedule.ts';
import { ChainCursor, type Entry } from './chain.ts';
import { NO_ROWS, type Page } from './feed-source.ts';
import { type FeedState, type FeedUpdate, feedUpdate } from './feed-update.ts';
import { SOON_MS } from './pace.ts';
import { BYTES_PER_KEY, type Floor, type Mark, type Position, sizeOf } from './position.ts';
import { sweep } from './sweep.ts';
import type { Tail, TailListener } from './tail.ts';

export interface SubscriberParts {
  /** Lets this subscriber run queries of its own, or refuses. The function that it gives ends that. */
  admit(isMoving: boolean): Promise<() => void>;
  onLeave(): void;
}

/** What a subscriber has while it reads from ClickHouse by itself. */
interface CatchUp {
  /** Continues the work, which waits for the client to read or for the tail to start. */
  resume?: () => void;
  /** Ends its admission. */
  release?: () => void;
}

/** The rows that a client had been given when its subscription ended. */
export interface Progress {
  readonly columns: readonly string[];
  readonly marks: readonly Mark[];
}

export class FeedMailbox extends Mailbox {
  /** Set when it closes, unless the client was never told where it started. A reloaded feed goes on from there. */
  progress: Progress | undefined;
}

/**
 * One subscription to a feed. It follows the tail's chain. When it starts, resumes or falls too far behind, it
 * first catches up by itself, a page each time that the client reads. `feed.ts` says why a row comes once.
 */
export class FeedSubscriber implements UpdateSource, TailListener {
  readonly mailbox = new FeedMailbox(this);
  readonly #left = new AbortController();
  readonly #cursor = new ChainCursor();
  /** For what it keeps apart from the tail: its own page and its own position. */
  readonly #charge: Charge;
  /** Undefined while it follows the chain. */
  #catchUp: CatchUp | undefined;
  /** What the client gets before anything from the chain. */
  #outbox: Update | undefined;
  /** What the client was last told. */
  #state: FeedState | undefined;
  /** While it catches up: its position after the last page that the client took, and after the one in the outbox. */
  #taken: readonly Mark[] = [];
  #offered: readonly Mark[] | undefined;
  /** Until it has caught up after a reload. */
  #isMoving = false;

  constructor(
    readonly clientId: string,
    private readonly tail: Tail,
    private readonly parts: SubscriberParts,
  ) {
    this.#charge = tail.source.services.budget.charge(clientId, 0);
    tail.add(this);
  }

  get entry(): Entry | undefined {
    const { place } = this.#cursor;
    return place.kind === 'in chain' ? place.entry : undefined;
  }

  /** Starts at the tail, with its newest rows. */
  start(last: number): void {
    void this.#catchUpBy(async () => {
      const { greeting, mark } = await this.#joinChain();
      const page = last > 0 ? await this.tail.newest.get(last, () => this.#admit()) : NO_ROWS;
      this.#reserve(page.heapBytes + page.keys.length * BYTES_PER_KEY);
      for (const key of page.keys) {
        this.#cursor.own ??= this.tail.source.position();
        this.#cursor.own.add(key);
      }
      const stale = greeting.envelope.stale || this.tail.isStale;
      const update = last > 0 ? feedUpdate(page, { ...greeting.envelope, stale }) : greeting;
      await this.#send(update, this.#withOwn(mark));
      return true;
    });
  }

  /** Starts from a cursor. */
  resume(floor: Floor): void {
    this.#sweepFrom(this.tail.source.position(floor));
  }

  /** Goes on where a subscription to the feed's previous definition ended. With other cursor columns, rows may repeat. */
  takeOver({ columns, marks }: Progress): void {
    const { source } = this.tail;
    const position = source.position();
    for (const mark of marks) {
      if (String(columns) === String(source.scope.columns)) position.absorb(mark);
      else position.raise({ atMs: mark.floor.atMs });
    }
    this.#isMoving = true;
    this.#sweepFrom(position);
  }

  take(): Update | undefined {
    const update = this.#outbox ?? (this.#catchUp ? undefined : this.#nextInChain());
    if (!update) return undefined;
    const { envelope, notice } = update as Partial<FeedUpdate>;
    this.#state = envelope ?? this.#state;
    this.#outbox = notice;
    this.#taken = this.#offered ?? this.#taken;
    this.#offered = undefined;
    this.#catchUp?.resume?.();
    return update;
  }

  notify(): void {
    const { entry } = this;
    if (entry && this.tail.chain.isTooFarAheadOf(entry)) {
      this.#cursor.place = { kind: 'behind', mark: entry.mark };
      // The mark keeps keys alive that the tail will forget. The client can resume from its cursor instead.
      const refusal = this.#charge.replace(
        (sizeOf(entry.mark) + (this.#cursor.own?.size ?? 0)) * BYTES_PER_KEY,
      );
      if (refusal) this.mailbox.close(refusal);
    }
    this.#catchUp?.resume?.();
    this.mailbox.wake();
  }

  leave(): void {
    this.mailbox.progress = this.#progress();
    this.#left.abort();
    this.#cursor.place = { kind: 'outside' };
    this.#charge.release();
    this.#catchUp?.resume?.();
    this.tail.remove(this);
    this.parts.onLeave();
  }

  #progress(): Progress | undefined {
    const { place } = this.#cursor;
    const inChain =
      place.kind === 'in chain' ? place.entry.mark : place.kind === 'behind' ? place.mark : undefined;
    const marks = this.#catchUp ? this.#taken : this.#withOwn(inChain);
    return marks.length > 0 ? { columns: this.tail.source.scope.columns, marks } : undefined;
  }

  #withOwn(inChain: Mark | undefined): Mark[] {
    return [inChain, this.#cursor.own?.mark()].filter((mark) => mark !== undefined);
  }

  #nextInChain(): FeedUpdate | undefined {
    const { place, own } = this.#cursor;
    if (place.kind === 'behind') {
      const position = own ?? this.tail.source.position();
      position.absorb(place.mark);
      this.#sweepFrom(position);
      return undefined;
    }
    const update = this.#cursor.next(this.#state);
    if (own) this.#charge.replace((this.#cursor.own?.size ?? 0) * BYTES_PER_KEY);
    return update;
  }

  #sweepFrom(position: Position): void {
    const { source } = this.tail;
    this.#cursor.own = position;
    this.#taken = [position.mark()];
    void this.#catchUpBy(async () => {
      const { greeting, mark } = await this.#joinChain();
      await this.#admit();
      const session = source.open(this.#isMoving || this.#state !== undefined, this.#left.signal);
      const send = (page: Page): Promise<void> =>
        this.#send(feedUpdate(page, source.stateOf(position, session)), [position.mark()]);
      const reserve = (bytes: number): void => this.#reserve(bytes);
      const isComplete = await sweep({
        source,
        session,
        position,
        payer: this.clientId,
        reserve,
        onPage: send,
      });
      if (this.#state?.stale !== session.mayLag) await send(NO_ROWS);
      // A replica that lags may have had fewer rows than the tail. Future-dated rows do not count: they may be deleted.
      const presentMs = position.floor.atMs + source.plan.definition.graceMs;
      return isComplete && position.keepsUpWith(mark, presentMs + SOON_MS) && !greeting.envelope.stale;
    });
  }

  /** Repeats `work` until it gives true. Meanwhile the client learns of the first failure in each run of them. */
  async #catchUpBy(work: () => Promise<boolean>): Promise<void> {
    const { signal } = this.#left;
    const pause = (forMs: number): Promise<void> => sleep(forMs, undefined, { signal }).catch(() => {});
    this.#catchUp = {};
    for (let failures = 0; !signal.aborted;) {
      try {
        if (await work()) break;
        failures = 0;
        await pause(SOON_MS);
      } catch (cause) {
        const error = toClientError(cause);
        if (!signal.aborted && (failures++ === 0 || this.#state?.stale === false)) await this.#report(error);
        await pause(retryDelayMs(failures, error.retryAfterMs !== undefined, Math.random()));
      }
    }
    this.#catchUp.release?.();
    this.#catchUp = undefined;
    this.#taken = [];
    this.#isMoving = false;
    if (this.entry) this.#charge.replace((this.#cursor.own?.size ?? 0) * BYTES_PER_KEY);
    this.mailbox.wake();
  }

  #report(error: ClientError): Promise<void> {
    // The tail has logged an outage, once for all its subscribers.
    if (!error.retryAfterMs && error !== this.tail.failure) this.tail.source.warn(error);
    return this.#send(this.#state ? feedUpdate(NO_ROWS, { ...this.#state, stale: true }) : { error });
  }

  /** Takes its place at the head of the chain, once there is one. */
  async #joinChain(): Promise<Pick<Entry, 'greeting' | 'mark'>> {
    const { tail } = this;
    await this.#until(() => tail.chain.head !== undefined || tail.failure !== undefined);
    if (!tail.chain.head) throw tail.failure;
    this.#cursor.place = { kind: 'in chain', entry: tail.chain.head };
    // Not the entry itself, which would keep the whole chain after it alive.
    return { greeting: tail.chain.head.greeting, mark: tail.chain.head.mark };
  }

  async #admit(): Promise<void> {
    if (this.tail.isHeld) throw heldError();
    const catchUp = this.#catchUp as CatchUp;
    catchUp.release ??= await this.parts.admit(this.#isMoving);
  }

  #reserve(bytes: number): void {
    const refusal = this.#charge.replace(bytes);
    if (refusal) throw refusal;
  }

  /** Resolves once the client has taken it. `marks` say what the client then has. */
  async #send(update: Update, marks?: readonly Mark[]): Promise<void> {
    this.#outbox = update;
    this.#offered = marks;
    this.mailbox.wake();
    await this.#until(() => this.#outbox === undefined);
  }

  async #until(condition: () => boolean): Promise<void> {
    while (!condition() && !this.#left.signal.aborted) {
      await new Promise<void>((resolve) => {
        (this.#catchUp as CatchUp).resume = resolve;
      });
    }
  }
}
