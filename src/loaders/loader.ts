import type { Bound, Params } from '../clickhouse/database.ts';
import { type ClientError, toClientError } from '../errors.ts';

/** A selected `@lookup` field with its arguments bound. Plain JSON, so that it can be keyed and shared. */
export interface Join {
  /** The lookup's name, `Type.field`. */
  readonly lookup: string;
  readonly params: Params;
  /** The fields that lead from a row to the parent object; empty when the row is the parent. */
  readonly path: readonly string[];
  /** The property of the parent that receives the matches. */
  readonly slot: string;
  /** The client gave some argument another value than its default. */
  readonly isChosen?: boolean;
  /** Lookups selected within the matches. */
  readonly joins: readonly Join[];
}

/** What sets one instance apart from the others in its group. Plain JSON. */
export interface Member {
  /** Unique within the group, and the same on every node. */
  readonly key: string;
  readonly batchValue: Bound | undefined;
  readonly joins: readonly Join[];
}

/** One refresh of a group: a view with its arguments bound, all but the `batchBy` one. */
export interface Refresh {
  readonly params: Params;
  readonly members: readonly Member[];
  /** The group has had a result before. */
  readonly established: boolean;
  /**
   * The results must come from queries that started after every change seen so far,
   * and no earlier than this epoch time.
   */
  readonly notBeforeMs: number;
  readonly signal: AbortSignal;
}

/** A field's value with its JSON text, which gives its size and makes it cheap to compare. */
export interface Content {
  readonly value: unknown;
  readonly json: string;
}

export interface Loaded {
  /** In the order of `members`. A member can fail alone. */
  readonly outcomes: readonly (Content | ClientError)[];
  /** When the first query started, as epoch time. */
  readonly asOfMs: number;
  /** How long ClickHouse worked for it. The next refresh waits at least as long. */
  readonly busyMs: number;
  readonly fromBackup: boolean;
  /** When to ask again at the earliest, if the throttle is kept for several nodes together. */
  readonly throttledForMs?: number;
}

/** Fetches a group's results. A rejection fails every member. */
export type Loader = (refresh: Refresh) => Promise<Loaded>;

/** Gives a rejection as every member's outcome. A query that failed has kept ClickHouse busy; an outage has not. */
export async function loadOrFail(loader: Loader, refresh: Refresh): Promise<Loaded> {
  const [asOfMs, startMs] = [Date.now(), performance.now()];
  try {
    return await loader(refresh);
  } catch (cause) {
    const error = toClientError(cause);
    const busyMs = error.code === 'UNAVAILABLE' ? 0 : performance.now() - startMs;
    return { outcomes: refresh.members.map(() => error), asOfMs, busyMs, fromBackup: false };
  }
}
