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

/** Decides, from measured times alone, whether a group is refreshed incrementally and when that is checked. */
export class CostModel {
  #slowRuns = 0;
  #fullMs = 0;
  #creditMs = 0;
  #checkAtMs = 0;
  #backoffMs = FIRST_BACKOFF_MS;
  #retryAtMs = 0;

  get isFaster(): boolean {
    return this.#creditMs > 0;
  }

  isWorthTrying(nowMs: number): boolean {
    return this.#slowRuns >= SLOW_RUNS_BEFORE_TRYING && nowMs >= this.#retryAtMs;
  }

  isCheckDue(nowMs: number): boolean {
    return nowMs >= this.#checkAtMs;
  }

  /** Says whether the run was slow. */
  ranInFull(tookMs: number, rows: number, rowsRead: number): boolean {
    const leastMs = rowsRead < FEW_ROWS ? LEAST_FEW_ROWS_MS : LEAST_FULL_MS;
    this.#slowRuns = tookMs >= leastMs + rows * RESULT_ROW_MS ? this.#slowRuns + 1 : 0;
    this.#fullMs = tookMs;
    this.#creditMs = CREDIT_RUNS * tookMs;
    return this.#slowRuns > 0;
  }

  checked(fullMs: number, nowMs: number): void {
    // The check's own run can be slower than the plain query, which may use a projection or stop at its LIMIT.
    this.#fullMs = Math.min(this.#fullMs, fullMs);
    this.#checkAtMs = nowMs + Math.max(LEAST_CHECK_INTERVAL_MS, CHECK_SHARE * fullMs);
  }

  refreshed(tookMs: number): void {
    this.#creditMs = Math.min(this.#creditMs + this.#fullMs - tookMs, CREDIT_RUNS * this.#fullMs);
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
}
