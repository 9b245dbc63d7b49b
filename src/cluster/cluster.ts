import type { Sources } from '../analysis/sources.ts';
import { requireTableName } from '../analysis/table-names.ts';
import type { Follow } from '../changes/follower.ts';
import { Followers } from '../changes/followers.ts';
import { createNotifier } from '../changes/notifications.ts';
import { Watcher } from '../changes/watcher.ts';
import type { OpenSession } from '../guard/session.ts';
import type { SharedCap } from '../guard/shared-cap.ts';
import type { Loader } from '../loaders/loader.ts';
import type { ViewPlan } from '../plans/plan.ts';
import type { Services } from '../services.ts';
import { Holds } from './holds.ts';
import { inProcess } from './in-process.ts';
import { createLimiter, type Limiter } from './limiter.ts';
import type { LocalNode, PeersStatus } from './peers.ts';
import { onRedis } from './redis/redis-peers.ts';

export interface ClusterStatus extends PeersStatus {
  readonly holds: readonly { table: string; until: string }[];
}

/** What changed, and all that nodes have in common. It behaves the same with Redis and without. */
export interface Cluster {
  readonly sharedCap: SharedCap;
  readonly limiter: Limiter;
  readonly follow: Follow;
  readonly unlessHeld: Followers['unlessHeld'];
  /** Joins the other nodes, and takes the watcher's baseline of these sources. Call it whenever they change. */
  start(open: OpenSession, sources: readonly Sources[]): Promise<void>;
  /** A loader that costs ClickHouse the same however many nodes call it. */
  share(plan: ViewPlan, loader: Loader): Loader;
  /** Resolves once every node that can be reached has told its followers. */
  announce(table: string): Promise<void>;
  /**
   * Resolves once every node has applied the hold, with whether any view reads the table.
   * Rejects with `UNAVAILABLE` if some node may not have heard.
   */
  hold(table: string, forMs: number): Promise<boolean>;
  release(table: string): Promise<boolean>;
  status(): ClusterStatus;
  close(): Promise<void>;
}

export function createCluster(services: Services): Cluster {
  const { settings } = services;
  const holds = new Holds(() => followers.applyHolds());
  const followers: Followers = new Followers((name) => holds.isHeld(name));
  const node: LocalNode = {
    followers,
    holds,
    notified: createNotifier(services, followers),
    polled: (snapshot, isOwn) => watcher?.compare(snapshot, isOwn),
    vouchesFromMs: () => watcher?.vouchesFromMs ?? 0,
  };
  const peers = settings.redisUrl ? onRedis(services, settings.redisUrl, node) : inProcess(services, node);
  const watcher: Watcher | undefined = settings.watchIntervalMs
    ? new Watcher(services, settings.watchIntervalMs, followers, peers)
    : undefined;

  async function hold(text: string, forMs: number): Promise<boolean> {
    const table = requireTableName(text);
    const isReadElsewhere = await peers.hold(holds.set(table, forMs));
    return isReadElsewhere || followers.readersOf(table) !== undefined;
  }

  return {
    sharedCap: peers.sharedCap,
    limiter: createLimiter(settings, peers),
    follow(sources, follower) {
      const unfollow = followers.follow(sources, follower);
      watcher?.wake();
      return unfollow;
    },
    unlessHeld: (sources, read) => followers.unlessHeld(sources, read),
    async start(open, sources) {
      followers.track(sources);
      await peers.start(() => open({ view: 'start-up', established: true }));
      await watcher?.start(open);
    },
    share: (plan, loader) => peers.share(plan, loader),
    announce: async (table) => peers.announce(requireTableName(table)),
    hold,
    release: (table) => hold(table, 0),
    status: () => ({
      ...peers.status(),
      holds: holds.inForce.map(({ table, untilMs }) => ({ table, until: new Date(untilMs).toISOString() })),
    }),
    async close() {
      watcher?.close();
      await peers.close();
      holds.close();
    },
  };
}
