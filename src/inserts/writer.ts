import { randomUUID } from 'node:crypto';
import { ExponentialBackoff, handleWhen, retry } from 'cockatiel';
import type { Logger } from 'pino';
import { QueryError } from '../clickhouse/database.ts';
import { isFault, Refusal } from '../clickhouse/failures.ts';
import { ClientError, messageOf } from '../errors.ts';
import type { OpenSession } from '../guard/session.ts';
import { type Batch, DATA_SETTINGS, dataOf } from './batch.ts';
import { CrashCheck, Unconfirmed } from './crash-check.ts';
import type { CurrentPlans } from './current-plans.ts';

/** Whatever the user's profile says, an answer means that the rows are readable everywhere, and stored once. */
const SETTINGS = {
  ...DATA_SETTINGS,
  async_insert: 0,
  distributed_foreground_insert: 1,
  insert_distributed_one_random_shard: 0,
  materialized_views_ignore_errors: 0,
  insert_deduplicate: 1,
  deduplicate_blocks_in_dependent_materialized_views: 1,
};

/** Lasts for some seconds, which lets merges catch up with a table that has too many parts. */
const RETRY = retry(handleWhen(metTrouble), {
  maxAttempts: 8,
  backoff: new ExponentialBackoff({ initialDelay: 100, maxDelay: 2000 }),
});

/** ClickHouse has found a type in the header that is no longer the column's, and has read no row. */
const OTHER_TYPE = /^Code: \d+\. DB::Exception: Type of '.*' must be/;

/** Stores batches. It sends one a second time only where that cannot store it twice. */
export class Writer {
  readonly #open: OpenSession;
  readonly #plans: CurrentPlans;
  readonly #crashCheck: CrashCheck;

  constructor(open: OpenSession, plans: CurrentPlans, log: Logger) {
    this.#open = open;
    this.#plans = plans;
    this.#crashCheck = new CrashCheck(open, log);
  }

  /** `keyToken` stands for a client's key and rows. Rejects with a `Refusal` only if nothing was stored. */
  async write(batch: Batch, keyToken?: string): Promise<void> {
    const { plan } = batch;
    const token = keyToken ?? randomUUID();
    let mayBeStored = false;

    const send = async (rows: Batch, sentToken: string): Promise<void> => {
      try {
        await this.#send(rows, sentToken);
        mayBeStored = true;
      } catch (error) {
        mayBeStored ||= isFault(error, 'server', 'view', 'cancelled') && !(error instanceof Refusal);
        throw error;
      }
    };
    const attempt = async (): Promise<void> => {
      const mayBeRetry = keyToken !== undefined || mayBeStored;
      // ClickHouse itself checks the types of the first table. It checks none further on, nor that a retry is safe.
      const goesOnward = plan.cells.some((cell) => cell.goesOnward);
      await this.#plans.confirm(plan, mayBeRetry || goesOnward ? 'now' : 'recent');
      if (!mayBeRetry) return send(batch, token);
      if (!plan.noRetry) return this.#crashCheck.send(batch, token, send);
      const message = 'The table no longer takes an idempotencyKey, so the rows were not sent.';
      throw new ClientError('QUERY_FAILED', message, {
        cause: `${plan.noRetry.message} ${plan.noRetry.mend}`,
      });
    };

    try {
      await (plan.noRetry ? attempt() : RETRY.execute(attempt));
    } catch (error) {
      // A later try that is refused says nothing about what an earlier one stored.
      const isFinal = keyToken !== undefined && error instanceof Unconfirmed;
      throw mayBeStored && !isFinal ? unanswered(error, keyToken) : error;
    }
  }

  async #send(batch: Batch, token: string): Promise<void> {
    const { plan } = batch;
    const database = this.#open({ view: plan.definition.name, established: false });
    const settings = { ...SETTINGS, insert_deduplication_token: token };
    try {
      await database.write({ sql: plan.sql, settings }, dataOf(batch));
    } catch (error) {
      if (isFault(error, 'statement') && OTHER_TYPE.test(error.detail))
        await this.#plans.confirm(plan, 'now');
      throw error;
    }
  }
}

/** ClickHouse was asked, and met trouble that may pass. */
function metTrouble(error: unknown): error is QueryError {
  return isFault(error, 'server') && !(error instanceof Refusal);
}

function unanswered(error: unknown, keyToken: string | undefined): QueryError {
  const advice = keyToken ? 'Retry with the same idempotencyKey.' : 'A retry may store them twice.';
  const message = `The insert was not confirmed, but its rows may have been stored. ${advice}`;
  const detail = error instanceof QueryError ? error.detail : messageOf(error);
  const fault = isFault(error, 'view', 'cancelled') ? error.fault : 'server';
  return new QueryError('UNAVAILABLE', message, { fault, detail, retryAfterMs: 1000 });
}
