import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ClickHouseClient } from '@clickhouse/client';
import DataLoader from 'dataloader';
import type { Settings } from '../settings.ts';
import { formatDuration } from '../units.ts';
import type { QueryError, Statement } from './database.ts';
import { cancelled, failure, isFault } from './failures.ts';
import { openClient } from './open-client.ts';
import { PROFILE_SQL, type Profile, readProfile, type SettingRow } from './profile.ts';
import { type Request, rowsRequest } from './request.ts';
import { send } from './send.ts';

export type Limits = Pick<Settings, 'queryTimeoutMs' | 'maxResultBytes'>;

export interface RunOptions {
  readonly signal?: AbortSignal;
  /** Called once, when the query is no longer in ClickHouse. That can be long after `run` has rejected. */
  readonly onEnd?: () => void;
}

/** A server that takes longer than this over a trivial statement counts as not answering. */
const PATIENCE_MS = 3000;
/** A KILL can overtake its query, or reach another replica. This many that find nothing settle it. */
const MISSES = 7;
const ALREADY_RUNNING = 216;

/** One ClickHouse server. Every statement has an id and a deadline, and is followed until it has ended. */
export class Server {
  readonly #client: ClickHouseClient;
  readonly #limits: Limits;
  readonly #running = new Set<string>();
  #profile: Promise<Profile> | undefined;
  #lastKill: Promise<unknown> = Promise.resolve();
  #isClosed = false;

  /** One KILL at a time serves all who wait, so that cancelling adds at most one query to the server. */
  readonly #kills = new DataLoader((ids: readonly string[]) => this.#kill(ids), {
    cache: false,
    batchScheduleFn: (dispatch) => void this.#lastKill.then(dispatch, dispatch),
  });

  constructor(url: string, limits: Limits) {
    this.#client = openClient(url);
    this.#limits = limits;
  }

  profile(): Promise<Profile> {
    return this.#profile ?? this.probe();
  }

  /** Proves that the server runs queries, by reading the profile afresh. */
  probe(): Promise<Profile> {
    this.#profile = this.#ask<SettingRow>({ sql: PROFILE_SQL }).then((rows) =>
      readProfile(rows, this.#limits.queryTimeoutMs),
    );
    this.#profile.catch(() => {
      this.#profile = undefined;
    });
    return this.#profile;
  }

  async run<Answer>(request: Request<Answer>, { signal, onEnd }: RunOptions = {}): Promise<Answer> {
    const queryId = newQueryId();
    let ended: Promise<void> = Promise.resolve();
    try {
      const settings = { ...(await this.profile()).settings, ...request.settings };
      if (signal?.aborted || this.#isClosed) throw cancelled();
      const maxBytes = request.maxBytes ?? this.#limits.maxResultBytes;
      this.#running.add(queryId);
      const hangUp = new AbortController();
      const sent = send(this.#client, { ...request, settings, maxBytes }, { queryId, signal: hangUp.signal });
      return await this.#inTime(sent, signal).catch(async (error: QueryError) => {
        if (provesEnd(error)) throw error;
        const firstKill = this.#kills.load(queryId);
        ended = this.#reap(queryId, sent, firstKill).finally(() => hangUp.abort());
        // A slow query and a frozen server look alike, until the KILL is answered or not.
        if (error.fault !== 'view') throw error;
        throw await firstKill.then(
          () => error,
          (killError) => (isFault(killError, 'server') ? killError : error),
        );
      });
    } finally {
      void ended.then(() => {
        this.#running.delete(queryId);
        onEnd?.();
      });
    }
  }

  /** Kills what is still running, then hangs up. */
  async close(): Promise<void> {
    this.#isClosed = true;
    if (this.#running.size > 0) await this.#kill([...this.#running]).catch(() => {});
    await this.#client.close();
  }

  #inTime<Answer>(sent: Promise<Answer>, signal: AbortSignal | undefined): Promise<Answer> {
    const { queryTimeoutMs } = this.#limits;
    return new Promise((resolve, reject) => {
      const cancel = (): void => reject(cancelled());
      const timer = setTimeout(
        () => reject(failure('view', `The query ran for longer than ${formatDuration(queryTimeoutMs)}.`)),
        queryTimeoutMs,
      );
      signal?.addEventListener('abort', cancel);
      sent.then(resolve, reject).finally(() => {
        clearTimeout(timer);
        signal?.removeEventListener('abort', cancel);
      });
    });
  }

  /**
   * Kills until the query has ended. Its request stays open meanwhile, as the end of that is the best proof.
   * A server that does not answer may yet wake and carry on with the query, so this waits for it.
   */
  async #reap(queryId: string, sent: Promise<unknown>, firstKill: Promise<boolean>): Promise<void> {
    let isOpen = true;
    let hasEnded = false;
    const settled = sent
      .then(() => true, provesEnd)
      .then((isProof) => {
        isOpen = false;
        hasEnded = isProof;
      });
    let kill = firstKill;
    for (let round = 0, misses = 0; !this.#isClosed; round++) {
      // A user who may not KILL can only wait for the request.
      const mayBeRunning = await kill.catch((error) => isFault(error, 'server') || isOpen);
      if (!mayBeRunning && (!isOpen || ++misses === MISSES)) return;
      const pause = sleep(Math.min(50 * 2 ** round, 1000), undefined, { ref: false });
      await (isOpen || hasEnded ? Promise.race([settled, pause]) : pause);
      if (hasEnded) return;
      kill = this.#kills.load(queryId);
    }
    kill.catch(() => {});
  }

  /** Says of each query whether it was still running. */
  async #kill(ids: readonly string[]): Promise<boolean[]> {
    const killed = this.#ask<[status: string, queryId: string]>({
      sql: `KILL QUERY WHERE query_id IN ('${ids.join("', '")}') ASYNC`,
    });
    this.#lastKill = killed;
    const running = new Set((await killed).map(([, queryId]) => queryId));
    return ids.map((id) => running.has(id));
  }

  #ask<Row>(statement: Statement): Promise<Row[]> {
    const request = { ...rowsRequest<Row>(statement), maxBytes: 2 ** 26 };
    return send(this.#client, request, { queryId: newQueryId(), signal: AbortSignal.timeout(PATIENCE_MS) });
  }
}

function newQueryId(): string {
  return `livehouse-${randomUUID()}`;
}

/** ClickHouse has had its last word on the query. */
function provesEnd({ errorNumber }: QueryError): boolean {
  return errorNumber !== undefined && errorNumber !== ALREADY_RUNNING;
}
