import { setTimeout as sleep } from 'node:timers/promises';
import DataLoader from 'dataloader';
import { isFault, provesEnd } from './failures.ts';
import type { Client } from './open-client.ts';
import { ask } from './send.ts';

/**
 * A KILL can overtake its query, or reach another replica. After this many that find nothing, the reaper hangs up.
 * That ends the query for most users. For the others it tries far longer, and then takes the connection for dead.
 */
const MISSES = { endsOnHangUp: 3, otherwise: 20 };
/** ClickHouse looks every 100 ms whether a query's client is still there. */
const HANG_UP_MS = 300;

/** What is known of how a query can be ended. */
export interface Means {
  /** Without its own id, a KILL finds nothing, and only tells whether the server answers. */
  readonly hasOwnId: boolean;
  readonly endsOnHangUp: boolean;
  hangUp(): void;
}

export interface Reaping {
  /** Rejects with a `server` failure if the first KILL goes unanswered. */
  readonly answered: Promise<unknown>;
  /** The query is no longer in ClickHouse. It never rejects. */
  readonly ended: Promise<void>;
}

/** Ends queries that no one waits for any more, and says when they have ended. */
export class Reaper {
  readonly #client: Client;
  #lastKill: Promise<unknown> = Promise.resolve();
  #isClosed = false;

  /** One KILL at a time serves all who wait, so that cancelling adds at most one query to the server. */
  readonly #kills = new DataLoader((ids: readonly string[]) => this.#kill(ids), {
    cache: false,
    batchScheduleFn: (dispatch) => void this.#lastKill.then(dispatch, dispatch),
  });

  constructor(client: Client) {
    this.#client = client;
  }

  /** The request stays open for as long as there is hope that it ends, as that is the best proof that the query has. */
  reap(queryId: string, request: Promise<unknown>, { hasOwnId, endsOnHangUp, hangUp }: Means): Reaping {
    const mostMisses = endsOnHangUp ? MISSES.endsOnHangUp : MISSES.otherwise;
    let state: 'open' | 'broken' | 'ended' = 'open';
    const settled = request
      .then(() => true, provesEnd)
      .then((isProof) => {
        state = isProof ? 'ended' : 'broken';
      });
    // Gives whether the query may still be running. A user who may not stop it can only wait for the request.
    const stop = (): Promise<boolean> =>
      this.#stop(queryId).then(
        (wasRunning) => (hasOwnId ? wasRunning : state === 'open'),
        (error) => (isFault(error, 'server') ? Promise.reject(error) : state === 'open'),
      );

    const follow = async (attempt: Promise<boolean>): Promise<void> => {
      for (let round = 0, misses = 0; ; round++) {
        // A server that does not answer may yet wake, and carry on with the query.
        const mayBeRunning = await attempt.catch(() => true);
        if (!mayBeRunning && (state !== 'open' || ++misses === mostMisses)) return;
        const pause = sleep(Math.min(25 * 2 ** (mayBeRunning ? round : misses), 1000), undefined, {
          ref: false,
        });
        await (state === 'broken' ? pause : Promise.race([settled, pause]));
        if (state === 'ended' || this.#isClosed) return;
        // A balancer that picks a replica for each connection would send every KILL to the same one.
        if (misses > 0 && !endsOnHangUp) this.#client.dropIdleSockets();
        attempt = stop();
      }
    };
    const answered = stop();
    const ended = follow(answered).then(async () => {
      const mayBeElsewhere = state === 'open' && endsOnHangUp && !this.#isClosed;
      hangUp();
      if (mayBeElsewhere) await sleep(HANG_UP_MS, undefined, { ref: false });
    });
    return { answered, ended };
  }

  /** One last try for each of `queryIds`. */
  async close(queryIds: readonly string[]): Promise<void> {
    this.#isClosed = true;
    if (queryIds.length > 0) await this.#kill(queryIds).catch(() => {});
  }

  async #stop(queryId: string): Promise<boolean> {
    try {
      return await this.#kills.load(queryId);
    } catch (error) {
      if (!isFault(error, 'statement')) throw error;
      // KILL needs a grant. Taking over the query's id does not, and answers once the query has ended.
      const settings = { replace_running_query: 1, replace_running_query_max_wait_ms: 1000 };
      return ask(this.#client, { sql: 'SELECT 1', settings, format: 'Native', decode: () => false }, queryId);
    }
  }

  /** Says of each query whether it was still running. */
  #kill(queryIds: readonly string[]): Promise<boolean[]> {
    const kill = ask(this.#client, {
      sql: `KILL QUERY WHERE query_id IN ('${queryIds.join("', '")}') ASYNC`,
      format: 'Native',
      decode: (listing) => queryIds.map((queryId) => listing.includes(queryId)),
    });
    this.#lastKill = kill;
    return kill;
  }
}
