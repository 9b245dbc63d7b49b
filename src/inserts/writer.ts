import { randomUUID } from 'node:crypto';
import { ExponentialBackoff, handleWhen, retry } from 'cockatiel';
import { LRUCache } from 'lru-cache';
import type { Logger } from 'pino';
import type { Database, Statement } from '../clickhouse/database.ts';
import { isFault, Refusal } from '../clickhouse/failures.ts';
import type { OpenSession } from '../guard/session.ts';
import { type Batch, batchOf, isSmall, LITERALS_ONLY } from './batch.ts';
import { findMissingRows } from './missing-rows.ts';

/** Whatever the user's profile says, an answer means that the rows are readable, and stored once. */
const DIRECT = {
  async_insert: 0,
  distributed_foreground_insert: 1,
  insert_deduplicate: 1,
  deduplicate_blocks_in_dependent_materialized_views: 1,
  ...LITERALS_ONLY,
};

/** ClickHouse puts the inserts of a few milliseconds in one part, and keeps the token of each. */
const GATHERED = {
  ...DIRECT,
  async_insert: 1,
  wait_for_async_insert: 1,
  deduplicate_insert: 'enable',
  async_insert_use_adaptive_busy_timeout: 0,
  async_insert_busy_timeout_max_ms: 10,
};

const RETRY = retry(
  handleWhen((error) => isFault(error, 'server') && !(error instanceof Refusal)),
  { maxAttempts: 3, backoff: new ExponentialBackoff({ initialDelay: 200, maxDelay: 2000 }) },
);

/** Stores batches. It sends one a second time only where that cannot store it twice. */
export class Writer {
  readonly #open: OpenSession;
  readonly #log: Logger;
  /** The tokens of inserts that were cut off, as by a crash. */
  readonly #interrupted = new LRUCache<string, true>({ max: 10_000 });

  constructor(open: OpenSession, log: Logger) {
    this.#open = open;
    this.#log = log;
  }

  /** `keyToken` comes from the caller's `idempotencyKey`. Without one, the batch is never taken for another. */
  async write(batch: Batch, keyToken?: string): Promise<void> {
    const { definition, target, gathersByToken } = batch.plan;
    const database = this.#open({ view: definition.name, established: false });
    const token = keyToken ?? randomUUID();
    if (target.duplicates) return send(database, batch, token, DIRECT);

    const isGathered = keyToken !== undefined && gathersByToken && isSmall(batch);
    let firstError: unknown;
    try {
      await RETRY.execute(async () => {
        try {
          await (isGathered ? gather(database, batch, token) : send(database, batch, token, DIRECT));
          if (this.#interrupted.has(token)) await this.#repair(database, batch, token);
        } catch (error) {
          firstError ??= error;
          const isCutOff = isFault(error, 'server') && !(error instanceof Refusal) && !error.errorNumber;
          if (isCutOff) this.#interrupted.set(token, true);
          throw error;
        }
      });
    } catch (error) {
      // A refusal says that nothing was sent, which is untrue after a first try.
      throw error instanceof Refusal ? firstError : error;
    }
  }

  /**
   * A MergeTree that is not replicated notes a token just before it commits the part. After a crash in
   * between, it acknowledges the retry and drops its rows. So they are looked for, and written if missing.
   */
  async #repair(database: Database, batch: Batch, token: string): Promise<void> {
    const view = batch.plan.definition.name;
    const missing = await findMissingRows(database, batch).catch((error) => {
      if (error instanceof Refusal || !isFault(error, 'statement', 'view')) throw error;
      this.#log.warn({ view, detail: error.detail }, 'Could not read back an insert that was cut off');
      return [];
    });
    if (missing.length > 0) {
      this.#log.warn(
        { view, rows: missing.length },
        'ClickHouse lost an insert in a crash: writing it again',
      );
      await send(database, batchOf(batch.plan, missing), `${token}-again`, DIRECT);
    }
    this.#interrupted.delete(token);
  }
}

/** Gathered inserts fail together, so one that fails is tried alone: the bad row may be someone else's. */
function gather(database: Database, batch: Batch, token: string): Promise<void> {
  return send(database, batch, token, GATHERED).catch((error) =>
    isFault(error, 'statement') ? send(database, batch, token, DIRECT) : Promise.reject(error),
  );
}

function send(
  database: Database,
  { plan, data }: Batch,
  token: string,
  settings: Statement['settings'],
): Promise<void> {
  return database.write(
    { sql: plan.sql, settings: { ...settings, insert_deduplication_token: token } },
    data,
  );
}
