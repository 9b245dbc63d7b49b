import type { Sources } from '../analysis/sources.ts';
import type { Follower } from './follower.ts';

/** The sources of one view or feed, and whoever follows them now. */
export interface Subject {
  /** The same on every node. */
  readonly id: string;
  /** As last traced. */
  traced: Sources;
  /** The same, but without a footprint if that is not to be used. */
  sources: Sources;
  readonly followers: Set<Follower>;
  /** How many keep it known: the schema's plans count once, and so does each variant that has been started since. */
  keepers: number;
  /** Called when a hold begins. */
  readonly onHold: Set<() => void>;
  /** When an announcement last made it refresh at once, by the monotonic clock. */
  announcedAtMs: number;
  /** Since the last poll, rows were announced that leave no trace if they are dropped again. */
  isUnconfirmed: boolean;
  isHeld: boolean;
  /** How many more changes are to go without an extent, since the last ones concerned nearly every instance. */
  blindChanges: number;
  /** What that becomes if the next extent is as useless. */
  nextBlindChanges: number;
}

const MOST_BLIND_CHANGES = 16;

/** Backs off from reading extents while they spare a subject nothing. */
export function noteNewRows(subject: Subject, concernedAll: boolean): void {
  if (subject.blindChanges > 0) subject.blindChanges--;
  else if (!concernedAll) subject.nextBlindChanges = 0;
  else {
    subject.blindChanges = subject.nextBlindChanges;
    subject.nextBlindChanges = Math.min(2 * subject.nextBlindChanges || 1, MOST_BLIND_CHANGES);
  }
}
