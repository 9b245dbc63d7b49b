import { readsOf, type Sources } from '../analysis/sources.ts';
import type { OpenSession } from '../guard/session.ts';
import type { Following } from './follower.ts';
import type { Followers } from './followers.ts';
import type { Watcher } from './watcher.ts';
import { witnessed } from './witness.ts';

export interface FollowingParts {
  readonly followers: Followers;
  readonly watcher: Watcher | undefined;
  readonly open: OpenSession;
  /** Tells every node, this one included. */
  stopSkipping(subjectId: string): void;
}

/** Gives one view or feed its way to changes, and sessions that bring a witness where one is needed. */
export function followingOf(
  { followers, watcher, open, stopSkipping }: FollowingParts,
  sources: Sources,
): Following & { readonly open: OpenSession } {
  return {
    follow: (follower) => followers.follow(sources, follower),
    announcements() {
      const reads = readsOf(followers.subjectOf(sources).sources);
      const isSelective = (table: string): boolean =>
        reads.every((read) => read.table !== table || !read.whyAll);
      return watcher?.announcements.settle(reads.map(({ table }) => table).filter(isSelective));
    },
    stopSkipping: () => stopSkipping(followers.subjectOf(sources).id),
    open(purpose) {
      const session = open(purpose);
      if (!watcher) return session;
      const { comparer, intervalMs } = watcher;
      const subject = followers.subjectOf(sources);
      const stored = readsOf(subject.sources).filter(({ storage }) => storage);
      const hasReplicas = stored.some(({ storage }) => storage?.isReplicated) || comparer.hasSeveralServers;
      // Later than that, the watcher has reported the rows before the statement is sent.
      const isAnnounced = performance.now() < subject.announcedAtMs + 2 * intervalMs;
      if (stored.length === 0) return session;
      return witnessed(session, {
        comparer,
        hasReplicas,
        isAnnounced,
        tables: [...new Set(stored.map(({ table }) => table))],
      });
    },
  };
}
