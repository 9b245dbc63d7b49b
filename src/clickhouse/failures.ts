import { type Fault, QueryError } from './database.ts';

const RETRY_AFTER_MS = 1000;
const LONGEST_DETAIL = 4000;
/** The first try of a retried read is still running. */
const ALREADY_RUNNING = 216;

export const ACCESS_DENIED = 497;

/** By ClickHouse's error number. Any other is the statement's fault. */
const FAULTS: Partial<Record<Fault, readonly number[]>> = {
  server: [
    // It is overloaded, or its disk or network fails.
    ...[75, 95, 96, 198, 202, 203, 209, 210, ALREADY_RUNNING, 236, 243, 252, 439, 745, 749, 762],
    // A replica, a shard or Keeper is away or behind.
    ...[225, 242, 244, 254, 265, 279, 285, 286, 289, 297, 319, 369, 416, 519, 574, 904, 999],
    // A table is locked or starting.
    ...[473, 667, 733],
  ],
  login: [192, 193, 194, 195, 516],
  view: [158, 159, 160, 191, 201, 241, 307, 396],
  cancelled: [394],
};

/** The one place that decides what a client is told. `detail` is for the log. */
export function failure(fault: Fault, detail: string, errorNumber?: number): QueryError {
  const options = { fault, detail: detail.trim().slice(0, LONGEST_DETAIL), errorNumber };
  switch (fault) {
    case 'server':
    case 'login':
      return new QueryError('UNAVAILABLE', 'The database is unavailable.', {
        ...options,
        retryAfterMs: RETRY_AFTER_MS,
      });
    case 'view':
      return new QueryError('QUERY_FAILED', 'The query needs more time or memory than it may use.', options);
    case 'statement':
      return new QueryError('QUERY_FAILED', 'The query failed. The cause is in the log.', options);
    case 'cancelled':
      return new QueryError('QUERY_FAILED', 'The query was cancelled.', options);
  }
}

export function cancelled(): QueryError {
  return failure('cancelled', 'No one wants the answer any more.');
}

export function tooLarge(maxBytes: number): QueryError {
  return new QueryError('RESULT_TOO_LARGE', 'The result is too large.', {
    fault: 'view',
    detail: `The answer is larger than ${maxBytes} bytes.`,
  });
}

/** The gateway itself turns a statement away, so nothing has reached ClickHouse. */
export class Refusal extends QueryError {
  constructor(fault: Fault, message: string, { detail = message, retryAfterMs = RETRY_AFTER_MS } = {}) {
    super('UNAVAILABLE', message, { fault, detail, retryAfterMs });
  }
}

/** Reads ClickHouse's own report of an error, or gives undefined if `text` holds none. */
export function reportedFailure(text: string): QueryError | undefined {
  const report = /Code: (\d+)[.,] .*/s.exec(text);
  if (!report) return undefined;
  const errorNumber = Number(report[1]);
  // "Too many parts" passes, but this shares its number and does not.
  if (report[0].includes('Too many partitions')) return failure('statement', report[0], errorNumber);
  const fault = (Object.keys(FAULTS) as Fault[]).find((name) => FAULTS[name]?.includes(errorNumber));
  return failure(fault ?? 'statement', report[0], errorNumber);
}

/** An HTTP error that is not ClickHouse's own: it is from a proxy, or the URL is wrong. */
export function httpFailure(status: number, text: string): QueryError {
  const detail = `HTTP ${status}: ${text.slice(0, 200)}`;
  if (status === 413) return failure('statement', detail);
  return failure(status >= 500 || status === 408 || status === 429 ? 'server' : 'login', detail);
}

/** ClickHouse has had its last word on the query. */
export function provesEnd({ errorNumber }: QueryError): boolean {
  return errorNumber !== undefined && errorNumber !== ALREADY_RUNNING;
}

export function isFault(error: unknown, ...faults: Fault[]): error is QueryError {
  return error instanceof QueryError && faults.includes(error.fault);
}
