import type { IRateLimiterOptions, RateLimiterAbstract } from 'rate-limiter-flexible';
import type { Snapshot } from '../changes/fingerprints.ts';
import type { Followers } from '../changes/followers.ts';
import type { Hold, Holds } from '../changes/holds.ts';
import type { WatcherOutlet } from '../changes/watcher.ts';
import type { Session } from '../guard/session.ts';
import type { SharedCap } from '../guard/shared-cap.ts';
import type { Borrow, Loan, LoanRequest } from '../live/lending.ts';
import type { ViewPlan } from '../plans/plan.ts';

/** This node, as what the others say reaches it. */
export interface LocalNode {
  readonly followers: Followers;
  readonly holds: Holds;
  notified(payload: string): void;
  polled(snapshot: Snapshot, isOwn: boolean): void;
  /** Gives results of the view with this fingerprint, or undefined if it cannot. */
  lend(fingerprint: string, request: LoanRequest, signal: AbortSignal): Promise<Loan | undefined>;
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
  /** Resolves once every node that can be reached has told its followers. */
  announce(table: string): Promise<void>;
  /** Stores and spreads holds that this node has applied. Gives whether another node reads their table. */
  hold(holds: readonly Hold[]): Promise<boolean>;
  /** The way to a view's results where another node owns them. */
  borrowerOf(plan: ViewPlan): Borrow;
  createLimiter(options: IRateLimiterOptions): RateLimiterAbstract;
  status(): PeersStatus;
  close(): Promise<void>;
}
