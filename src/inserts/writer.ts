import { ExponentialBackoff, handleWhen, retry } from 'cockatiel';
import { LRUCache } from 'lru-cache';
import type { Logger } from 'pino';
import type { Database, QueryError } from '../clickhouse/database.ts';
import { isFault, Refusal } from '../clickhouse/failures.ts';
import type { OpenSession } from '../guard/session.ts';
import { type Batch, batchOf, LITERALS_ONLY } from './batch.ts';
import { findMissingRows } from './missing-rows.ts';

/** Whatever the user's profile says, an answer means that the rows are readable, and stored once. */
const SETTINGS = {
  ...LITERALS_ONLY,
  input_format_defaults_for_omitted_fields: 1,
  async_insert: 0,
  distributed_foreground_insert: 1,
  insert_deduplicate: 1,
  deduplicate_blocks_in_dependent_materialized_views: 1,
};

/** Lasts for some seconds, which lets merges catch up with a table that has too many parts. */
const RETRY = retry(handleWhen(metTrouble), {
  maxAttempts: 8,
  backoff: new ExponentialBackoff({ initialDelay: 100, maxDelay: 2000 }),
});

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

  /** Rejects with a `Refusal` only if nothing was sent. */
  async write(batch: Batch, token: string): Promise<void> {
    const { definition, target } = batch.plan;
    const database = this.#open({ view: definition.name, established: false });
    if (target.duplicates) return send(database, batch, token);

    let trouble: QueryError | undefined;
    const attempt = async (): Promise<void> => {
      try {
        await send(database, batch, token);
        if (this.#interrupted.has(token)) await this.#repair(database, batch, token);
      } catch (error) {
        if (!metTrouble(error)) throw error;
        trouble = error;
        if (error.errorNumber === undefined) this.#interrupted.set(token, true);
        throw error;
      }
    };
    // A later try that is refused says nothing about what an earlier one stored.
    await RETRY.execute(attempt).catch((error) => Promise.reject(trouble ?? error));
  }

  /**
   * A MergeTree that is not replicated notes a token just before it commits the part. After a crash in
   * between, it acknowledges the retry and drops its rows. So they are looked for, and written if missing.
   */
  async #repair(database: Database, batch: Batch, token: string): Promise<void> {
    const view = batch.plan.definition.name;
    const missing = await findMissingRows(database, batch).catch((error) => {
      if (error instanceof Refusal || !isFault(error, 'statement', 'view')) throw error;
      this.#log.warn({ view, cause: error.detail }, 'could not read back an insert that was cut off');
      return [];
    });
    if (missing.length > 0) {
      this.#log.warn(
        { view, rows: missing.length },
        'ClickHouse lost an insert in a crash: writing it again',
      );
      await send(database, batchOf(batch.plan, missing), `${token}-again`);
    }
    this.#interrupted.delete(token);
  }
}

/** The insert was sent, and met trouble that may pass. */
function metTrouble(error: unknown): error is QueryError {
  return isFault(error, 'server') && !(error instanceof Refusal);
}

function send(database: Database, { plan, data }: Batch, token: string): Promise<void> {
  return database.write(
    { sql: plan.sql, settings: { ...SETTINGS, insert_deduplication_token: token } },
    data,
  );
}
