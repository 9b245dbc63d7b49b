import DataLoader from 'dataloader';
import { LRUCache } from 'lru-cache';
import { type Bound, type Params, QueryError } from '../clickhouse/database.ts';
import { ClientError } from '../errors.ts';
import type { QueryPlan, Row } from '../plans/plan.ts';

/** ClickHouse refuses a parameter of more than 131,072 bytes. */
const CHUNK_BYTES = 120_000;
/** A chunk whose answer is longer than this is split, even if each of its values is within the limit. */
const ANSWER_BYTES = 64 * 2 ** 20;
/** How often one batch may be halved in search of the values that fail it. Each split costs two queries. */
const MAX_SPLITS = 64;
/** The same for the values that failed last time. They mostly fail again, and must not slow the rest. */
const MAX_SUSPECT_SPLITS = 16;
const SUSPECTS_BYTES = 1_000_000;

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

interface Suspect {
  readonly error: ClientError;
  readonly failedAtMs: number;
}

/** The values that last failed on their own, by parameters and value. It outlives a refresh, not a plan. */
const suspectsByPlan = new WeakMap<QueryPlan, LRUCache<string, Suspect>>();

/** Gives each value the rows that it would get alone. For one refresh: it remembers every answer. */
export function createBatchLoader(
  batch: Batch,
  options?: DataLoader.Options<Bound, Row[]>,
): DataLoader<Bound, Row[]> {
  return new DataLoader<Bound, Row[]>((values) => loadBatch(batch, values), options);
}

/** Whether a failure may be down to one value's data. Any other would meet every value alike. */
export function isDataError(error: unknown): error is ClientError {
  if (error instanceof QueryError) return error.fault === 'statement' || error.code === 'RESULT_TOO_LARGE';
  return error instanceof ClientError;
}

/** Its queries run one after another, so that a batch takes one slot of the cap and leaves none running. */
async function loadBatch(batch: Batch, values: readonly Bound[]): Promise<Outcome[]> {
  const suspects = suspectsOf(batch.plan);
  const scope = JSON.stringify(batch.params);
  const suspect = (value: Bound): Suspect | undefined =>
    suspects.size > 0 ? suspects.peek(scope + value) : undefined;
  const outcomes = new Map<Bound, Outcome>();
  let splitsLeft = 0;
  let runsWithoutValues: Promise<void> | undefined;

  async function settle(chunk: readonly Bound[]): Promise<void> {
    try {
      for (const [value, rows] of await readChunk(batch, chunk)) {
        outcomes.set(value, rows);
        if (suspect(value)) suspects.delete(scope + value);
      }
    } catch (error) {
      if (!isDataError(error)) throw error;
      if (chunk.length === 1) {
        outcomes.set(chunk[0] as Bound, error);
        suspects.set(scope + chunk[0], { error, failedAtMs: performance.now() });
      } else if (splitsLeft-- > 0) {
        // A query that fails with no values at all, say for a dropped table, fails the batch right here.
        runsWithoutValues ??= readChunk(batch, []).then(() => undefined);
        await runsWithoutValues;
        await settle(chunk.slice(0, chunk.length >> 1));
        await settle(chunk.slice(chunk.length >> 1));
      } else {
        // These may be innocent, so they do not get an error that another value caused.
        const untried = new ClientError('UNAVAILABLE', 'The result is delayed.', {
          retryAfterMs: 1000,
          cause: error,
        });
        for (const value of chunk) outcomes.set(value, suspect(value)?.error ?? untried);
      }
    }
  }

  // Sorted, so that the same values make the same statement. Suspects take turns, so that each can recover.
  const trusted = values.filter((value) => !suspect(value)).sort();
  const suspected = values
    .filter(suspect)
    .sort((a, b) => (suspect(a)?.failedAtMs ?? 0) - (suspect(b)?.failedAtMs ?? 0));
  splitsLeft = MAX_SPLITS;
  for (const chunk of chunksOf(trusted)) await settle(chunk);
  splitsLeft = MAX_SUSPECT_SPLITS;
  for (const chunk of chunksOf(suspected)) await settle(chunk);
  return values.map((value) => outcomes.get(value) as Outcome);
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

function suspectsOf(plan: QueryPlan): LRUCache<string, Suspect> {
  const suspects =
    suspectsByPlan.get(plan) ??
    new LRUCache<string, Suspect>({ maxSize: SUSPECTS_BYTES, sizeCalculation: (_, key) => key.length + 100 });
  suspectsByPlan.set(plan, suspects);
  return suspects;
}
