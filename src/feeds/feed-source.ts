import { ClientError, messageOf } from '../errors.ts';
import type { OpenSession, Session } from '../guard/session.ts';
import type { Join } from '../loaders/loader.ts';
import { createJoiner, type Lookups } from '../loaders/lookups.ts';
import { contentWithin } from '../loaders/size-limits.ts';
import type { FeedPlan, Row } from '../plans/plan.ts';
import type { Services } from '../services.ts';
import type { Settings } from '../settings.ts';
import type { Standing } from './batch-update.ts';
import { encodeCursor, type Scope } from './cursor.ts';
import { FeedQueries, MAX_BUCKETS, type Range, type Survey } from './feed-queries.ts';
import { type Floor, type Key, Position, timeOf } from './position.ts';

const PAGE_ROWS = 10_000;
/** A position lists at most this many results' worth of rows. Further rows wait until their grace is over. */
const LISTED_RESULTS = 10;

/** Rows in cursor order, with their lookups joined. */
export interface Page {
  readonly data: readonly unknown[];
  readonly keys: readonly Key[];
  readonly bytes: number;
}

export const NO_ROWS: Page = { data: [], keys: [], bytes: 0 };

export function pageRowsOf({ maxResultRows }: Settings): number {
  return Math.min(PAGE_ROWS, maxResultRows);
}

export interface Sweep {
  readonly session: Session;
  readonly position: Position;
  /** Called once the position covers the page. Nothing more is read until it resolves. */
  onPage?(page: Page): unknown;
}

/** A feed with its arguments bound and its lookups chosen: all that it asks of ClickHouse. */
export class FeedSource {
  readonly #queries: FeedQueries;

  constructor(
    readonly services: Services,
    private readonly openSession: OpenSession,
    readonly plan: FeedPlan,
    private readonly lookups: Lookups,
    private readonly scope: Scope,
    private readonly joins: readonly Join[],
  ) {
    this.#queries = new FeedQueries(plan, scope.params);
  }

  open(established: boolean, signal: AbortSignal): Session {
    return this.openSession({ view: this.scope.name, established, signal });
  }

  /** Without a floor, the first sweep puts it one grace period back. */
  position(floor?: Floor): Position {
    return new Position(this.#queries.bucketMs, floor);
  }

  standing({ floor }: Position, { fromBackup, startedAtMs }: Session): Standing {
    const asOf = new Date(startedAtMs).toISOString();
    return { cursor: encodeCursor(this.scope, floor), stale: fromBackup, asOf };
  }

  warn(error: ClientError): void {
    const facts = { view: this.scope.name, code: error.code, cause: messageOf(error.cause ?? error) };
    this.services.log.warn(facts, 'feed failed');
  }

  async newest(session: Session, count: number): Promise<Page> {
    return this.#pageOf(session, await this.#queries.newest(session, count));
  }

  /**
   * Reads the rows that a position lacks, and moves it past them. A failure leaves it after a whole page.
   * Gives true if it now covers every row that was there at the start.
   */
  async sweep(sweep: Sweep): Promise<boolean> {
    const { session, position } = sweep;
    const survey = await this.#queries.survey(session, position.floor);
    const graceStartMs = this.#queries.align(survey.clockMs - this.plan.definition.graceMs);
    if (!Number.isFinite(position.floor.atMs)) position.raise({ atMs: graceStartMs });
    // The backup may lack rows, so the floor waits for the primary, which then fills any gap.
    const { fromBackup } = session;
    const settledMs = fromBackup ? position.floor.atMs : graceStartMs;
    const changed = survey.buckets.filter(([index, , digest]) => position.bucket(index)?.digest !== digest);
    const chosen = this.#fitting(changed, position, settledMs);

    const beforeMs = fromBackup ? 0 : survey.fromMs;
    const firstMs =
      position.floor.atMs < beforeMs ? 0 : (chosen[0]?.[0] ?? Number.NaN) * this.#queries.bucketMs;
    if (!Number.isNaN(firstMs)) {
      const floor = firstMs > position.floor.atMs ? { atMs: firstMs } : position.floor;
      await this.#read(sweep, { floor, beforeMs, buckets: chosen.map(([index]) => index) }, settledMs);
    }
    position.raise({ atMs: settledMs });
    for (const [index, rows, digest] of chosen) {
      // With fewer rows than the survey counted, the page came from a replica that lags: read it again.
      const bucket = position.bucket(index);
      if (bucket && bucket.keys.size >= rows) bucket.digest = digest;
    }
    return !fromBackup && chosen.length === changed.length && survey.buckets.length < MAX_BUCKETS;
  }

  /** The buckets whose rows the position has room to list. Settled rows take none. */
  #fitting(buckets: Survey['buckets'], position: Position, settledMs: number): Survey['buckets'] {
    let room = LISTED_RESULTS * this.services.settings.maxResultRows - position.size;
    return buckets.filter(([index, rows]) => {
      if (index * this.#queries.bucketMs < settledMs) return true;
      room -= rows - (position.bucket(index)?.keys.size ?? 0);
      return room >= 0;
    });
  }

  async #read({ session, position, onPage }: Sweep, range: Range, settledMs: number): Promise<void> {
    const { fromBackup } = session;
    let limit = pageRowsOf(this.services.settings);
    for (let floor: Floor | undefined = range.floor; floor; ) {
      let rows: Row[];
      let fresh: Row[];
      let page: Page;
      try {
        rows = await this.#queries.page(session, { ...range, floor }, limit);
        fresh = this.#withoutRepeats(rows).filter(({ keys }) => !position.has(keys));
        page = onPage ? await this.#pageOf(session, fresh) : NO_ROWS;
      } catch (error) {
        if (!(error instanceof ClientError && error.code === 'RESULT_TOO_LARGE' && limit > 1)) throw error;
        limit >>= 1;
        continue;
      }
      if (session.fromBackup !== fromBackup) {
        throw new ClientError('UNAVAILABLE', 'The database is unavailable.', { retryAfterMs: 1000 });
      }
      for (const { keys } of fresh) if (timeOf(keys) >= settledMs) position.add(keys);
      const after: Key | undefined = rows[limit - 1]?.keys;
      floor = after && { atMs: timeOf(after), after };
      position.raise(floor && floor.atMs < settledMs ? floor : { atMs: settledMs });
      if (page.data.length > 0) await onPage?.(page);
    }
  }

  /** Rows with one cursor are one row, as when a writer retries. If they differ, the cursor is badly chosen. */
  #withoutRepeats(rows: readonly Row[]): Row[] {
    let differ = false;
    const kept = rows.filter(({ keys, item }, index) => {
      const previous = rows[index - 1];
      if (!previous?.keys.every((value, column) => value === keys[column])) return true;
      differ ||= JSON.stringify(previous.item) !== JSON.stringify(item);
      return false;
    });
    if (differ) {
      const message =
        'different rows share a cursor, so only one of them is delivered: add a column to `cursor`';
      this.services.log.warn({ view: this.scope.name }, message);
    }
    return kept;
  }

  async #pageOf(session: Session, rows: readonly Row[]): Promise<Page> {
    const joiner = createJoiner(this.services, this.lookups, session);
    const data = (await joiner.join(this.plan.shape(rows), this.joins)) as unknown[];
    const { json } = contentWithin(this.services.settings, data);
    return { data, keys: rows.map(({ keys }) => keys), bytes: json.length };
  }
}
