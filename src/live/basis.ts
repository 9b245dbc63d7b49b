import type { Read } from '../analysis/footprint.ts';
import type { KeyValues, TimeSpan } from '../changes/extent.ts';
import type { NewRows } from '../changes/follower.ts';
import type { Content } from '../loaders/content.ts';

/** New rows that have an instance's keys. */
export interface Hit extends TimeSpan {
  /** That of the table's parts after the last of them. */
  readonly signature: string | undefined;
}

/** What an instance's result rests on, and what has happened since. It decides whether a refresh can be skipped. */
export class Basis {
  /** The tick of the last change that may concern the instance. */
  touchedTick = 0;
  /** Nothing here can spare the next refresh its query. */
  mustLoad = true;
  /** The changes that have yet to be held against the instance's bounds. */
  hits: Map<Read, Hit> | undefined;
  /** A refresh is under way, so the values that the instance looks up are not known. */
  isLoading = false;
  /** The changes to its lookups' tables meanwhile. */
  deferred: NewRows[] | undefined;
  /** By the position of the read. Each is worked out when it is first needed. */
  keys: (KeyValues | undefined)[] | undefined;
  lookedUp: Content['lookedUp'];
  /** The signature of each table's parts, as the last query saw them. */
  signatures: ReadonlyMap<string, string> | undefined;
  /** When the last query began. Like the times below, it is monotonic. */
  loadedMs = 0;
  /** When its last query was taken in, if that changed the result. */
  changedMs: number | undefined;
  /** The clock has not altered the result up to here. */
  checkedMs = 0;
  /** The clock, or `every`, calls for a query from here on. */
  dueMs = 0;
  /** The part of that which is `every`'s. */
  boundaryMs = 0;
  /** The clock is being asked whether it has altered the result. */
  review: Promise<void> | undefined;
  /** Rows cross its bounds all the time, so asking first would only add a query. */
  isBusy = false;
}
