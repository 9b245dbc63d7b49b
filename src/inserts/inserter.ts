import { randomUUID } from 'node:crypto';
import { Counter } from 'prom-client';
import type { Caller } from '../access/caller.ts';
import { QueryError } from '../clickhouse/database.ts';
import { isFault, Refusal } from '../clickhouse/failures.ts';
import { digest } from '../digest.ts';
import { ClientError } from '../errors.ts';
import type { OpenSession } from '../guard/session.ts';
import type { Args } from '../plans/plan.ts';
import type { Services } from '../services.ts';
import { type Batch, batchOf } from './batch.ts';
import { Coalescer } from './coalescer.ts';
import { keepPlansCurrent } from './current-plans.ts';
import type { InsertPlan } from './plan-insert.ts';
import { Writer } from './writer.ts';

export interface Inserter {
  /** Gives the number of rows once they are readable and announced. `args` has its claims filled in. */
  insert(plan: InsertPlan, args: Args, caller: Caller): Promise<number>;
  /** Refuses new inserts and waits for those under way. Call it before the guard closes. */
  close(): Promise<void>;
}

/** Rows that wait for ClickHouse may take as much room as this many of the largest requests, or 32 MB if more. */
const PENDING_REQUESTS = 8;
/** What a waiting mutation costs beyond its rows, roughly. */
const OVERHEAD_BYTES = 2048;
/** Beyond this many characters, a batch is worth a part of its own. */
const SMALL_LENGTH = 16 * 1024;
/** Without a subject, all claims tell callers apart but these, as a caller may well renew a token before retrying. */
const PASSING_CLAIMS = new Set(['exp', 'iat', 'nbf', 'jti', 'auth_time', 'nonce', 'sid', 'at_hash']);

export function createInserter(
  { settings, log, registry }: Services,
  open: OpenSession,
  announce: (table: string) => Promise<void>,
): Inserter {
  const writer = new Writer(open, log);
  const currentPlanOf = keepPlansCurrent(open);
  const coalescer = new Coalescer(store);
  const pending = new Set<Promise<void>>();
  const insertedRows = new Counter({
    name: 'livehouse_inserted_rows_total',
    help: 'Rows that mutations have acknowledged.',
    labelNames: ['view'],
    registers: [registry],
  });
  const maxPendingBytes = Math.max(PENDING_REQUESTS * settings.maxRequestBytes, 32 * 2 ** 20);
  let pendingBytes = 0;
  let isClosed = false;

  async function insert(first: InsertPlan, args: Args, caller: Caller): Promise<number> {
    if (args.idempotencyKey === '')
      throw new ClientError('BAD_USER_INPUT', '"idempotencyKey" must not be empty.');
    const plan = await currentPlanOf(first);
    if (isClosed || pendingBytes > maxPendingBytes) {
      throw new Refusal('view', 'No more inserts can be taken just now.');
    }
    const batch = batchOf(plan, plan.bind(args.rows));
    if (batch.rows.length === 0) return 0;

    const bytes = batch.data.length + OVERHEAD_BYTES;
    const stored = route(batch, args.idempotencyKey, caller);
    pending.add(stored);
    pendingBytes += bytes;
    try {
      await stored;
    } finally {
      pending.delete(stored);
      pendingBytes -= bytes;
    }
    insertedRows.inc({ view: plan.definition.name }, batch.rows.length);
    return batch.rows.length;
  }

  function route(batch: Batch, key: unknown, caller: Caller): Promise<void> {
    const { definition, target, sql } = batch.plan;
    // A token covers a whole insert, and a retry would not meet the same neighbours. So these go alone.
    if (key != null) return store(batch, digest(identityOf(caller, batch), definition.name, key));
    if (batch.data.length > SMALL_LENGTH) return store(batch);
    // Where a failure cannot be pinned on one mutation, only those of one tenant may share it.
    return coalescer.add(
      JSON.stringify([definition.name, sql, target.isAlone || identityOf(caller, batch)]),
      batch,
    );
  }

  async function store(batch: Batch, keyToken?: string): Promise<void> {
    const { definition, target } = batch.plan;
    try {
      await writer.write(batch, keyToken ?? randomUUID());
    } catch (error) {
      if (error instanceof Refusal || !isFault(error, 'server', 'view', 'cancelled')) throw error;
      const advice = keyToken ? 'Retry with the same idempotencyKey.' : 'A retry may store them twice.';
      const message = `The insert was not confirmed, but its rows may have been stored. ${advice}`;
      throw new QueryError('UNAVAILABLE', message, {
        fault: error.fault,
        detail: error.detail,
        retryAfterMs: 1000,
      });
    }
    // The rows are stored, so the mutation must succeed. The watcher makes up for a lost announcement.
    await Promise.all(target.names.map((table) => announce(table))).catch((error) =>
      log.warn({ view: definition.name, err: error }, 'could not announce an insert'),
    );
  }

  async function close(): Promise<void> {
    isClosed = true;
    await Promise.allSettled(pending);
  }

  return { insert, close };
}

/** Issuers add claims of their own that differ in each token, so a subject goes by the claims that it writes. */
function identityOf({ claims = {} }: Caller, { plan, rows }: Batch): unknown {
  if (claims.sub !== undefined) return [claims.iss, claims.sub, plan.claimed.map((at) => rows[0]?.[at])];
  return Object.entries(claims)
    .filter(([name]) => !PASSING_CLAIMS.has(name))
    .sort(([a], [b]) => (a < b ? -1 : 1));
}
