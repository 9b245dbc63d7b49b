import type { Bound } from '../../clickhouse/database.ts';

/** A query that is quicker than this has too little to gain. */
const LEAST_FULL_MS = 25;
/** Over this few rows, a query that takes less than this is slow only because ClickHouse is busy. States would add to that. */
const FEW_ROWS = 100_000;
const LEAST_FEW_ROWS_MS = 250;
/** Nor can states save the time that goes into the rows of the result. */
const RESULT_ROW_MS = 0.02;
/** Building and checking states costs a few full runs, so a group must first show that it keeps refreshing. */
const SLOW_RUNS_BEFORE_TRYING = 3;
/** How many full runs' worth of time incremental refreshes may lose before they are given up. */
const CREDIT_RUNS = 5;
const LEAST_CHECK_INTERVAL_MS = 60_000;
/** Checks take up at most one part in this many of the time. */
const CHECK_SHARE = 200;
const FIRST_BACKOFF_MS = 60_000;
const LONGEST_BACKOFF_MS = 3_600_000;

/** Beyond this many values of a batch, their costs are learnt afresh. */
const MOST_VALUES = 20_000;
/** Without a batch, all runs are for the same one value. */
const WHOLE = [''];

export interface FullRun {
  readonly tookMs: number;
  /** Of the result. */
  readonly rows: number;
  readonly rowsRead: number;
}

/**
 * Decides, from measured times alone, whether a group is refreshed incrementally and when that is checked.
 * A batch asks for other values each time, so each value has its share of the last full run that it was in.
 */
export class CostModel {
  #slowRuns = 0;
  readonly #sharesMs = new Map<Bound, number>();
  #creditMs = 0;
  #checkAtMs = 0;
  #backoffMs = FIRST_BACKOFF_MS;
  #retryAtMs = 0;

  get isFaster(): boolean {
    return this.#creditMs > 0;
  }

  isWorthTrying(nowMs: number, values: readonly Bound[] = WHOLE): boolean {
    return this.#slowRuns >= SLOW_RUNS_BEFORE_TRYING && nowMs >= this.#retryAtMs && this.#isSlow(values);
  }

  isCheckDue(nowMs: number): boolean {
    return nowMs >= this.#checkAtMs;
  }

  /** Says whether the run was slow. */
  ranInFull({ tookMs, rows, rowsRead }: FullRun, values: readonly Bound[] = WHOLE): boolean {
    const isSlow = tookMs >= (rowsRead < FEW_ROWS ? LEAST_FEW_ROWS_MS : LEAST_FULL_MS) + rows * RESULT_ROW_MS;
    // That a batch's small values are quick says nothing about its large ones.
    if (isSlow) this.#slowRuns++;
    else if (this.#isSlow(values)) this.#slowRuns = 0;
    if (isSlow) this.#creditMs = CREDIT_RUNS * tookMs;
    this.#share(isSlow ? tookMs : 0, values);
    return isSlow;
  }

  checked(fullMs: number, nowMs: number, values: readonly Bound[] = WHOLE): void {
    // The check's own run can be slower than the plain query, which may use a projection or stop at its LIMIT.
    if (fullMs < this.fullMs(values)) this.#share(fullMs, values);
    this.#checkAtMs = nowMs + Math.max(LEAST_CHECK_INTERVAL_MS, CHECK_SHARE * fullMs);
  }

  refreshed(tookMs: number, values: readonly Bound[] = WHOLE): void {
    const fullMs = this.fullMs(values);
    this.#creditMs = Math.min(this.#creditMs + fullMs - tookMs, CREDIT_RUNS * fullMs);
  }

  /** The states were tried, and the full query had to run after all. */
  wasted(tookMs: number): void {
    this.#creditMs -= tookMs;
  }

  /** Runs in full for a while, and for twice as long each time. */
  backOff(nowMs: number): void {
    this.#retryAtMs = nowMs + this.#backoffMs;
    this.#backoffMs = Math.min(2 * this.#backoffMs, LONGEST_BACKOFF_MS);
    this.#checkAtMs = 0;
  }

  /** NaN if some value has not been timed. */
  fullMs(values: readonly Bound[] = WHOLE): number {
    return values.reduce((sum, value) => sum + (this.#sharesMs.get(value) ?? Number.NaN), 0);
  }

  #isSlow(values: readonly Bound[]): boolean {
    return Math.round(this.fullMs(values)) >= LEAST_FULL_MS;
  }

  #share(tookMs: number, values: readonly Bound[]): void {
    if (this.#sharesMs.size > MOST_VALUES) this.#sharesMs.clear();
    for (const value of values) this.#sharesMs.set(value, tookMs / values.length);
  }
}
