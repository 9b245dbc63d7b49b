import type { ClientError } from '../errors.ts';
import type { Instance, Listener, Moment } from './instance.ts';
import { Mailbox, type Update, type UpdateSource } from './mailbox.ts';

/** Nobody is kept waiting longer than this for the throttle, if there is a result to give. */
const LONGEST_THROTTLE_WAIT_MS = 1000;

/** A `query` leaves after one update, and never takes an outdated result as fresh. `diffs` takes diffs where it can. */
export type Manner = 'query' | 'results' | 'diffs';

/** One client's subscription to an instance. */
export class Subscriber implements Listener, UpdateSource {
  readonly mailbox = new Mailbox(this);
  /** It takes nothing until the instance has caught up with this, or is not about to. */
  #waitsFor: Moment | undefined;
  #takesAsStale = false;
  #lastFailure: Update | undefined;
  #lastVersion: number | undefined;
  #wasStale = false;

  constructor(
    readonly clientId: string,
    private readonly instance: Instance,
    private readonly manner: Manner,
    now: Moment,
    private readonly onLeave: (instance: Instance, listener: Listener) => void,
  ) {
    // A subscription may start from what the others have, as the next result is on its way to them all.
    const joinsOthers = manner !== 'query' && instance.isWatched && instance.hasAnswer;
    this.#waitsFor = joinsOthers ? undefined : instance.momentOf(now);
  }

  get isQuery(): boolean {
    return this.manner === 'query';
  }

  get hasNews(): boolean {
    const { result, failure } = this.instance;
    if (this.#waitsFor && !this.#stopWaiting(this.#waitsFor)) return false;
    if (!result) return this.#lastFailure !== failure;
    // A mark that has come and gone since its last update is no news.
    return result.facts.contentVersion > (this.#lastVersion ?? 0) || result.facts.stale !== this.#wasStale;
  }

  notify(): void {
    if (this.hasNews) this.mailbox.wake();
  }

  take(): Update | undefined {
    if (!this.hasNews) return undefined;
    const { result, failure } = this.instance;
    if (!result) {
      this.#lastFailure = failure;
      return failure;
    }
    const lastVersion = this.#lastVersion;
    this.#lastVersion = result.facts.version;
    this.#wasStale = result.facts.stale;
    return (this.#takesAsStale ? result.asStale : result).after(
      this.manner === 'diffs' ? lastVersion : undefined,
    );
  }

  close(error: ClientError): void {
    this.mailbox.close(error);
  }

  leave(): void {
    this.onLeave(this.instance, this);
  }

  #stopWaiting(moment: Moment): boolean {
    const { instance } = this;
    if (!instance.hasAnswer) return false;
    if (!instance.covers(moment)) {
      const { whyStuck, throttledForMs } = instance.group;
      if (!whyStuck && throttledForMs <= LONGEST_THROTTLE_WAIT_MS) return false;
      if (whyStuck) instance.markStale(whyStuck);
      this.#takesAsStale = this.isQuery;
    }
    this.#waitsFor = undefined;
    return true;
  }
}
