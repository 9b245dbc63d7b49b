import { randomBytes } from 'node:crypto';
import type { Budget } from '../budget.ts';
import type { Change } from '../changes/follower.ts';
import type { Params } from '../clickhouse/database.ts';
import { ClientError } from '../errors.ts';
import { type Content, heapBytesOf, rowCountOf } from '../loaders/content.ts';
import type { Member } from '../loaders/loader.ts';
import { Basis } from './basis.ts';
import { indexRows, isSameContent } from './compare.ts';
import type { Update } from './mailbox.ts';
import { Result } from './result.ts';
import { SharedCharge } from './shared-charge.ts';
import { Cost, type Observed, type StaleReason } from './status.ts';
import type { RefreshUnit } from './unit.ts';

/** An instance with its group and schedule, but for its arguments and its result. */
const INSTANCE_BYTES = 1024;
/** Arguments are kept as values, and in two keys. */
const BYTES_PER_KEY_CHARACTER = 6;
/** Each value that it has looked up is kept, to tell which changes concern it. */
const BYTES_PER_LOOKUP = 64;

/**
 * A point in a view's history. Ticks order a view's changes and the starts of its refreshes: each has a
 * higher one than all before it.
 */
export interface Moment {
  /** The tick of the last change that concerns the whole view, or the one instance that the moment is for. */
  readonly changedTick: number;
  /** The monotonic time. */
  readonly atMs: number;
}

/** A subscriber, a query or another node that is waiting for an instance's results. */
export interface Listener {
  readonly clientId: string | undefined;
  /** It leaves after one result. */
  readonly isQuery: boolean;
  /** The instance may have news. */
  notify(): void;
  close(error: ClientError): void;
}

/** As much of an instance's group as its listeners ask about. */
export interface Placement {
  readonly label: string;
  /** Why no fresh result is on its way, if none is. */
  readonly whyStuck: 'held' | 'overdue' | undefined;
  readonly throttledForMs: number;
  readonly usualBusyMs: number;
  watch(instance: Instance): void;
  unwatch(): void;
  changed(change: Change): void;
  hurry(): void;
  plan(instances: readonly Instance[]): void;
  delete(instance: Instance): void;
}

/** What an instance needs of its view. */
export interface InstanceHost {
  readonly unit: RefreshUnit;
  readonly budget: Budget;
  /** A first result's version is higher than this. */
  readonly baseVersion: number;
  readonly monitor: { stale(reason: StaleReason, error?: ClientError): void };
}

/** A view with its arguments bound: its latest result, and who is waiting for the next. */
export class Instance implements Observed {
  readonly listeners = new Set<Listener>();
  readonly charge: SharedCharge;
  readonly basis = new Basis();
  readonly cost = new Cost();
  /** Set by the group that takes it in. */
  group!: Placement;
  result: Result | undefined;
  /** What subscribers get while there has never been a result. */
  failure: Update | undefined;
  /** Why the last refresh gave nothing, if it did not. */
  error: ClientError | undefined;
  /** Refreshes in a row that gave no fresh result. */
  failures = 0;
  /** The tick at which the last finished refresh started. */
  startedTick = 0;
  /** It needs a refresh that starts after this tick, whatever the throttle says. */
  urgentTick = 0;
  /** When the next refresh is due even without a change: a boundary of the clock, or a retry. */
  expiresAtMs = 0;
  /** The `id` of another node's instance that gave the last result; `NO_SOURCE` if none did; undefined before the first. */
  source: string | undefined;
  /** Another node has subscribers for it, and will ask for its next result. */
  isLent = false;
  #id: string | undefined;
  #staleReason: StaleReason | undefined;

  /** `keyLength` is the length of all that names it. */
  constructor(
    private readonly host: InstanceHost,
    /** All but the `batchBy` one. */
    readonly params: Params,
    readonly member: Member,
    private readonly keyLength: number,
  ) {
    this.charge = new SharedCharge(host.budget, this.listeners);
  }

  /** Tells it from its like on other nodes, and from one that replaces it. Its results never go backwards. */
  get id(): string {
    this.#id ??= randomBytes(9).toString('base64');
    return this.#id;
  }

  get isWatched(): boolean {
    return this.listeners.size > 0;
  }

  get subscribers(): number {
    return this.listeners.size;
  }

  get whyStale(): StaleReason | undefined {
    if (!this.isWatched) return undefined;
    if (this.result) return this.result.facts.stale ? this.#staleReason : undefined;
    return this.failure && (this.#staleReason === 'held' ? 'held' : 'unanswered');
  }

  get args(): Params {
    const { batchBy } = this.host.unit;
    return batchBy ? { ...this.params, [batchBy]: this.member.batchValue as string } : this.params;
  }

  get isUrgent(): boolean {
    return this.startedTick <= this.urgentTick;
  }

  /** Its last refresh gave a result, which has not been marked stale. */
  get isFresh(): boolean {
    return this.result?.facts.stale === false && !this.error;
  }

  get hasAnswer(): boolean {
    return this.result !== undefined || this.failure !== undefined;
  }

  /** The memory that it keeps, roughly. */
  get bytes(): number {
    return this.#bytesWith(this.result?.facts.content);
  }

  /** Whether the last refresh took in all that had happened by that moment. */
  covers({ changedTick, atMs }: Moment): boolean {
    return this.startedTick > changedTick && this.expiresAtMs > atMs && !this.isUrgent;
  }

  /** The view's moment, with the changes that concern only this instance. */
  momentOf(now: Moment): Moment {
    const { touchedTick } = this.basis;
    return touchedTick > now.changedTick ? { changedTick: touchedTick, atMs: now.atMs } : now;
  }

  /** While the clock is being asked about it, only a change makes it need a refresh. */
  needsRefresh(now: Moment): boolean {
    return !this.covers(this.momentOf(this.basis.review ? { ...now, atMs: Number.NEGATIVE_INFINITY } : now));
  }

  /** Takes in what a refresh gave. If that is no use, `error` says why afterwards. */
  accept(outcome: Content | ClientError, asOf: string, whyStale?: StaleReason): void {
    this.error =
      outcome instanceof ClientError ? outcome : this.#acceptContent(outcome, asOf, whyStale !== undefined);
    if (this.error) this.markStale('failed', this.error);
    else if (whyStale) this.markStale(whyStale);
  }

  /** Says that the result may be out of date. Without a result, subscribers get `error` if there is one. */
  markStale(reason: StaleReason, error?: ClientError): void {
    this.#staleReason = reason;
    if (this.result?.facts.stale === false) this.result = this.result.marked(true);
    else if (!this.result && error && error.code !== this.failure?.error?.code) this.failure = { error };
    if (this.result && this.isWatched) this.host.monitor.stale(reason, error);
  }

  /** Before a first query: ends the subscriptions now if the result would be refused anyway. */
  closeIfUnaffordable(): void {
    const refusal = !this.result && this.charge.refusal();
    if (refusal) this.close(refusal);
  }

  notify(): void {
    for (const listener of this.listeners) listener.notify();
  }

  close(error: ClientError): void {
    for (const listener of this.listeners) listener.close(error);
  }

  #acceptContent(content: Content, asOf: string, stale: boolean): ClientError | undefined {
    const { result } = this;
    if (result && isSameContent(result.facts.content, content, this.host.unit)) {
      if (result.facts.stale === stale) result.confirm(asOf);
      else this.result = result.marked(stale, asOf);
      return undefined;
    }
    const refusal = this.charge.resize(this.#bytesWith(content));
    if (refusal && !result) this.close(refusal);
    const index = refusal ?? (this.host.unit.key && indexRows(content.value, this.host.unit.key));
    if (index instanceof ClientError) return index;
    const version = (result?.facts.version ?? this.host.baseVersion) + 1;
    this.result = new Result({
      version,
      contentVersion: version,
      stale,
      asOf,
      content,
      index,
      baseIndex: result?.facts.index,
    });
    this.failure = undefined;
    return undefined;
  }

  #bytesWith(content: Content | undefined): number {
    // A keyed view also keeps the rows of the version before, for its diff.
    const resultBytes = content
      ? heapBytesOf(content.json.length, rowCountOf(content)) * (this.host.unit.key ? 2 : 1)
      : 0;
    const lookedUp = Object.values(content?.lookedUp ?? {}).reduce((sum, { length }) => sum + length, 0);
    return (
      INSTANCE_BYTES + BYTES_PER_KEY_CHARACTER * this.keyLength + resultBytes + BYTES_PER_LOOKUP * lookedUp
    );
  }
}

/** Equal to no instance's id. */
export const NO_SOURCE = '';
