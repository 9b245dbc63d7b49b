import type { Snapshot } from '../../changes/fingerprints.ts';
import type { Refresh } from '../../loaders/loader.ts';
import type { Hold } from '../holds.ts';

/** Asks a group's owner for results. */
export interface LoadMessage extends Omit<Refresh, 'signal'> {
  readonly type: 'load';
  /** The view's fingerprint. */
  readonly view: string;
  /** Which `SharedGroup` gave the asker its last results, if the asker still knows. */
  readonly lastSource: string | undefined;
}

/** What nodes say to each other. A node ignores a type that it does not know. */
export type Message =
  /** `hasMissed`: the sender was cut off, and may have seen changes that it could not pass on. */
  | { readonly type: 'joined'; readonly hasMissed: boolean }
  | { readonly type: 'alive' }
  | { readonly type: 'left' }
  /** Answering shows that all that was published before has been taken in. */
  | { readonly type: 'sync' }
  | { readonly type: 'changed' }
  | { readonly type: 'polled'; readonly scope: string; readonly snapshot: Snapshot }
  /** Answered with a `Confirmation`. */
  | { readonly type: 'hold'; readonly holds: readonly Hold[] }
  | LoadMessage;
