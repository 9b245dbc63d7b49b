import type { Bound } from '../clickhouse/database.ts';
import { ClientError } from '../errors.ts';
import type { QueryPlan, Row } from '../plans/plan.ts';
import type { Settings } from '../settings.ts';

/** A result is kept as text and as objects, which take about twice as much again, and more for narrow rows. */
const BYTES_PER_CHARACTER = 3;
const BYTES_PER_ROW = 64;

/** A field's value with its JSON text, which gives its size and makes it cheap to compare. */
export interface Content {
  readonly value: unknown;
  readonly json: string;
  /** A message for each reason for which rows were left out. */
  readonly leftOut?: readonly string[];
  /** The values that each lookup was asked for, if any was selected. */
  readonly lookedUp?: Readonly<Record<string, readonly Bound[]>>;
}

/**
 * A field's value. A list leaves out the rows that cannot be served exactly, so that one row never stops the
 * others. Throws if the value is too large, or is a single one that cannot be served.
 */
export function contentOf(settings: Settings, plan: QueryPlan, rows: readonly Row[]): Content {
  assertRowsWithin(settings, rows.length);
  const unfit = rows.find((row) => row.unfit)?.unfit;
  if (unfit && !isList(plan))
    throw new ClientError('QUERY_FAILED', `The result does not fit its type: ${unfit}.`);
  const value = plan.shape(unfit ? rows.filter((row) => !row.unfit) : rows);
  const json = JSON.stringify(value);
  // A character takes at most three bytes, so most results need no counting.
  if (json.length * 3 > settings.maxResultBytes) assertBytesWithin(settings, Buffer.byteLength(json));
  return { value, json, leftOut: unfit ? describeUnfit(rows) : undefined };
}

export function isList(plan: QueryPlan): boolean {
  return Array.isArray(plan.shape([]));
}

function describeUnfit(rows: readonly Row[]): string[] {
  const counts = new Map<string, number>();
  for (const { unfit } of rows) if (unfit) counts.set(unfit, (counts.get(unfit) ?? 0) + 1);
  return [...counts]
    .map(([why, count]) => `${count > 1 ? `${count} rows were` : 'A row was'} left out: ${why}.`)
    .sort();
}

export function rowErrorsOf({ leftOut }: Pick<Content, 'leftOut'>): ClientError[] | undefined {
  return leftOut?.map((message) => new ClientError('QUERY_FAILED', message));
}

/** A board's rows are those of its panels. */
export function rowCountOf({ value }: Pick<Content, 'value'>): number {
  if (Array.isArray(value)) return value.length;
  const panels = typeof value === 'object' ? Object.values(value ?? {}) : [];
  return panels.reduce((sum: number, panel) => sum + (Array.isArray(panel) ? panel.length : 0), 0);
}

/** The memory that some rows take, roughly, given the length of their JSON. */
export function heapBytesOf(characters: number, rows: number): number {
  return BYTES_PER_CHARACTER * characters + BYTES_PER_ROW * rows;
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
