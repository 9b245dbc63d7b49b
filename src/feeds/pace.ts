import { blindEveryMs, defaultEveryMs, readsOf, type Sources } from '../analysis/sources.ts';
import { type KeyValues, valuesOf } from '../changes/extent.ts';
import { type NewRows, timesOf } from '../changes/follower.ts';
import type { Params } from '../clickhouse/database.ts';

/** For SQL that reads the clock, and while some rows are known to be waiting. */
export const SOON_MS = 1000;
/** After its last rows a tail sweeps once more, so that it can forget them and its cursor can pass them. */
const SETTLE_MS = 60_000;

/** Tells when a tail needs a sweep. */
export class Pace {
  readonly #keys: readonly KeyValues[];

  constructor(
    readonly sources: Sources,
    params: Params,
  ) {
    this.#keys = readsOf(sources).map(({ keys }) => keys.map((key) => valuesOf(key, params[key.parameter])));
  }

  isTouchedBy(rows: NewRows): boolean {
    return readsOf(this.sources).some(
      (read, at) => read.table === rows.table && timesOf(rows, read, () => this.#keys[at] as KeyValues),
    );
  }

  /** How long after a sweep the next is due with no change. It may be never. */
  waitMs(isComplete: boolean, listsRows: boolean): number {
    const { sources } = this;
    if (!isComplete) return SOON_MS;
    // A lower bound that moves only takes rows away.
    const bounds = readsOf(this.sources).flatMap(({ time }) => time?.bounds ?? []);
    const needsClock =
      typeof sources.footprint === 'string' ||
      sources.footprint.clock?.length !== 0 ||
      bounds.some(({ isSliding, isLower, isFilter }) => isSliding && !(isLower && isFilter));
    const everyMs = needsClock ? blindEveryMs(sources) : defaultEveryMs(sources);
    return Math.min(everyMs, listsRows ? SETTLE_MS : Number.POSITIVE_INFINITY);
  }
}
