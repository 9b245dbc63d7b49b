import type { Settings } from '../settings.ts';
import { formatDuration } from '../units.ts';
import type { QueryError } from './database.ts';
import { cancelled, failure, provesEnd } from './failures.ts';
import { type Client, openClient } from './open-client.ts';
import { type Profile, readProfile, refusesSetting } from './profile.ts';
import { Reaper } from './reaper.ts';
import type { Request } from './request.ts';
import { newQueryId, send } from './send.ts';
import { withSettingsClause } from './settings-clause.ts';

export type Limits = Pick<Settings, 'queryTimeoutMs' | 'maxResultBytes'>;

export interface RunOptions {
  /** What an operator finds the query by, such as its view. */
  readonly name: string;
  readonly signal?: AbortSignal;
  /** Called once, when the query is no longer in ClickHouse. That can be long after `run` has rejected. */
  readonly onEnd?: () => void;
}

/** A low limit on results must not stop the checks and the watcher. */
const LEAST_DEFAULT_BYTES = 32 * 2 ** 20;

/** One ClickHouse server. Every statement has an id and a deadline, and is followed until it has ended. */
export class Server {
  readonly #client: Client;
  readonly #limits: Limits;
  readonly #reaper: Reaper;
  /** The way to hang up on each query that has not ended, by its id. */
  readonly #running = new Map<string, AbortController>();
  #profile: Promise<Profile> | undefined;
  #lastProfile: Profile | undefined;
  #isClosed = false;

  constructor(url: string, limits: Limits) {
    this.#client = openClient(url);
    this.#limits = limits;
    this.#reaper = new Reaper(this.#client);
  }

  profile(): Promise<Profile> {
    this.#profile ??= this.#readProfile().catch((error) => {
      this.#profile = undefined;
      throw error;
    });
    return this.#profile;
  }

  /** Proves that the server runs queries, by reading the profile afresh. Other statements do not wait for it. */
  async probe(): Promise<void> {
    this.#profile = Promise.resolve(await this.#readProfile());
  }

  async run<Answer>(request: Request<Answer>, { name, signal, onEnd }: RunOptions): Promise<Answer> {
    const queryId = newQueryId(name);
    let ended = Promise.resolve();
    try {
      const profile = await this.profile();
      // ClickHouse drops the comment from a query that has parameters, so the id and the log have the name too.
      const comment = `livehouse: ${name}`;
      const settings = {
        ...profile.settings,
        ...(profile.canSet && { log_comment: comment }),
        ...request.settings,
      };
      // The profile tells only whether its own settings arrive, so a statement's own always go in a clause.
      const needsClause = profile.needsSettingsClause || request.settings !== undefined;
      const sql = `/* ${comment} */ ${needsClause ? withSettingsClause({ ...request, settings }) : request.sql}`;
      if (signal?.aborted || this.#isClosed) throw cancelled();
      const maxBytes = request.maxBytes ?? Math.max(this.#limits.maxResultBytes, LEAST_DEFAULT_BYTES);
      const hangUp = new AbortController();
      this.#running.set(queryId, hangUp);
      const hangUpSettings = request.data === undefined && !request.asWriter && profile.hangUpSettings;
      const whole = { ...request, sql, settings: { ...settings, ...hangUpSettings }, maxBytes };
      const sent = send(this.#client, whole, queryId, hangUp.signal);
      return await this.#inTime(sent, signal).catch(async (error: QueryError) => {
        if (refusesSetting(error)) this.#profile = undefined;
        if (provesEnd(error) || this.#isClosed) throw error;
        const reaping = this.#reaper.reap(queryId, sent, {
          hasOwnId: profile.keepsQueryId,
          endsOnHangUp: Boolean(hangUpSettings),
          hangUp: () => hangUp.abort(),
        });
        ended = reaping.ended;
        // A slow query and a frozen server look alike, until the KILL is answered or not.
        if (error.fault === 'view' && error.code !== 'RESULT_TOO_LARGE') await reaping.answered;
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
    await this.#reaper.close([...this.#running.keys()]);
    for (const hangUp of this.#running.values()) hangUp.abort();
    await this.#client.close();
  }

  async #readProfile(): Promise<Profile> {
    this.#lastProfile = await readProfile(this.#client, this.#limits.queryTimeoutMs, this.#lastProfile);
    return this.#lastProfile;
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
