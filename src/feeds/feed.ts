import type { Caller } from '../access/caller.ts';
import type { Follow } from '../changes/follower.ts';
import type { Params } from '../clickhouse/database.ts';
import type { Mailbox } from '../delivery/mailbox.ts';
import { ClientError } from '../errors.ts';
import type { OpenSession } from '../guard/session.ts';
import { type Admit, Arrivals } from '../live/admission.ts';
import type { ViewStatus } from '../live/monitor.ts';
import type { Join } from '../loaders/loader.ts';
import type { Lookups } from '../loaders/lookups.ts';
import type { FeedPlan } from '../plans/plan.ts';
import type { Services } from '../services.ts';
import { decodeCursor, type Scope } from './cursor.ts';
import { FeedSource, pageRowsOf } from './feed-source.ts';
import { Reader } from './reader.ts';
import { Tail } from './tail.ts';

export interface FeedParts {
  readonly open: OpenSession;
  readonly follow: Follow;
  readonly admit: Admit;
}

export interface FeedRequest {
  readonly params: Params;
  readonly joins: readonly Join[];
  readonly last?: number | null;
  /** It overrules `last`, so that a client can resubscribe with its first variables plus a cursor. */
  readonly after?: string | null;
  readonly caller: Caller;
}

export interface Feed {
  /** The first update says where the subscription starts, even if it has no rows. */
  subscribe(request: FeedRequest): Promise<Mailbox>;
  status(): ViewStatus;
  /** Ends every subscription, with this error if one is given. */
  close(error?: ClientError): void;
}

/** A feed's tails: one for each set of arguments and lookups that has readers. */
export function createFeed(services: Services, parts: FeedParts, plan: FeedPlan, lookups: Lookups): Feed {
  const { name } = plan.definition;
  const tails = new Map<string, Tail>();
  const arrivals = new Arrivals();
  const readers = new Set<Reader>();
  let closed: { error?: ClientError } | undefined;

  async function subscribe({ params, joins, last, after, caller }: FeedRequest): Promise<Mailbox> {
    const scope: Scope = { name, columns: plan.keyColumns, params };
    const floor = typeof after === 'string' ? decodeCursor(scope, after) : undefined;
    const count = checkLast(last ?? 0);
    const admit = (): Promise<() => void> => parts.admit(caller);
    const key = JSON.stringify([params, joins]);

    async function startTail(): Promise<void> {
      const release = await admit();
      const source = new FeedSource(services, parts.open, plan, lookups, scope, joins, tails);
      const onEnd = (): void => {
        tails.delete(key);
        release();
      };
      tails.set(key, new Tail(source, parts.follow, onEnd));
    }

    function joinTail(): Mailbox | undefined {
      const tail = tails.get(key);
      if (!tail) return undefined;
      const reader: Reader = new Reader(tail, { admit, onLeave: () => readers.delete(reader) });
      readers.add(reader);
      if (closed) reader.mailbox.close(closed.error);
      else if (floor) reader.resume(floor);
      else reader.start(count);
      return reader.mailbox;
    }

    return arrivals.joinOrStart(key, joinTail, startTail);
  }

  function checkLast(last: number): number {
    const most = pageRowsOf(services.settings);
    if (last >= 0 && last <= most) return last;
    throw new ClientError('BAD_USER_INPUT', `"last" must be from 0 to ${most}.`);
  }

  function status(): ViewStatus {
    const all = [...tails.values()];
    return {
      name,
      held: all.some(({ isHeld }) => isHeld),
      instances: all.length,
      subscribers: readers.size,
      staleInstances: all.filter(({ isStale }) => isStale).length,
    };
  }

  function close(error?: ClientError): void {
    closed = { error };
    for (const { mailbox } of readers) mailbox.close(error);
  }

  return { subscribe, status, close };
}
