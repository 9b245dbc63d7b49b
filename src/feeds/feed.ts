import type { Params } from '../clickhouse/database.ts';
import { ClientError } from '../errors.ts';
import type { OpenSession } from '../guard/session.ts';
import { type Admit, Arrivals, type Requester } from '../live/admission.ts';
import type { Mailbox } from '../live/mailbox.ts';
import { startSpotChecks } from '../live/spot-check.ts';
import type { Observable } from '../live/status.ts';
import type { Join } from '../loaders/loader.ts';
import type { FeedPlan, Lookups } from '../plans/plan.ts';
import type { Services } from '../services.ts';
import { decodeCursor, type Scope } from './cursor.ts';
import { FeedSource, pageRowsOf } from './feed-source.ts';
import { FeedMailbox, FeedSubscriber } from './feed-subscriber.ts';
import type { LentPages, PagesRequest } from './lending.ts';
import { Tail, type TailParts } from './tail.ts';

// How a feed delivers each row once.
//
// A *position* says which rows someone has been given: all below a floor, and those above it that it lists. The
// floor stays one grace period behind ClickHouse's clock, so every row that may still arrive lies above it.
// A *sweep* reads the rows that a position lacks, and moves the position past them, a page at a time.
//
// 1. A position moves only together with the page that it covers. A failure leaves it after a whole page.
// 2. The *tail* sweeps once for all subscribers, and appends each page to a *chain*. So the chain has every row
//    that was not there when the tail started, once.
// 3. A subscriber who catches up first takes its place at the chain's head, and then sweeps by itself. That sweep
//    sees all that the tail had by then, and the chain has all that comes later. Nothing falls between them.
// 4. A row can be in both. So the subscriber keeps its own position, and drops from the chain what that lists,
//    until the tail's floor has passed it.
// 5. A cursor holds only a floor. Rows above it may therefore repeat after a resume, but none is missed.
// 6. The backup or a lagging replica may lack rows, so a sweep that it answers never raises the floor.
// 7. With several nodes, one sweeps for all: see `lending.ts`.

export interface FeedParts extends TailParts {
  readonly open: OpenSession;
  readonly admit: Admit;
}

export interface FeedRequest {
  readonly params: Params;
  readonly joins: readonly Join[];
  readonly last?: number | null;
  /** It overrules `last`, so that a client can resubscribe with its first variables plus a cursor. */
  readonly after?: string | null;
  readonly caller: Requester;
  /** The same subscription's mailbox before a reload. It overrules both. */
  readonly previous?: Mailbox;
}

export interface Feed extends Observable {
  /** The first update says where the subscription starts, even if it has no rows. */
  subscribe(request: FeedRequest): Promise<Mailbox>;
  /** Answers another node. Undefined tells it to sweep by itself. */
  lend(request: PagesRequest, signal: AbortSignal): Promise<LentPages | undefined>;
  /** Ends every subscription, with this error if one is given. */
  close(error?: ClientError): void;
}

/** A feed's tails: one for each set of arguments and lookups that has subscribers. */
export function createFeed(services: Services, parts: FeedParts, plan: FeedPlan, lookups: Lookups): Feed {
  const { name } = plan.definition;
  const tails = new Map<string, Tail>();
  const arrivals = new Arrivals();
  const subscribers = new Set<FeedSubscriber>();
  let stopChecks: (() => void) | undefined;
  let closed: { error?: ClientError } | undefined;

  async function subscribe({ params, joins, last, after, caller, previous }: FeedRequest): Promise<Mailbox> {
    const scope: Scope = { name, columns: plan.keyColumns, params };
    const progress = previous instanceof FeedMailbox ? previous.progress : undefined;
    const floor = typeof after === 'string' && !progress ? decodeCursor(scope, after) : undefined;
    const count = checkLast(last ?? 0);
    const key = JSON.stringify([params, joins]);

    async function startTail(): Promise<void> {
      const release = await parts.admit(caller);
      const source = new FeedSource(services, parts.open, plan, lookups, scope, joins, tails);
      const onEnd = (): void => {
        tails.delete(key);
        release();
        if (tails.size === 0) stopChecks?.();
      };
      if (tails.size === 0) stopChecks = startSpotChecks(services.settings, parts, checkOneTail);
      tails.set(key, new Tail(source, key, parts, onEnd, caller.isMoving));
    }

    function joinTail(): Mailbox | undefined {
      const tail = tails.get(key);
      if (!tail) return undefined;
      const subscriber: FeedSubscriber = new FeedSubscriber(caller.id, tail, {
        admit: (isMoving) => parts.admit({ ...caller, isMoving }),
        onLeave: () => subscribers.delete(subscriber),
      });
      subscribers.add(subscriber);
      if (progress) subscriber.takeOver(progress);
      else if (floor) subscriber.resume(floor);
      else subscriber.start(count);
      if (closed) subscriber.mailbox.close(closed.error);
      return subscriber.mailbox;
    }

    return arrivals.joinOrStart(key, joinTail, startTail);
  }

  function checkOneTail(): ReturnType<Tail['spotCheck']> {
    return [...tails.values()][Math.floor(Math.random() * tails.size)]?.spotCheck();
  }

  async function lend(request: PagesRequest, signal: AbortSignal): Promise<LentPages | undefined> {
    return tails.get(request.batchKey)?.lend(request, signal);
  }

  function checkLast(last: number): number {
    const most = pageRowsOf(services.settings);
    if (last >= 0 && last <= most) return last;
    throw new ClientError('BAD_USER_INPUT', `"last" must be from 0 to ${most}.`);
  }

  function close(error?: ClientError): void {
    closed = { error };
    for (const { mailbox } of subscribers) mailbox.close(error);
  }

  return {
    subscribe,
    lend,
    close,
    observed: () => [...tails.values()],
    get isHeld(): boolean {
      return tails.values().some(({ isHeld }) => isHeld);
    },
  };
}
