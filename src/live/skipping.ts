import type { Footprint, Read } from '../analysis/footprint.ts';
import { blindEveryMs, defaultEveryMs, type Sources } from '../analysis/sources.ts';
import type { Clock, Outlook } from '../changes/clock.ts';
import { ALL_TIME, hullOf, type KeyValues, valuesOf } from '../changes/extent.ts';
import { isCoveredBy, type NewRows, timesOf } from '../changes/follower.ts';
import type { Params } from '../clickhouse/database.ts';
import type { Content } from '../loaders/content.ts';
import type { Instance, Moment } from './instance.ts';
import { nextBoundaryMs } from './schedule.ts';
import type { RefreshUnit } from './unit.ts';

// A refresh is skipped in two steps. Every node holds a change's keys against each instance's: if they meet, the
// instance is *touched*. The node that would run the query then looks closer, and runs it unless
// - the new rows lie outside the instance's bounds on time, or its last query has had them already, and
// - the clock has altered no constant in the SQL, and has moved no bound past one of the instance's rows.

const NEVER = Number.POSITIVE_INFINITY;
const MOST_DEFERRED = 50;

/** What an instance needs: a query for new rows, one for the clock alone, a question to the clock, or nothing. */
export type Need = 'rows' | 'clock' | 'review' | 'nothing';

/** When a result that has just been read expires. */
export interface Expiry extends Outlook {
  readonly loadedMs: number;
  readonly boundaryMs: number;
}

/** Decides which of a view's instances a change or the clock can have altered. */
export class Skipping {
  #sources: Sources;

  constructor(
    private readonly unit: RefreshUnit,
    private readonly clock: Clock,
  ) {
    this.#sources = unit.sources;
  }

  get footprint(): Footprint | undefined {
    const { footprint } = this.#sources;
    return typeof footprint === 'string' ? undefined : footprint;
  }

  /** Whether a result can change only in ways that are followed. */
  get isExact(): boolean {
    const { footprint } = this;
    if (!footprint?.clock || footprint.inexact) return false;
    const isSliding = footprint.reads.some(({ time }) => time?.bounds.some((bound) => bound.isSliding));
    return this.unit.everyMs === undefined || (footprint.clock.length === 0 && !isSliding);
  }

  /** It may be never. */
  get everyMs(): number {
    return this.unit.everyMs ?? defaultEveryMs(this.#sources);
  }

  traced(sources: Sources, instances: Iterable<Instance>): void {
    this.#sources = sources;
    for (const { basis } of instances) basis.keys = undefined;
  }

  /** Whether the rows may concern the instance. If so, it notes how. */
  touches(instance: Instance, rows: NewRows): boolean {
    const { basis } = instance;
    let isTouched = false;
    for (const read of this.footprint?.reads ?? []) {
      if (read.table !== rows.table || (read.lookup && instance.member.joins.length === 0)) continue;
      if (read.lookup && basis.isLoading) {
        basis.deferred ??= [];
        if (basis.deferred.length < MOST_DEFERRED) basis.deferred.push(rows);
        isTouched = true;
        continue;
      }
      const mayHoldCancelled =
        (basis.isLoading ? NEVER : (basis.changedMs ?? -NEVER)) > (rows.cancelledSinceMs ?? NEVER);
      const span = mayHoldCancelled ? ALL_TIME : timesOf(rows, read, () => this.#keysOf(instance, read));
      if (!span) continue;
      basis.hits ??= new Map();
      basis.hits.set(read, { ...hullOf(basis.hits.get(read), span), signature: rows.signature });
      isTouched = true;
    }
    return isTouched;
  }

  /** Uses up what has been noted about the instance. Only `loaded` or `confirm` make it skippable again. */
  needOf(instance: Instance, now: Moment): Need | Promise<Need> {
    const { basis, params, expiresAtMs } = instance;
    const deferred = basis.deferred ?? [];
    const isSound =
      !basis.mustLoad &&
      !basis.review &&
      deferred.length < MOST_DEFERRED &&
      instance.covers({ ...now, atMs: -NEVER }) &&
      instance.isFresh;
    basis.isLoading = false;
    for (const rows of isSound ? deferred : []) this.touches(instance, rows);
    const hits = [...(basis.hits ?? [])].filter(
      ([{ table }, { signature }]) => !isCoveredBy(basis.signatures, table, signature),
    );
    Object.assign(basis, {
      mustLoad: true,
      isLoading: true,
      hits: undefined,
      deferred: undefined,
      review: undefined,
    });
    if (!isSound || hits.some(([{ time }]) => !time)) return 'rows';

    const otherwise = now.atMs >= basis.dueMs ? 'clock' : now.atMs >= expiresAtMs ? 'review' : 'nothing';
    if (hits.length === 0) return otherwise;
    return Promise.all(
      hits.map(([{ time }, span]) => time && this.clock.excludes(time, params, span, expiresAtMs)),
    ).then((excluded) => (excluded.every(Boolean) ? otherwise : 'rows'));
  }

  /** The instance stays as it is. */
  confirm({ basis }: Instance): void {
    basis.mustLoad = false;
    basis.isLoading = false;
  }

  /** For a query that starts now. It never rejects. */
  async expiryOf(params: Params): Promise<Expiry> {
    // Read in this order, so that the boundary is never thought to come sooner than it does.
    const [wallMs, loadedMs] = [Date.now(), performance.now()];
    const after = (everyMs: number): number =>
      Number.isFinite(everyMs) ? loadedMs + nextBoundaryMs(wallMs, everyMs) - wallMs : NEVER;
    const { footprint } = this;
    const boundaryMs = after(this.everyMs);
    const outlook =
      footprint?.clock && this.unit.everyMs === undefined
        ? await this.clock.outlook(footprint, params, loadedMs)
        : { dueMs: NEVER, reviewMs: NEVER };
    const { dueMs, reviewMs } = outlook ?? {
      dueMs: after(blindEveryMs(this.#sources)),
      reviewMs: NEVER,
    };
    return { loadedMs, boundaryMs, dueMs: Math.min(dueMs, boundaryMs), reviewMs };
  }

  /** The instance has been given a result, by whichever node. */
  received({ basis }: Instance, { lookedUp }: Partial<Content>, hasChanged: boolean): void {
    basis.changedMs = hasChanged ? performance.now() : undefined;
    basis.isBusy &&= hasChanged;
    if (lookedUp || basis.lookedUp) basis.keys = undefined;
    basis.lookedUp = lookedUp;
    basis.isLoading = false;
  }

  /** This node has run the instance's query. Gives when the result expires. */
  loaded(
    { basis }: Instance,
    { loadedMs, boundaryMs, dueMs, reviewMs }: Expiry,
    signatures: ReadonlyMap<string, string> | undefined,
  ): number {
    basis.mustLoad = false;
    basis.signatures = signatures;
    basis.loadedMs = loadedMs;
    basis.checkedMs = loadedMs;
    basis.boundaryMs = boundaryMs;
    basis.dueMs = basis.isBusy ? Math.min(dueMs, reviewMs) : dueMs;
    return Math.min(dueMs, reviewMs);
  }

  /** Asks the clock until when the result holds. Meanwhile the instance is not refreshed, unless it is touched. */
  review(instance: Instance): void {
    const { basis, params, expiresAtMs } = instance;
    const fromMs = Math.max(basis.checkedMs, expiresAtMs - 1000);
    const keysOf = (read: Read): KeyValues => this.#keysOf(instance, read);
    const review = this.clock.outlook(this.footprint as Footprint, params, fromMs, keysOf).then((outlook) => {
      if (basis.review !== review) return;
      basis.review = undefined;
      basis.checkedMs = fromMs;
      basis.dueMs = Math.min(outlook && instance.isFresh ? outlook.dueMs : expiresAtMs, basis.boundaryMs);
      // A question that failed, as under load, says nothing about the rows.
      basis.isBusy = outlook !== undefined && instance.isFresh && basis.dueMs <= performance.now();
      instance.expiresAtMs = Math.min(basis.dueMs, outlook?.reviewMs ?? NEVER);
      instance.notify();
      instance.group.plan([instance]);
    });
    basis.review = review;
  }

  #keysOf({ basis, params, member }: Instance, read: Read): KeyValues {
    const position = this.footprint?.reads.indexOf(read) ?? 0;
    const boundTo = (parameter: string): Parameters<typeof valuesOf>[1] => {
      if (read.lookup) return basis.lookedUp && (basis.lookedUp[read.lookup] ?? []);
      return parameter === this.unit.batchBy ? member.batchValue : params[parameter];
    };
    basis.keys ??= [];
    basis.keys[position] ??= read.keys.map((key) => valuesOf(key, boundTo(key.parameter)));
    return basis.keys[position];
  }
}
