import { inspect } from 'node:util';
import { QueryError } from '../clickhouse/database.ts';
import { OperatorError } from '../errors.ts';

/** What the user reads of a failure. Only a bug of ours gets a stack trace. */
export function explain(error: unknown): string {
  if (error instanceof OperatorError) return error.message;
  if (error instanceof QueryError) {
    if (error.fault === 'server') return `ClickHouse is not answering: ${oneLine(error.detail)}`;
    if (error.fault === 'login') return `Cannot use this ClickHouse: ${oneLine(error.detail)}`;
    return oneLine(error.detail);
  }
  // The system's own errors, such as a folder that may not be written, name their cause and path.
  return error instanceof Error && 'code' in error && /^E[A-Z]+$/.test(`${error.code}`)
    ? error.message
    : inspect(error);
}

function oneLine(text: string): string {
  return text
    .trim()
    .replace(/\s*\n\s*/g, ' ')
    .replace(/ \(version [^)]*\)+/, '')
    .slice(0, 600);
}
