import { failure } from '../clickhouse/failures.ts';
import { ClientError } from '../errors.ts';
import type { Session } from '../guard/session.ts';
import type { Row } from '../plans/plan.ts';
import { MAX_BUCKETS, type Range, type Survey } from './feed-queries.ts';
import { type FeedSource, NO_ROWS, type Page, pageRowsOf } from './feed-source.ts';
import { BYTES_PER_KEY, type Floor, type Key, type Position, timeOf } from './position.ts';

/** Pages are kept small, as each of many subscribers may have one. Only a single row may be larger. */
const PAGE_BYTES = 4 * 2 ** 20;

export interface Sweep {
  readonly source: FeedSource;
  readonly session: Session;
  readonly position: Position;
  /** The client that is charged for rows while they wait for their lookups. */
  readonly payer: string | undefined;
  /** Told the memory that the position and a page are about to take. It refuses by throwing. */
  reserve(bytes: number): void;
  /** Called once the position covers the page. Nothing more is read until it resolves. */
  onPage?(page: Page): unknown;
}

/**
 * Reads the rows that a position lacks, and moves it past them. A survey says which buckets of the grace period
 * have changed, so that the others are not read again. A failure leaves the position after a whole page.
 * Gives true if the position now covers every row that was there at the start.
 */
export async function sweep(job: Sweep): Promise<boolean> {
  const { source, session, position } = job;
  const { queries } = source;
  const survey = await queries.survey(session, position.floor);
  const graceStartMs = queries.align(survey.clockMs - source.plan.definition.graceMs);
  if (!Number.isFinite(position.floor.atMs)) position.raise({ atMs: graceStartMs });
  // The backup may lack rows, so the floor waits for the primary, which then fills any gap.
  const { mayLag } = session;
  const settledMs = mayLag ? position.floor.atMs : graceStartMs;
  const beforeMs = mayLag ? 0 : survey.fromMs;

  const changed = survey.buckets.filter(([atMs, , digest]) => position.bucket(atMs)?.digest !== digest);
  const buckets = fitting(job, changed, settledMs).map(([atMs]) => atMs);
  const firstMs = position.floor.atMs < beforeMs ? position.floor.atMs : buckets[0];
  if (firstMs !== undefined) {
    const floor = firstMs > position.floor.atMs ? { atMs: firstMs } : position.floor;
    await readPages(job, { floor, beforeMs, buckets }, settledMs);
  }
  position.raise({ atMs: settledMs });

  let isComplete = !mayLag && survey.buckets.length < MAX_BUCKETS;
  for (const [atMs, rows, digest] of changed) {
    const bucket = position.bucket(atMs);
    // It has fewer rows than the survey counted if they did not fit, or if the page came from a replica that lags.
    if (bucket && bucket.keys.size >= rows && buckets.includes(atMs)) bucket.digest = digest;
    else if (atMs >= position.floor.atMs) isComplete = false;
  }
  return isComplete;
}

/** The buckets whose rows the position has room to list. Settled rows take none. */
function fitting(
  { source, position }: Sweep,
  buckets: Survey['buckets'],
  settledMs: number,
): Survey['buckets'] {
  let room = source.listable() - position.size;
  return buckets.filter(([atMs, rows]) => {
    if (atMs < settledMs) return true;
    room -= rows - (position.bucket(atMs)?.keys.size ?? 0);
    return room >= 0;
  });
}

async function readPages(job: Sweep, range: Range, settledMs: number): Promise<void> {
  const { source, session, position, payer, reserve, onPage } = job;
  const { queries, services } = source;
  const { mayLag } = session;
  const mostRows = pageRowsOf(services.settings);
  let limit = mostRows;

  /** Halves the page until it is small enough. `after` is its last row, unless the range ends there. */
  async function readPage(
    floor: Floor,
    isOversized = false,
  ): Promise<{ fresh: Row[]; page: Page; after?: Key }> {
    try {
      const rest = { ...range, floor };
      const maxBytes = limit > 1 ? PAGE_BYTES : undefined;
      const rows = await (isOversized
        ? queries.oversized(session, rest)
        : queries.page(session, rest, limit, maxBytes));
      const fresh = withoutRepeats(source, rows).filter(({ keys }) => !position.has(keys));
      const page = onPage && fresh.length > 0 ? await source.pageOf(session, fresh, payer) : NO_ROWS;
      return { fresh, page, after: rows[limit - 1]?.keys };
    } catch (error) {
      if (!(error instanceof ClientError && error.code === 'RESULT_TOO_LARGE') || isOversized) throw error;
      if (limit === 1) return readPage(floor, true);
      limit >>= 1;
      return readPage(floor);
    }
  }

  for (let floor: Floor | undefined = range.floor; floor;) {
    const { fresh, page, after }: Awaited<ReturnType<typeof readPage>> = await readPage(floor);
    reserve(page.heapBytes + (position.size + fresh.length) * BYTES_PER_KEY);
    // One large row must not keep all the pages after it small.
    if (page.heapBytes < Math.min(PAGE_BYTES, services.settings.maxResultBytes))
      limit = Math.min(2 * limit, mostRows);
    if (session.mayLag !== mayLag) throw failure('server', 'The primary failed during a sweep.');
    if (after && after.join() === floor.after?.join()) {
      throw failure(
        'statement',
        'A page did not move on. If the type of a cursor column has changed, restart.',
      );
    }
    for (const { keys } of fresh) if (timeOf(keys) >= settledMs) position.add(keys);
    floor = after && { atMs: timeOf(after), after };
    position.raise(floor && floor.atMs < settledMs ? floor : { atMs: settledMs });
    if (page !== NO_ROWS) await onPage?.(page);
  }
}

/** Rows with one cursor are one row, as when a writer retries. If they differ, the cursor is badly chosen. */
function withoutRepeats({ services, plan }: FeedSource, rows: readonly Row[]): Row[] {
  let differ = false;
  const kept = rows.filter(({ keys, item }, index) => {
    const previous = rows[index - 1];
    if (!previous?.keys.every((value, column) => value === keys[column])) return true;
    differ ||= JSON.stringify(previous.item) !== JSON.stringify(item);
    return false;
  });
  if (differ) {
    services.log.warn(
      { view: plan.definition.name },
      'different rows share a cursor, so only one is delivered: add a column to it',
    );
  }
  return kept;
}
