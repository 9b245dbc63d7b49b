import { ClientError, type ClientErrorOptions, type ErrorCode } from '../errors.ts';

/**
 * A checked value as a ClickHouse literal in quoted text form: `7`, `'it\'s'`, `[1,2]`, `NULL`.
 * It is canonical: two values of one type are equal exactly when their texts are.
 */
export type Bound = string;

export type Params = Readonly<Record<string, Bound>>;

export interface Statement {
  /** One statement, with no FORMAT clause. Each `{name:Type}` is filled by the server from `params`. */
  readonly sql: string;
  readonly params?: Params;
  /** Only for a user who may change settings: see `Database.canSet`. They arrive through any proxy. */
  readonly settings?: Readonly<Record<string, string | number>>;
  /** It asks what the user may write, so it must not run as read-only, as other reads do. */
  readonly asWriter?: boolean;
  /** Temporary tables that the statement may read: Native bytes, or text in Values format. */
  readonly externalTables?: readonly { name: string; structure: string; data: Buffer | string }[];
  /**
   * Lets a witness be added as one more row: constants with the types of all the columns but the last, which must
   * be a short String. Default: the statement takes no witness.
   */
  readonly blankRow?: string;
  /** The answer is abandoned with `RESULT_TOO_LARGE` beyond this size. Default: `maxResultBytes`, or 32 MB if more. */
  readonly maxBytes?: number;
}

/** The way to run statements. Every method rejects with a `QueryError`, and never gives a partial answer. */
export interface Database {
  /** Each row as an array of JSON values, in ClickHouse's default spelling. */
  rows<Row extends unknown[] = unknown[]>(statement: Statement): Promise<Row[]>;
  /** The whole answer in Native format. */
  native(statement: Statement): Promise<Buffer>;
  /** Runs an `INSERT … FORMAT name` whose data is `body`. It is never retried and never goes to the backup. */
  write(statement: Statement, body: string): Promise<void>;
  /** False for a `readonly=1` user. */
  canSet(): Promise<boolean>;
}

/**
 * Whose trouble a failure is.
 * - `server`: unreachable, overloaded or not answering.
 * - `login`: the user, password or database is refused.
 * - `view`: this query is too slow or too large.
 * - `statement`: the SQL, or the data that it met.
 * - `cancelled`: no one wanted the answer any more.
 */
export type Fault = 'server' | 'login' | 'view' | 'statement' | 'cancelled';

export interface QueryErrorOptions extends ClientErrorOptions {
  readonly fault: Fault;
  /** What ClickHouse or the network said. It may quote SQL and rows, so it is never sent to clients. */
  readonly detail: string;
  /** ClickHouse's own error number, if it sent one. */
  readonly errorNumber?: number;
}

export class QueryError extends ClientError {
  readonly fault: Fault;
  readonly detail: string;
  readonly errorNumber: number | undefined;

  constructor(code: ErrorCode, message: string, options: QueryErrorOptions) {
    super(code, message, { ...options, cause: options.cause ?? options.detail });
    this.fault = options.fault;
    this.detail = options.detail;
    this.errorNumber = options.errorNumber;
  }
}
