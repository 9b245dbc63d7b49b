import type { ClickHouseClient } from '@clickhouse/client';
import type { Settings } from '../settings.ts';
import { formatDuration } from '../units.ts';
import type { QueryError } from './database.ts';
import { cancelled, failure, provesEnd } from './failures.ts';
import { openClient } from './open-client.ts';
import { PROFILE_SQL, type Profile, readProfile, type SettingRow } from './profile.ts';
import { Reaper } from './reaper.ts';
import { type Request, rowsRequest } from './request.ts';
import { ask, newQueryId, send } from './send.ts';

export type Limits = Pick<Settings, 'queryTimeoutMs' | 'maxResultBytes'>;

export interface RunOptions {
  readonly signal?: AbortSignal;
  /** Called once, when the query is no longer in ClickHouse. That can be long after `run` has rejected. */
  readonly onEnd?: () => void;
}

/** A profile that an operator edits takes effect within this time. */
const PROFILE_LIFETIME_MS = 60_000;

/** One ClickHouse server. Every statement has an id and a deadline, and is followed until it has ended. */
export class Server {
  readonly #client: ClickHouseClient;
  readonly #limits: Limits;
  readonly #reaper: Reaper;
  readonly #running = new Set<string>();
  #profile: Promise<Profile> | undefined;
  #profileReadAtMs = 0;
  #isClosed = false;

  constructor(url: string, limits: Limits) {
    this.#client = openClient(url);
    this.#limits = limits;
    this.#reaper = new Reaper(this.#client);
  }

  profile(): Promise<Profile> {
    const isFresh = performance.now() - this.#profileReadAtMs < PROFILE_LIFETIME_MS;
    return (isFresh && this.#profile) || this.probe();
  }

  /** Proves that the server runs queries, by reading the profile afresh. */
  probe(): Promise<Profile> {
    this.#profileReadAtMs = performance.now();
    this.#profile = ask(this.#client, rowsRequest<SettingRow>({ sql: PROFILE_SQL })).then(
      (rows) => readProfile(rows, this.#limits.queryTimeoutMs),
      (error: QueryError) => {
        // This statement is sound, so what is refused is the URL: its database, or a setting in it.
        throw error.fault === 'statement' ? failure('login', error.detail, error.errorNumber) : error;
      },
    );
    this.#profile.catch(() => {
      this.#profile = undefined;
    });
    return this.#profile;
  }

  async run<Answer>(request: Request<Answer>, { signal, onEnd }: RunOptions = {}): Promise<Answer> {
    const queryId = newQueryId();
    let ended = Promise.resolve();
    try {
      const settings = { ...(await this.profile()).settings, ...request.settings };
      if (signal?.aborted || this.#isClosed) throw cancelled();
      const maxBytes = request.maxBytes ?? this.#limits.maxResultBytes;
      const hangUp = new AbortController();
      this.#running.add(queryId);
      const sent = send(this.#client, { ...request, settings, maxBytes }, queryId, hangUp.signal);
      return await this.#inTime(sent, signal).catch(async (error: QueryError) => {
        if (provesEnd(error) || this.#isClosed) throw error;
        const reaping = this.#reaper.reap(queryId, sent);
        ended = reaping.ended.then(() => hangUp.abort());
        // A slow query and a frozen server look alike, until the KILL is answered or not.
        if (error.fault === 'view') await reaping.answered;
        throw error;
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
    await this.#reaper.close([...this.#running]);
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
}
