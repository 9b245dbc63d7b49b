import { Mailbox, type Seat, type Update } from '../delivery/mailbox.ts';
import { ClientError } from '../errors.ts';
import type { Content, Member } from '../loaders/loader.ts';
import type { ViewPlan } from '../plans/plan.ts';
import { indexRows, isSameContent } from './compare.ts';
import { Result } from './result.ts';

/** A point in a view's history: how many changes it had seen, and the monotonic time. */
export interface Moment {
  readonly epoch: number;
  readonly atMs: number;
}

/** One subscriber's place. A query is a subscriber who leaves after one update. */
class InstanceSeat implements Seat {
  readonly mailbox = new Mailbox(this);
  /** Nothing is taken until the instance has caught up with this. */
  waitsFor: Moment | undefined;
  #taken: Update | undefined;
  #heldVersion: number | undefined;

  constructor(
    private readonly instance: Instance,
    private readonly takesDiffs: boolean,
  ) {}

  get hasNews(): boolean {
    const { result, failure } = this.instance;
    if (this.waitsFor) return false;
    return result ? this.#heldVersion !== result.facts.version : this.#taken !== failure;
  }

  take(): Update | undefined {
    const { result, failure } = this.instance;
    if (!this.hasNews) return undefined;
    if (!result) {
      this.#taken = failure;
      return failure;
    }
    const held = this.#heldVersion;
    this.#heldVersion = result.facts.version;
    return result.after(this.takesDiffs ? held : undefined);
  }

  leave(): void {
    this.instance.seats.delete(this);
    if (this.instance.seats.size === 0) this.instance.onEmpty();
  }
}

/** A view with its arguments bound: its latest result, and who is waiting for the next. */
export class Instance {
  readonly seats = new Set<InstanceSeat>();
  result: Result | undefined;
  /** What subscribers get while there has never been a result. */
  failure: Update | undefined;
  /** Refreshes in a row that gave nothing to vouch for. */
  failures = 0;
  /** The view's epoch when the last finished refresh started; -1 before the first. */
  epoch = -1;
  /** When the next refresh is due even without a change: a boundary of the clock, or a retry. */
  expiresAtMs = 0;

  constructor(
    private readonly plan: ViewPlan,
    readonly member: Member,
    readonly onEmpty: () => void,
  ) {}

  get hasAnswer(): boolean {
    return this.result !== undefined || this.failure !== undefined;
  }

  covers({ epoch, atMs }: Moment): boolean {
    return this.epoch >= epoch && this.expiresAtMs > atMs;
  }

  seat(takesDiffs: boolean, waitsFor: Moment | undefined): Mailbox {
    const seat = new InstanceSeat(this, takesDiffs);
    seat.waitsFor = waitsFor;
    this.seats.add(seat);
    return seat.mailbox;
  }

  /** Takes in what a refresh gave. Returns why it was no use, if it was not. */
  accept(outcome: Content | ClientError, asOf: string, stale: boolean): ClientError | undefined {
    if (outcome instanceof ClientError) return this.#fail(outcome);
    const last = this.result?.facts;
    if (last && isSameContent(last.content, outcome, this.plan.orderMatters)) {
      if (last.stale === stale) this.result?.confirm(asOf);
      else
        this.result = new Result({ ...last, version: last.version + 1, stale, asOf, baseIndex: last.index });
      return undefined;
    }
    const { key } = this.plan.definition;
    const index = key && indexRows(outcome.value, key);
    if (index instanceof ClientError) return this.#fail(index);
    const version = (last?.version ?? 0) + 1;
    this.result = new Result({ version, stale, asOf, content: outcome, index, baseIndex: last?.index });
    this.failure = undefined;
    return undefined;
  }

  /** Says that the result cannot be vouched for. Without one, subscribers get `error` if there is one. */
  distrust(error?: ClientError): void {
    const last = this.result?.facts;
    if (last && !last.stale) {
      this.result = new Result({ ...last, version: last.version + 1, stale: true, baseIndex: last.index });
    } else if (!last && error && error.code !== this.failure?.error?.code) {
      this.failure = { error };
    }
  }

  /** Wakes the subscribers. Those who wait for a later refresh go on waiting, unless told to `giveUp`. */
  wake(giveUp: boolean): void {
    if (!this.hasAnswer) return;
    for (const seat of this.seats) {
      if (seat.waitsFor && (giveUp || this.covers(seat.waitsFor))) seat.waitsFor = undefined;
      if (seat.hasNews) seat.mailbox.wake();
    }
  }

  #fail(error: ClientError): ClientError {
    this.distrust(error);
    return error;
  }
}
