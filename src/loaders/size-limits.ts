import { ClientError } from '../errors.ts';
import type { QueryPlan, Row } from '../plans/plan.ts';
import type { Settings } from '../settings.ts';
import type { Content } from './loader.ts';

/** The field's value, unless it has too many rows. */
export function shapeWithin(settings: Settings, plan: QueryPlan, rows: readonly Row[]): unknown {
  assertRowsWithin(settings, rows.length);
  return plan.shape(rows);
}

/** The value with its JSON, unless that is too long. */
export function contentWithin(settings: Settings, value: unknown): Content {
  const json = JSON.stringify(value);
  // A character takes at most three bytes, so most results need no counting.
  if (json.length * 3 > settings.maxResultBytes) assertBytesWithin(settings, Buffer.byteLength(json));
  return { value, json };
}

export function assertRowsWithin({ maxResultRows }: Settings, rows: number): void {
  if (rows > maxResultRows) throw beyond(`${maxResultRows} rows`);
}

export function assertBytesWithin({ maxResultBytes }: Settings, bytes: number): void {
  if (bytes > maxResultBytes) throw beyond(`${maxResultBytes} bytes`);
}

function beyond(limit: string): ClientError {
  return new ClientError('RESULT_TOO_LARGE', `The result has more than ${limit}.`);
}
