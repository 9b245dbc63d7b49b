import DataLoader from 'dataloader';
import { type Bound, type Params, QueryError } from '../clickhouse/database.ts';
import { isFault } from '../clickhouse/failures.ts';
import { ClientError } from '../errors.ts';
import type { QueryPlan, Row } from '../plans/plan.ts';
import { Suspects } from './suspects.ts';

/** ClickHouse refuses a parameter of more than 131,072 bytes. */
const CHUNK_BYTES = 120_000;
/** A chunk whose answer is longer than this is split, even if each of its values is within the limit. */
const ANSWER_BYTES = 64 * 2 ** 20;
/** An overload takes long to happen, so its chunk is cut finer than in half, to find the value in fewer rounds. */
const OVERLOAD_PARTS = 16;

/** How far the search for failing values may go in one batch. The next batch carries on from there. */
interface Budget {
  splits: number;
  overloads: number;
}

const BUDGET: Budget = { splits: 64, overloads: 6 };
/** Suspects mostly fail again, and must not slow the rest. */
const SUSPECT_BUDGET: Budget = { splits: 16, overloads: 1 };

/** A query that takes many values in one array parameter, and gives each row's value as its key. */
export interface Batch {
  readonly plan: QueryPlan;
  readonly parameter: string;
  /** All the other parameters. */
  readonly params: Params;
  readonly maxValueBytes: number;
  read(params: Params, maxBytes: number): Promise<Row[]>;
}

type Outcome = Row[] | ClientError;

/** Gives each value the rows that it would get alone. For one refresh: it remembers every answer. */
export function createBatchLoader(
  batch: Batch,
  options?: DataLoader.Options<Bound, Row[]>,
): DataLoader<Bound, Row[]> {
  return new DataLoader<Bound, Row[]>((values) => loadBatch(batch, values), options);
}

/** Whether one value may be to blame for a failure. Any other would meet every value alike. */
export function mayBeOneValue(error: unknown): error is ClientError {
  if (!(error instanceof QueryError)) return error instanceof ClientError;
  return isFault(error, 'statement', 'view') && error.code !== 'UNAVAILABLE';
}

/** The query ran out of time or memory. */
function isOverload(error: ClientError | undefined): boolean {
  return isFault(error, 'view') && error.code === 'QUERY_FAILED';
}

/** Its queries run one after another, so that a batch takes one slot of the cap and leaves none running. */
async function loadBatch(batch: Batch, values: readonly Bound[]): Promise<Outcome[]> {
  const suspects = new Suspects(batch.plan, batch.params);
  const outcomes = new Map<Bound, Outcome>();
  let lastError: ClientError | undefined;
  let runWithoutValues: Promise<unknown> | undefined;

  async function settle(chunks: readonly (readonly Bound[])[], budget: Budget): Promise<void> {
    for (const chunk of chunks) {
      if (budget.overloads === 0) return;
      const startMs = performance.now();
      try {
        for (const [value, rows] of await readChunk(batch, chunk)) {
          outcomes.set(value, rows);
          suspects.clear(value);
        }
      } catch (error) {
        if (!mayBeOneValue(error)) throw error;
        lastError = error;
        const overloaded = isOverload(error);
        if (overloaded) budget.overloads--;
        if (chunk.length === 1) {
          outcomes.set(chunk[0] as Bound, error);
          suspects.accuse(chunk[0] as Bound, error, isFault(error, 'view') ? performance.now() - startMs : 0);
        } else if (budget.splits-- > 0) {
          // A query that fails with no values at all, say for a dropped table, fails the batch right here.
          runWithoutValues ??= readChunk(batch, []);
          await runWithoutValues;
          await settle(partsOf(chunk, overloaded ? OVERLOAD_PARTS : 2), budget);
        }
      }
    }
  }

  const due = suspects.due(values);
  const isSlow = (value: Bound): boolean => isOverload(suspects.get(value)?.error);
  const slowAlone = due
    .filter(isSlow)
    .slice(0, SUSPECT_BUDGET.splits)
    .map((value) => [value]);
  const suspected = [...chunksOf(due.filter((value) => !isSlow(value))), ...slowAlone];
  // Sorted, so that the same values make the same statement.
  await settle(chunksOf(values.filter((value) => !suspects.get(value)).sort()), { ...BUDGET });
  await settle(suspected, { ...SUSPECT_BUDGET });

  // Whatever the search did not reach may be innocent, so it does not get an error that another value caused.
  const delayed = new ClientError('UNAVAILABLE', 'The result is delayed.', {
    retryAfterMs: 1000,
    cause: lastError?.cause,
  });
  return values.map((value) => outcomes.get(value) ?? suspects.get(value)?.error ?? delayed);
}

async function readChunk(batch: Batch, chunk: readonly Bound[]): Promise<Map<Bound, Row[]>> {
  const { params, parameter, maxValueBytes } = batch;
  const maxBytes = Math.max(maxValueBytes, Math.min(chunk.length * maxValueBytes, ANSWER_BYTES));
  const rows = await batch.read({ ...params, [parameter]: `[${chunk.join(',')}]` }, maxBytes);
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

function partsOf(chunk: readonly Bound[], count: number): Bound[][] {
  const size = Math.ceil(chunk.length / count);
  return Array.from({ length: Math.ceil(chunk.length / size) }, (_, at) =>
    chunk.slice(at * size, (at + 1) * size),
  );
}
