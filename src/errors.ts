import { GraphQLError } from 'graphql';

export type ErrorCode =
  | 'BAD_USER_INPUT'
  | 'UNAUTHENTICATED'
  | 'FORBIDDEN'
  | 'RATE_LIMITED'
  | 'UNAVAILABLE'
  | 'QUERY_FAILED'
  | 'RESULT_TOO_LARGE';

export interface ClientErrorOptions {
  /** When a retry may succeed. Goes with `RATE_LIMITED` and `UNAVAILABLE`. */
  readonly retryAfterMs?: number;
  /** For the log only: it may quote SQL and row data. */
  readonly cause?: unknown;
}

/** A failure whose message and code are safe to send to a client. */
export class ClientError extends GraphQLError {
  readonly code: ErrorCode;
  readonly retryAfterMs: number | undefined;

  constructor(code: ErrorCode, message: string, { retryAfterMs, cause }: ClientErrorOptions = {}) {
    super(message, { extensions: retryAfterMs === undefined ? { code } : { code, retryAfterMs } });
    this.code = code;
    this.retryAfterMs = retryAfterMs;
    this.cause = cause;
  }
}

/** A failure that whoever runs the gateway can mend. The message says how; no stack trace is shown. */
export class OperatorError extends Error {}

/** Hides what an unexpected failure says, and keeps it as the cause for the log. */
export function toClientError(error: unknown): ClientError {
  if (error instanceof ClientError) return error;
  return new ClientError('QUERY_FAILED', 'The query failed. The cause is in the log.', { cause: error });
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** What the log says of a failure. */
export function causeOf(error: ClientError): string {
  return messageOf(error.cause ?? error);
}
