import { type ClientError, messageOf } from '../errors.ts';
import type { OpenSession, Session } from '../guard/session.ts';
import type { Join } from '../loaders/loader.ts';
import { createJoiner, type Lookups } from '../loaders/lookups.ts';
import { contentWithin } from '../loaders/size-limits.ts';
import type { FeedPlan, Row } from '../plans/plan.ts';
import type { Services } from '../services.ts';
import type { Settings } from '../settings.ts';
import type { Standing } from './batch-update.ts';
import { encodeCursor, type Scope } from './cursor.ts';
import { FeedQueries } from './feed-queries.ts';
import { type Floor, type Key, Position } from './position.ts';

const PAGE_ROWS = 10_000;
/** A feed's tails list this many results' worth of rows together. Further rows wait until their grace is over. */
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

/** A feed with its arguments bound and its lookups chosen. */
export class FeedSource {
  readonly queries: FeedQueries;
  /** How many rows its tail listed after the last sweep. */
  listed = 0;

  constructor(
    readonly services: Services,
    private readonly openSession: OpenSession,
    readonly plan: FeedPlan,
    private readonly lookups: Lookups,
    private readonly scope: Scope,
    private readonly joins: readonly Join[],
    /** The feed's tails, this one included. */
    private readonly tails: ReadonlyMap<string, { readonly source: FeedSource }>,
  ) {
    this.queries = new FeedQueries(plan, scope.params);
  }

  open(established: boolean, signal: AbortSignal): Session {
    return this.openSession({ view: this.scope.name, established, signal });
  }

  /** Without a floor, the first sweep puts it one grace period back. */
  position(floor?: Floor): Position {
    return new Position(this.queries.align, floor);
  }

  /** How many rows a position may list: what the other tails leave, and never less than an equal share. */
  listable(): number {
    const budget = LISTED_RESULTS * this.services.settings.maxResultRows;
    let left = budget + this.listed;
    for (const { source } of this.tails.values()) left -= source.listed;
    return Math.max(left, budget / Math.max(this.tails.size, 1));
  }

  standing({ floor }: Position, { fromBackup, startedAtMs }: Session): Standing {
    const asOf = new Date(startedAtMs).toISOString();
    return { cursor: encodeCursor(this.scope, floor), stale: fromBackup, asOf };
  }

  warn(error: ClientError): void {
    const facts = { view: this.scope.name, code: error.code, cause: messageOf(error.cause ?? error) };
    this.services.log.warn(facts, 'feed failed');
  }

  async pageOf(session: Session, rows: readonly Row[]): Promise<Page> {
    const joiner = createJoiner(this.services, this.lookups, session);
    const data = (await joiner.join(this.plan.shape(rows), this.joins)) as unknown[];
    const { json } = contentWithin(this.services.settings, data);
    return { data, keys: rows.map(({ keys }) => keys), bytes: json.length };
  }
}
