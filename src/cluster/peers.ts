import type { IRateLimiterOptions, RateLimiterAbstract } from 'rate-limiter-flexible';
import type { Snapshot } from '../changes/fingerprints.ts';
import type { Followers } from '../changes/followers.ts';
import type { WatcherOutlet } from '../changes/watcher.ts';
import type { Session } from '../guard/session.ts';
import type { SharedCap } from '../guard/shared-cap.ts';
import type { Loader } from '../loaders/loader.ts';
import type { ViewPlan } from '../plans/plan.ts';
import type { Hold, Holds } from './holds.ts';

/** This node, as what the others say reaches it. */
export interface LocalNode {
  readonly followers: Followers;
  readonly holds: Holds;
  notified(payload: string): void;
  polled(snapshot: Snapshot, isOwn: boolean): void;
  /** A result from before this epoch time may be out of date although no change was reported. */
  vouchesFromMs(): number;
}

export interface PeersStatus {
  readonly redis: 'off' | 'up' | 'down';
  readonly nodes: number;
}

/** All the nodes, this one included: in-process, or on one Redis. Nothing here fails because Redis does, but `hold`. */
export interface Peers extends WatcherOutlet {
  readonly sharedCap: SharedCap;
  /** Joins, and brings in the holds from before this node started. Safe to call again. */
  start(open: () => Session): Promise<void>;
  announce(table: string): Promise<void>;
  /** Stores and spreads holds that this node has applied. Gives whether another node reads their table. */
  hold(holds: readonly Hold[]): Promise<boolean>;
  share(plan: ViewPlan, loader: Loader): Loader;
  createLimiter(options: IRateLimiterOptions): RateLimiterAbstract;
  status(): PeersStatus;
  close(): Promise<void>;
}
