import type { Caller } from '../access/caller.ts';
import type { Feed } from '../feeds/feed.ts';
import type { OpenSession } from '../guard/session.ts';
import type { Inserter } from '../inserts/inserter.ts';
import type { LiveView } from '../live/live-view.ts';
import type { Variants } from '../live/variants.ts';
import type { FeedPlan, SelectedBoard, ViewPlan } from '../plans/plan.ts';
import type { Plans } from '../plans/plan-catalog.ts';
import type { Services } from '../services.ts';

export type View = Variants<ViewPlan, LiveView>;
export type Board = Variants<SelectedBoard, LiveView>;
export type FeedField = Variants<FeedPlan, Feed>;

/** What the resolvers of one schema stand on. */
export interface Backend {
  readonly services: Services;
  readonly plans: Plans;
  readonly views: ReadonlyMap<string, View>;
  readonly boards: ReadonlyMap<string, Board>;
  readonly feeds: ReadonlyMap<string, FeedField>;
  readonly inserter: Inserter;
  readonly open: OpenSession;
  /** Counts an operation against the caller's rate limit. */
  charge(caller: Caller): Promise<void>;
}
