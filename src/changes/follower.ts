import type { Read } from '../analysis/footprint.ts';
import type { Sources } from '../analysis/sources.ts';
import { ClientError } from '../errors.ts';
import type { Session } from '../guard/session.ts';
import { ALL_TIME, type Extent, groupsIn, hullOf, type KeyValues, shapeOf, type TimeSpan } from './extent.ts';

/** Word that some rows may differ from before. */
export interface Change {
  /** When this node heard of it, by the monotonic clock. */
  readonly heardAtMs: number;
}

/** Rows were added to one MergeTree table, or combined by a merge. Nothing else has happened to it. */
export interface NewRows {
  readonly table: string;
  /** By shape. A read whose shape has none may be concerned by any row. */
  readonly extents: ReadonlyMap<string, Extent | undefined>;
  /** That of the table's parts afterwards, if it is known. A refresh that saw the same has had these rows. */
  readonly signature: string | undefined;
  /**
   * Rows may have come and cancelled each other since this monotonic time, unseen. They are in no extent, yet a query
   * in between may have read them.
   */
  readonly cancelledSinceMs: number | undefined;
}

/** Whether a query that saw these signatures has had the rows. */
export function isCoveredBy(
  signatures: Session['signatures'],
  table: string,
  signature: string | undefined,
): boolean {
  return signature !== undefined && signature === signatures?.get(table);
}

/** The times of the new rows that a read of their table sees with these values, or undefined if it sees none. */
export function timesOf({ extents }: NewRows, read: Read, keys: () => KeyValues): TimeSpan | undefined {
  const extent = read.whyAll ? undefined : extents.get(shapeOf(read));
  return extent ? groupsIn(extent, keys()).reduce<TimeSpan | undefined>(hullOf, undefined) : ALL_TIME;
}

/** A view or feed that wants to hear about its sources. */
export interface Follower {
  /** Gives the sources as they are now. Called during `follow`, and later together with a change. */
  traced(sources: Sources): void;
  /** A source may have changed. Whatever a query started before this call returns is out of date. */
  changed(change: Change): void;
  /**
   * The same for the instances that these rows may concern. Gives whether that was nearly all of a large batch,
   * so that refreshing them all would have cost less than telling them apart.
   */
  gotRows(rows: NewRows, change: Change): boolean;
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

/** How one view or feed learns of changes. */
export interface Following {
  /** Returns the way to stop. While nothing is followed, the watcher asks nothing. */
  follow(follower: Follower): () => void;
  /** Resolves when all announcements so far have reached `changed`. Undefined if they have already. */
  announcements(): Promise<void> | undefined;
  /** From now on, on every node, each change to the sources counts as anything. */
  stopSkipping(): void;
}
