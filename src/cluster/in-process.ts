import { RateLimiterMemory } from 'rate-limiter-flexible';
import { findHoldsFile, readHolds, writeHolds } from '../changes/holds-file.ts';
import type { Services } from '../services.ts';
import type { LocalNode, Peers } from './peers.ts';

/** A cluster of one. Its holds outlive a restart in a file. */
export function inProcess({ settings, log }: Services, node: LocalNode): Peers {
  let file: string | undefined;

  /** A file that cannot be read, perhaps a later version's, is left as it is. */
  function syncHolds(): void {
    if (!file) return;
    try {
      node.holds.merge(readHolds(file));
      // A release can be an exception to a hold on a bare name, so it is kept while any hold is.
      writeHolds(file, node.holds.inForce.length > 0 ? node.holds.all : []);
    } catch (error) {
      log.warn(
        { err: error, file },
        'cannot use the file of holds, so a restart will not keep them as they are',
      );
    }
  }

  return {
    // The guard's own queue already keeps one node within the cap.
    sharedCap: { acquire: async () => () => {} },
    async start(open) {
      file ??= await findHoldsFile(open(), settings.clickhouseUrl as string);
      syncHolds();
    },
    announce: async (table) => node.notified(table),
    polled: async (snapshot) => node.watcher?.compare(snapshot, true),
    askPoller: async () => false,
    want() {},
    stopSkipping: (id) => node.followers.stopSkipping(id),
    everythingChanged: () => node.followers.change(),
    async hold() {
      syncHolds();
      return false;
    },
    borrowerOf: () => async () => undefined,
    pageBorrowerOf: () => async () => undefined,
    createLimiter: (options) => new RateLimiterMemory(options),
    status: () => ({ redis: 'off', nodes: 1 }),
    close: async () => {},
  };
}
