/**
 * A MergeTree that is not replicated notes an insert's token just before it commits the part. If the server dies
 * in between, it later drops the retry as a duplicate, and answers just as if it had stored it. No node can know
 * what another sent before a crash, so every insert that may be a retry is judged from these facts alone:
 *
 * 1. If the server has dropped no duplicate at all around the insert, it stored this one. That is the usual case.
 * 2. Otherwise a plain MergeTree can be searched for the rows. Finding them counts only if they have ids of their own.
 * 3. A table commits before its views do. So if it lacked the rows before this try, no earlier try reached them.
 * 4. Nothing else can be known, such as whether a SummingMergeTree has counted the rows. Then the insert is in
 *    doubt if the tables have been through a restart lately.
 */
import { LRUCache } from 'lru-cache';
import type { Logger } from 'pino';
import type { Database } from '../clickhouse/database.ts';
import { isFault } from '../clickhouse/failures.ts';
import { digest } from '../digest.ts';
import { ClientError } from '../errors.ts';
import type { OpenSession } from '../guard/session.ts';
import type { InsertPlan } from '../plans/inserts/plan-insert.ts';
import { forwardsOf } from '../plans/inserts/routes.ts';
import {
  canKeepTokenWithoutRows,
  clustersOf,
  droppedNothing,
  hasRowPolicy,
  hasSeenRestart,
  readServerState,
  type ServerState,
} from '../plans/inserts/server-state.ts';
import { type Batch, contentOf } from './batch.ts';
import { FreshRead } from './fresh-read.ts';
import { openPrimary } from './open-primary.ts';
import { type Copies, countCopies, hasLookAlikes } from './stored-copies.ts';

export type Send = (batch: Batch, token: string) => Promise<void>;

/** For this long after a server has started, an insert may be the retry of one that its crash cut off. */
const RECOVERY_SECONDS = 3600;
/** A repair can be cut off by a crash too, and then needs a repair of its own. */
const MOST_REPAIRS = 3;

const IN_DOUBT =
  'ClickHouse has restarted, and it cannot be confirmed that these rows reached all of their tables. ' +
  'A retry will not change that: look for them before you send them with a new idempotencyKey.';
const LOST =
  'ClickHouse takes these rows for a duplicate, but its table does not show them: a crash may have lost them. ' +
  'A retry will not change that, and its materialized views may have them.';

/** The last word on an insert whose rows may be missing. */
export class Unconfirmed extends ClientError {
  constructor(message: string) {
    super('QUERY_FAILED', message, { cause: message });
  }
}

export class CrashCheck {
  readonly #open: OpenSession;
  readonly #log: Logger;
  /** Mutations that write to the same servers share their readings. */
  readonly #states = new Map<string, FreshRead<ServerState>>();
  /** By token, where rows were proved to have arrived. Forgetting that can only turn a count into an error. */
  readonly #proved = new LRUCache<string, 'views' | 'everywhere'>({ max: 10_000 });
  /** By their content, the token under which rows were last seen to be stored. */
  readonly #tokens = new LRUCache<string, string>({ max: 10_000 });

  constructor(open: OpenSession, log: Logger) {
    this.#open = open;
    this.#log = log;
  }

  /** Sends a batch that may have been sent before, and resolves only if its rows are stored. */
  async send(batch: Batch, token: string, send: Send, repairs = 0): Promise<void> {
    const { plan } = batch;
    if (!canKeepTokenWithoutRows(plan.target)) return send(batch, token);
    const database = openPrimary(this.#open, `${plan.definition.name} read-back`);
    const state = this.#stateOf(plan);
    const feedsViews = forwardsOf(plan.target.route).some(({ views }) => views.length > 0);

    const before = await state.recent();
    const copiesBefore = feedsViews && isRecovering(before) ? await countCopies(database, batch) : undefined;
    await send(batch, token);
    if (copiesBefore?.every(({ stored }) => stored === 0)) this.#proved.set(token, 'views');
    const after = await state.now();
    if (droppedNothing(before, after)) {
      this.#proved.set(token, 'everywhere');
      this.#tokens.set(contentKeyOf(batch), token);
      return;
    }

    const copies = await countCopies(database, batch);
    const missing = missingOf(batch, copies ?? []);
    if (missing.rows.length > 0) {
      this.#proved.delete(token);
      // Views have just been given these rows, and would count a repair as well.
      if (feedsViews || repairs === MOST_REPAIRS || (await mayHideRows(database, plan))) {
        throw new Unconfirmed(LOST);
      }
      const facts = { view: plan.definition.name, rows: missing.rows.length };
      this.#log.warn(facts, 'ClickHouse lost an insert in a crash: writing it again');
      return this.send(missing, digest(token, contentOf(missing)), send, repairs + 1);
    }

    const proved = this.#proved.get(token);
    if (proved === 'everywhere' || !isRecovering(after)) return;
    // What has just been written to a table that lacked it is this insert's, whatever else the table holds.
    if (proved === 'views' && copies) return;
    if (!feedsViews && copies && (await this.#areItsOwn(database, batch, token, copies))) return;
    if (await hasSeenRestart(database, plan.target)) throw new Unconfirmed(IN_DOUBT);
  }

  /** Rows that are found may be another insert's, if they have no ids or anything shows that those repeat. */
  async #areItsOwn(
    database: Database,
    batch: Batch,
    token: string,
    copies: readonly Copies[],
  ): Promise<boolean> {
    return (
      batch.plan.hasRowId &&
      (this.#tokens.get(contentKeyOf(batch)) ?? token) === token &&
      copies.every(({ indexes, stored }) => stored === indexes.length) &&
      !(await hasLookAlikes(database, batch, batch.rows.length - copies.length))
    );
  }

  #stateOf({ target }: InsertPlan): FreshRead<ServerState> {
    const servers = String(clustersOf(target));
    return this.#states.getOrInsertComputed(
      servers,
      () => new FreshRead(() => readServerState(openPrimary(this.#open, 'insert duplicates'), target)),
    );
  }
}

function contentKeyOf(batch: Batch): string {
  return digest(batch.plan.target.sql, contentOf(batch));
}

function isRecovering({ uptimeSeconds }: ServerState): boolean {
  return uptimeSeconds < RECOVERY_SECONDS;
}

function missingOf({ plan, rows }: Batch, copies: readonly Copies[]): Batch {
  const absent = new Set(copies.flatMap(({ indexes, stored }) => (stored === 0 ? indexes : [])));
  return { plan, rows: rows.filter((_, index) => absent.has(index)) };
}

/** Rows that are only hidden must not be written again. A user who may not see the policies cannot rule that out. */
function mayHideRows(database: Database, { target }: InsertPlan): Promise<boolean> {
  return hasRowPolicy(database, target).catch(
    (error) => isFault(error, 'statement') || Promise.reject(error),
  );
}
