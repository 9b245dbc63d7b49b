import { mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { RateLimiterMemory } from 'rate-limiter-flexible';
import { z } from 'zod';
import type { Services } from '../services.ts';
import { digest } from './digest.ts';
import { type Hold, holdSchema } from './holds.ts';
import type { LocalNode, Peers } from './peers.ts';

const fileSchema = z.object({ version: z.literal(1), holds: z.array(holdSchema) });

/** A cluster of one. Its holds outlive a restart in a file, which exists only while there are some. */
export function inProcess({ settings, log }: Services, node: LocalNode): Peers {
  const { host, pathname } = URL.parse(settings.clickhouseUrl ?? '') ?? {};
  const file = resolve('.livehouse', `holds-${digest(host, pathname)}.json`);

  function saveHolds(): void {
    const holds = node.holds.inForce;
    if (holds.length === 0) {
      rmSync(file, { force: true });
      return;
    }
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(`${file}.new`, JSON.stringify({ version: 1, holds }));
    renameSync(`${file}.new`, file);
  }

  function readHolds(): Hold[] {
    try {
      return fileSchema.parse(JSON.parse(readFileSync(file, 'utf8'))).holds;
    } catch (error) {
      const isAbsent = (error as NodeJS.ErrnoException).code === 'ENOENT';
      if (!isAbsent) log.warn({ err: error, file }, 'ignored a file of holds that cannot be read');
      return [];
    }
  }

  return {
    // The guard's own queue already keeps one node within the cap.
    sharedCap: { acquire: async () => () => {} },
    start: async () => node.holds.merge(readHolds()),
    announce: async (table) => node.notified(table),
    polled: (snapshot) => node.polled(snapshot, true),
    everythingChanged: () => node.followers.change(),
    async hold() {
      try {
        saveHolds();
      } catch (error) {
        log.warn(
          { err: error, file },
          'could not store the holds, so a restart would not keep them as they are',
        );
      }
      return false;
    },
    share: (_plan, loader) => loader,
    createLimiter: (options) => new RateLimiterMemory(options),
    status: () => ({ redis: 'off', nodes: 1 }),
    close: async () => {},
  };
}
