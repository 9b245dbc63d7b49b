import type { IRateLimiterOptions, RateLimiterAbstract } from 'rate-limiter-flexible';
import type { Followers } from '../changes/followers.ts';
import type { Hold, Holds } from '../changes/holds.ts';
import type { Watcher, WatcherOutlet } from '../changes/watcher.ts';
import type { BorrowPages, LentPages, PagesRequest } from '../feeds/lending.ts';
import type { Session } from '../guard/session.ts';
import type { SharedCap } from '../guard/shared-cap.ts';
import type { Borrow, Loan, LoanRequest } from '../live/lending.ts';
import type { FeedPlan, SelectedBoard, ViewPlan } from '../plans/plan.ts';

/** This node, as what the others say reaches it. */
export interface LocalNode {
  readonly followers: Followers;
  readonly holds: Holds;
  notified(payload: string): void;
  /** Undefined if it is switched off. */
  readonly watcher: Watcher | undefined;
  /** Gives results of the view with this fingerprint, or undefined if it cannot. */
  lend(fingerprint: string, request: LoanRequest, signal: AbortSignal): Promise<Loan | undefined>;
  /** The same for a feed's rows. */
  lendPages(fingerprint: string, request: PagesRequest, signal: AbortSignal): Promise<LentPages | undefined>;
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
  /** Has every node stop skipping refreshes for these sources. */
  stopSkipping(subjectId: string): void;
  /** Stores and spreads holds that this node has applied. Gives whether another node reads their table. */
  hold(holds: readonly Hold[]): Promise<boolean>;
  /** The way to a view's results where another node owns them. */
  borrowerOf(plan: ViewPlan | SelectedBoard): Borrow;
  pageBorrowerOf(plan: FeedPlan): BorrowPages;
  createLimiter(options: IRateLimiterOptions): RateLimiterAbstract;
  status(): PeersStatus;
  close(): Promise<void>;
}
