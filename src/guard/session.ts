import type { Database } from '../clickhouse/database.ts';
import type { RefreshTrace } from '../tracing.ts';

export interface Purpose {
  /** The view, or a fixed name such as `watcher`. It names the queue, the breaker and the query's comment. */
  readonly view: string;
  /** The work is for subscribers who already hold a result, so newcomers must not crowd it out. */
  readonly established: boolean;
  /** The work is for instances that are kept apart as slow or failing, and must not hold up the view's others. */
  readonly isolated?: boolean;
  /** The work is for the clock alone. It takes only slots that are to spare, and waits for them as long as it must. */
  readonly background?: boolean;
  /** Called when a statement has its slot. Aborting `signal` then still keeps it from being sent. */
  beforeSend?(): void;
  /** Awaited before a statement's answer is handed over. */
  afterAnswer?(): Promise<unknown>;
  readonly trace?: RefreshTrace;
  /** Aborting leaves the queue, or ends the running query. */
  readonly signal?: AbortSignal;
}

/** A database whose every statement passes the guard, for the length of one job. */
export interface Session extends Database {
  /** When the first statement left the queue, as epoch time. */
  readonly startedAtMs: number;
  /** How long ClickHouse has worked for this session, without the time spent in the queue. */
  readonly busyMs: number;
  /** The size of the answers that were read as rows. */
  readonly bytesRead: number;
  /** How many rows ClickHouse says that it has read for all answers. Infinite if it does not say. */
  readonly rowsRead: number;
  /** Some answer came from the backup server, or from a replica that lacked rows. */
  readonly mayLag: boolean;
  /** If a witness was asked for: the signature of the parts that each table had at least. */
  readonly signatures?: ReadonlyMap<string, string>;
}

export type OpenSession = (purpose: Purpose) => Session;
