import type { Bound, Params, QueryError } from '../clickhouse/database.ts';
import { isFault } from '../clickhouse/failures.ts';
import { ClientError } from '../errors.ts';
import type { ReadLimits, Row } from '../plans/plan.ts';
import type { Allowance } from './allowance.ts';

/** ClickHouse refuses a parameter of more than 131,072 bytes. */
const CHUNK_BYTES = 120_000;
/** How often one call may halve a failing query in search of the values at fault. */
const MOST_SPLITS = 64;

/** ClickHouse's numbers for errors in parsing, converting or computing with one row's values. */
const DATA_ERRORS = new Set([
  6, 26, 27, 38, 41, 69, 70, 72, 117, 153, 321, 349, 376, 407, 467, 675, 676, 691,
]);

/** A query that takes many values in one array parameter, and gives each row's value as its key. */
export interface BatchQuery {
  readonly parameter: string;
  /** All the other parameters. */
  readonly params: Params;
  readonly allowance: Allowance;
  /** `values` are those in the parameter. */
  read(params: Params, limits: ReadLimits, values: readonly Bound[]): Promise<Row[]>;
}

/** A value was not read, as too much had been read or had failed before its turn. It may well be innocent. */
export class Unreached extends ClientError {
  constructor(reason: ClientError | undefined) {
    super(reason?.code ?? 'RESULT_TOO_LARGE', reason?.message ?? 'The results are too large together.', {
      cause: reason?.cause,
    });
  }
}

/** Whether one value may be to blame for a failure. Any other would meet every value alike. */
export function mayBeOneValue(error: unknown): error is ClientError {
  const code = error instanceof ClientError && !isFault(error, 'cancelled') && error.code;
  return code === 'QUERY_FAILED' || code === 'RESULT_TOO_LARGE';
}

/** The query ran out of time or memory. */
export function isOverload(error: unknown): error is QueryError {
  return isFault(error, 'view') && error.code === 'QUERY_FAILED';
}

/** Some row's values made the query fail, as a division by zero does. */
export function isDataError(error: unknown): boolean {
  return isFault(error, 'statement') && DATA_ERRORS.has(error.errorNumber ?? 0);
}

/**
 * Gives each value the rows that it would get alone, or its own failure. Rejects if a query is overloaded, or fails
 * whatever its values are. The queries run one after another, so that a batch takes one slot of the cap.
 */
export async function readBatch(
  query: BatchQuery,
  values: readonly Bound[],
): Promise<(Row[] | ClientError)[]> {
  const outcomes = new Map<Bound, Row[] | ClientError>();
  let splits = 0;
  let lastError: ClientError | undefined;

  async function settle(chunk: readonly Bound[]): Promise<void> {
    if (query.allowance.isSpent) return;
    try {
      for (const [value, rows] of await readChunk(query, chunk)) outcomes.set(value, rows);
    } catch (error) {
      if (!mayBeOneValue(error) || isOverload(error)) throw error;
      lastError = error;
      if (chunk.length === 1) outcomes.set(chunk[0] as Bound, error);
      if (chunk.length === 1 || splits === MOST_SPLITS) return;
      // A query that fails with no values at all, say for a dropped table, fails the batch right here.
      if (splits++ === 0) await readChunk(query, []);
      for (const half of partsOf(chunk, 2)) await settle(half);
    }
  }

  // Sorted, so that the same values make the same statement.
  for (const chunk of chunksOf([...new Set(values)].sort())) await settle(chunk);
  let unreached: Unreached | undefined;
  return values.map((value) => {
    const outcome = outcomes.get(value);
    if (outcome) return outcome;
    unreached ??= new Unreached(splits === MOST_SPLITS ? lastError : undefined);
    return unreached;
  });
}

async function readChunk(query: BatchQuery, chunk: readonly Bound[]): Promise<Map<Bound, Row[]>> {
  const { params, parameter, allowance } = query;
  const rows = await query.read(
    { ...params, [parameter]: `[${chunk.join(',')}]` },
    allowance.limitsFor(chunk.length),
    chunk,
  );
  allowance.count(rows.length);
  const rowsByValue = new Map(chunk.map((value) => [value, [] as Row[]]));
  // WITH FILL turns an empty result into rows that belong to no value.
  for (const row of rows) rowsByValue.get(row.keys[0] as Bound)?.push(row);
  return rowsByValue;
}

function chunksOf(values: readonly Bound[]): Bound[][] {
  const chunks: Bound[][] = [];
  let roomBytes = 0;
  for (const value of values) {
    const bytes = Buffer.byteLength(value) + 1;
    if (bytes > roomBytes) {
      chunks.push([]);
      roomBytes = CHUNK_BYTES;
    }
    chunks.at(-1)?.push(value);
    roomBytes -= bytes;
  }
  return chunks;
}

/** Cuts a list into at most `count` parts of about one size. */
export function partsOf<T>(items: readonly T[], count: number): T[][] {
  const size = Math.ceil(items.length / count) || 1;
  return Array.from({ length: Math.ceil(items.length / size) }, (_, at) =>
    items.slice(at * size, (at + 1) * size),
  );
}
