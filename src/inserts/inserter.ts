import { handleType, retry } from 'cockatiel';
import { Counter } from 'prom-client';
import type { Caller } from '../access/caller.ts';
import { accountOf } from '../budget.ts';
import { Refusal } from '../clickhouse/failures.ts';
import { digest } from '../digest.ts';
import { ClientError } from '../errors.ts';
import type { OpenSession } from '../guard/session.ts';
import type { InsertPlan } from '../plans/inserts/plan-insert.ts';
import type { Args } from '../plans/plan.ts';
import type { Services } from '../services.ts';
import { type Batch, contentOf, weightOf } from './batch.ts';
import { Coalescer } from './coalescer.ts';
import { CurrentPlans, StalePlan } from './current-plans.ts';
import { Writer } from './writer.ts';

export interface Inserter {
  /** Gives the number of rows once they are readable and announced. `args` has its claims filled in. */
  insert(plan: InsertPlan, args: Args, caller: Caller): Promise<number>;
  /** Refuses new inserts and waits for those under way. Call it before the guard closes. */
  close(): Promise<void>;
}

/** What a waiting mutation keeps on the heap beyond its rows, roughly. */
const OVERHEAD_BYTES = 8192;
/** Rows that were checked against tables that have changed since are checked again at once. */
const REPLAN = retry(handleType(StalePlan), { maxAttempts: 3 });
/** Beyond this weight, which some hundreds of short rows reach, a batch is worth a part of its own. */
const SMALL_BYTES = 256 * 1024;
/** Without a subject, all claims tell callers apart but these, as a caller may well renew a token before retrying. */
const PASSING_CLAIMS = new Set(['exp', 'iat', 'nbf', 'jti', 'auth_time', 'nonce', 'sid', 'at_hash']);

export function createInserter(
  { log, registry, budget }: Services,
  open: OpenSession,
  announce: (table: string) => Promise<void>,
): Inserter {
  const plans = new CurrentPlans(open);
  const writer = new Writer(open, plans, log);
  const coalescers = new WeakMap<InsertPlan, Coalescer>();
  const pending = new Set<Promise<number>>();
  const insertedRows = new Counter({
    name: 'livehouse_inserted_rows_total',
    help: 'Rows that mutations have acknowledged.',
    labelNames: ['view'],
    registers: [registry],
  });
  let isClosed = false;

  async function insert(plan: InsertPlan, args: Args, caller: Caller): Promise<number> {
    if (args.idempotencyKey === '')
      throw new ClientError('BAD_USER_INPUT', '"idempotencyKey" must not be empty.');
    if (isClosed) throw new Refusal('view', 'No more inserts can be taken just now.');
    const stored = REPLAN.execute(() => bindAndStore(plans.latest(plan), args, caller));
    pending.add(stored);
    try {
      const count = await stored;
      insertedRows.inc({ view: plan.definition.name }, count);
      return count;
    } finally {
      pending.delete(stored);
    }
  }

  async function bindAndStore(plan: InsertPlan, args: Args, caller: Caller): Promise<number> {
    let batch: Batch;
    try {
      batch = { plan, rows: plan.bind(args.rows) };
    } catch (error) {
      // A column may have been widened. If that cannot be found out, the refusal stands.
      const reason = await plans.confirm(plan, 'recent').catch((other) => other);
      throw reason instanceof StalePlan ? reason : error;
    }
    const { length: count } = batch.rows;
    if (count === 0) return 0;
    const bytes = weightOf(batch);
    const charge = budget.charge(accountOf(caller.id, 'inserts'), OVERHEAD_BYTES + bytes);
    try {
      await route(batch, bytes, args.idempotencyKey, caller);
    } finally {
      charge.release();
    }
    return count;
  }

  function route(batch: Batch, bytes: number, key: unknown, caller: Caller): Promise<void> {
    const { plan } = batch;
    // A token covers a whole insert, and a retry would not meet the same neighbours. So these go alone.
    if (key != null)
      return store(batch, digest(identityOf(caller, batch), plan.definition.name, key, contentOf(batch)));
    if (bytes > SMALL_BYTES) return store(batch);
    const coalescer = coalescers.getOrInsertComputed(plan, () => new Coalescer(store));
    // Where a failure cannot be pinned on one mutation, only those of one tenant may share it.
    return coalescer.add(plan.target.isAlone || JSON.stringify(identityOf(caller, batch)), batch);
  }

  async function store(batch: Batch, keyToken?: string): Promise<void> {
    const { definition, target } = batch.plan;
    await writer.write(batch, keyToken);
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
