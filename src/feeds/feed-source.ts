import { type ClientError, causeOf } from '../errors.ts';
import type { OpenSession, Session } from '../guard/session.ts';
import { Allowance } from '../loaders/allowance.ts';
import { contentOf, heapBytesOf } from '../loaders/content.ts';
import type { Join } from '../loaders/loader.ts';
import { withJoiner } from '../loaders/lookups.ts';
import { createLogPace } from '../monitoring.ts';
import type { FeedPlan, Lookups, Row } from '../plans/plan.ts';
import type { Services } from '../services.ts';
import type { Settings } from '../settings.ts';
import type { RefreshTrace } from '../tracing.ts';
import { encodeCursor, type Scope } from './cursor.ts';
import { FeedQueries } from './feed-queries.ts';
import type { FeedState } from './feed-update.ts';
import { type Floor, type Key, Position } from './position.ts';

const PAGE_ROWS = 10_000;
/** A feed's tails list this many results' worth of rows together. Further rows wait until their grace is over. */
const LISTED_RESULTS = 10;

/** Rows in cursor order, with their lookups joined. */
export interface Page {
  readonly data: readonly unknown[];
  /** Those of `data`, and then those of the rows that were left out. */
  readonly keys: readonly Key[];
  readonly leftOut?: readonly string[];
  readonly heapBytes: number;
}

/** Where and when some rows were read. */
export type Origin = Pick<Session, 'mayLag' | 'startedAtMs'>;

export const NO_ROWS: Page = { data: [], keys: [], heapBytes: 0 };

export function pageRowsOf({ maxResultRows }: Settings): number {
  return Math.min(PAGE_ROWS, maxResultRows);
}

/** A feed with its arguments bound and its lookups chosen. */
export class FeedSource {
  readonly queries: FeedQueries;
  /** How many rows its tail listed after the last sweep. */
  listed = 0;
  readonly #mayLog = createLogPace();

  constructor(
    readonly services: Services,
    private readonly openSession: OpenSession,
    readonly plan: FeedPlan,
    private readonly lookups: Lookups,
    readonly scope: Scope,
    private readonly joins: readonly Join[],
    /** The feed's tails, this one included. */
    private readonly tails: ReadonlyMap<string, { readonly source: FeedSource }>,
  ) {
    this.queries = new FeedQueries(plan, scope.params);
  }

  open(established: boolean, signal: AbortSignal, trace?: RefreshTrace): Session {
    return this.openSession({ view: this.scope.name, established, signal, trace });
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

  stateOf({ floor }: Position, { mayLag, startedAtMs }: Origin): FeedState {
    const asOf = new Date(startedAtMs).toISOString();
    return { cursor: encodeCursor(this.scope, floor), stale: mayLag, asOf };
  }

  warn(error: ClientError): void {
    const facts = { view: this.scope.name, code: error.code, cause: causeOf(error) };
    this.services.log.warn(facts, 'feed failed');
  }

  async pageOf(session: Session, rows: readonly Row[], payer: string | undefined): Promise<Page> {
    const { services, plan } = this;
    const allowance = new Allowance(services.settings, session);
    allowance.count(rows.length);
    const joined = await withJoiner(services, this.lookups, session, { allowance, payer }, ({ join }) =>
      join(rows, this.joins),
    );
    const { value, json, leftOut } = contentOf(services.settings, plan, joined);
    if (leftOut && this.#mayLog())
      services.log.warn({ view: this.scope.name, cause: leftOut }, 'rows were left out');
    const sorted = leftOut ? joined.toSorted((a, b) => Number(!!a.unfit) - Number(!!b.unfit)) : joined;
    const keys = sorted.map((row) => row.keys);
    // A row's keys take about as much as a narrow row does.
    return { data: value as unknown[], leftOut, keys, heapBytes: heapBytesOf(json.length, 3 * keys.length) };
  }
}
