import type { Sources } from '../analysis/sources.ts';
import { ClientError } from '../errors.ts';

/** Word that some rows may differ from before. */
export interface Change {
  /** The tables that it names, as `database.table` or bare. Undefined if it could be any. */
  readonly tables: readonly string[] | undefined;
  /** When this node heard of it, by the monotonic clock. */
  readonly heardAtMs: number;
}

/** A view or feed that wants to hear about its sources. */
export interface Follower {
  /** A source may have changed. Whatever a query started before this call returns is out of date. */
  changed(change: Change): void;
  /** ClickHouse has stopped answering, so every result is stale until it is refreshed. A change follows. */
  unreachable(): void;
  /** A hold on one of the sources began or ended. Called during `follow` if one is in force. */
  held(isHeld: boolean): void;
}

export function heldError(): ClientError {
  return new ClientError('UNAVAILABLE', 'The table is on hold while its data is reloaded.', {
    retryAfterMs: 3000,
  });
}

/** Returns the way to stop following. While nothing is followed, the watcher asks nothing. */
export type Follow = (sources: Sources, follower: Follower) => () => void;
