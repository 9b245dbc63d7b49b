import { heldError } from '../changes/follower.ts';
import { Mailbox, type Seat, type Update } from '../delivery/mailbox.ts';
import { type ClientError, toClientError } from '../errors.ts';
import { type BatchUpdate, batchUpdate, type Standing } from './batch-update.ts';
import { NO_ROWS, type Page } from './feed-source.ts';
import { backOff, pause } from './pause.ts';
import type { Floor, Key, Mark, Position } from './position.ts';
import { sweep } from './sweep.ts';
import { type Link, SOON_MS, type Tail } from './tail.ts';

export interface ReaderParts {
  /** Lets this reader run queries of its own, or refuses. The function that it gives ends that. */
  admit(): Promise<() => void>;
  onLeave(): void;
}

/**
 * One subscriber. It follows the tail's chain of batches. When it resumes, or falls too far behind, it sweeps
 * ClickHouse itself, a page each time that it reads, and then returns to the chain. Either way a row comes once.
 */
export class Reader implements Seat {
  readonly mailbox = new Mailbox(this);
  readonly #left = new AbortController();
  /** The last link that it has had; or, once that is too far behind, only that link's mark. */
  #link: Link | undefined;
  #mark: Mark | undefined;
  /** Rows that it got by itself, while the tail may still bring them. */
  #own: Position | undefined;
  /** While it works by itself, `take` gives only `pending`. */
  #isAlone = true;
  #pending: Update | undefined;
  #standing: Standing | undefined;
  /** Continues the work that waits for `take` or for the tail. */
  #resume: (() => void) | undefined;
  #release: (() => void) | undefined;

  constructor(
    private readonly tail: Tail,
    private readonly parts: ReaderParts,
  ) {
    tail.add(this);
  }

  /** Starts at the tail, with its newest rows. */
  start(last: number): void {
    void this.#workAlone(async () => {
      const { greeting } = await this.#anchor();
      const { data, keys } = last > 0 ? await this.tail.newest(last, () => this.#admit()) : NO_ROWS;
      for (const key of keys) {
        this.#own ??= this.tail.source.position();
        this.#own.add(key);
      }
      const stale = greeting.envelope.stale || this.tail.isStale;
      await this.#send(last > 0 ? batchUpdate(data, { ...greeting.envelope, stale }) : greeting);
      return true;
    });
  }

  /** Starts from a cursor. */
  resume(floor: Floor): void {
    this.#catchUp(this.tail.source.position(floor));
  }

  take(): Update | undefined {
    const update = this.#isAlone ? this.#pending : this.#nextInChain();
    if (!update) return undefined;
    this.#standing = (update as Partial<BatchUpdate>).envelope ?? this.#standing;
    this.#pending = undefined;
    this.#resume?.();
    return update;
  }

  /** The tail has news. */
  notice(): void {
    if (this.#link && this.tail.isTooFarAheadOf(this.#link)) {
      this.#mark = this.#link.mark;
      this.#link = undefined;
    }
    this.#resume?.();
    this.mailbox.wake();
  }

  leave(): void {
    this.#left.abort();
    this.#link = undefined;
    this.#resume?.();
    this.tail.remove(this);
    this.parts.onLeave();
  }

  #nextInChain(): BatchUpdate | undefined {
    if (this.#mark) {
      const position = this.#own ?? this.tail.source.position();
      position.absorb(this.#mark);
      this.#catchUp(position);
      return undefined;
    }
    while (this.#link?.next) {
      this.#link = this.#link.next;
      const update = this.#own ? this.#withoutOwn(this.#link, this.#own) : this.#link.update;
      if (update.data.length > 0 || update.envelope.stale !== this.#standing?.stale) return update;
    }
    return undefined;
  }

  #withoutOwn({ update, keys, mark }: Link, own: Position): BatchUpdate {
    const data = update.data.filter((_, index) => !own.has(keys[index] as Key));
    own.raise(mark.floor);
    if (own.size === 0 && own.floor.atMs <= mark.floor.atMs) this.#own = undefined;
    return data.length === update.data.length ? update : batchUpdate(data, update.envelope);
  }

  #catchUp(position: Position): void {
    const { source } = this.tail;
    this.#own = position;
    void this.#workAlone(async () => {
      // A sweep that starts after the anchor covers all that the tail had by then, so the chain has the rest.
      const { greeting, mark } = await this.#anchor();
      await this.#admit();
      const session = source.open(this.#standing !== undefined, this.#left.signal);
      const send = ({ data }: Page): Promise<void> =>
        this.#send(batchUpdate(data, source.standing(position, session)));
      const onPage = (page: Page): Promise<void> => send(page).then(() => this.#refuseIfHeld());
      const isComplete = await sweep({ source, session, position, onPage });
      if (this.#standing?.stale !== session.fromBackup) await send(NO_ROWS);
      // Unless the sweep met a replica that lags. Future-dated rows are left out, as they may have been deleted.
      const presentMs = position.floor.atMs + source.plan.definition.graceMs;
      return isComplete && position.keepsUpWith(mark, presentMs + SOON_MS) && !greeting.envelope.stale;
    });
  }

  /** Repeats `work` until it gives true. Meanwhile the client learns of the first failure in each run of them. */
  async #workAlone(work: () => Promise<boolean>): Promise<void> {
    const { signal } = this.#left;
    this.#isAlone = true;
    for (let failures = 0; !signal.aborted; ) {
      try {
        if (await work()) break;
        failures = 0;
        await pause(SOON_MS, signal);
      } catch (cause) {
        const error = toClientError(cause);
        if (!signal.aborted && (failures++ === 0 || this.#standing?.stale === false))
          await this.#report(error);
        await backOff(error, failures, signal);
      }
    }
    this.#release?.();
    this.#release = undefined;
    this.#isAlone = false;
    this.mailbox.wake();
  }

  #report(error: ClientError): Promise<void> {
    // The tail has logged an outage, once for all its readers.
    if (!error.retryAfterMs && error !== this.tail.failure) this.tail.source.warn(error);
    return this.#send(this.#standing ? batchUpdate([], { ...this.#standing, stale: true }) : { error });
  }

  /** Takes up the chain at its head, once there is one. */
  async #anchor(): Promise<Pick<Link, 'greeting' | 'mark'>> {
    const { tail } = this;
    await this.#until(() => tail.head !== undefined || tail.failure !== undefined);
    if (!tail.head) throw tail.failure;
    this.#link = tail.head;
    this.#mark = undefined;
    // Not the link itself: whoever holds one keeps the whole chain after it alive.
    return { greeting: tail.head.greeting, mark: tail.head.mark };
  }

  async #admit(): Promise<void> {
    this.#refuseIfHeld();
    this.#release ??= await this.parts.admit();
  }

  #refuseIfHeld(): void {
    if (this.tail.isHeld) throw heldError();
  }

  #send(update: Update): Promise<void> {
    this.#pending = update;
    this.mailbox.wake();
    return this.#until(() => this.#pending === undefined);
  }

  async #until(condition: () => boolean): Promise<void> {
    while (!condition() && !this.#left.signal.aborted) {
      await new Promise<void>((resolve) => {
        this.#resume = resolve;
      });
    }
    this.#resume = undefined;
  }
}
