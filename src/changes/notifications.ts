import { Counter } from 'prom-client';
import type { Read } from '../analysis/footprint.ts';
import { readTableName } from '../analysis/table-names.ts';
import type { Services } from '../services.ts';
import type { Announcements } from './announcements.ts';
import type { Followers } from './followers.ts';
import type { Subject } from './subject.ts';

const LOG_LINES_PER_MINUTE = 10;
const LOGGED_LENGTH = 200;

/** Gives the function that takes a notification's payload, whatever it is, to the followers of its table. */
export function createNotifier(
  { log, registry }: Services,
  followers: Followers,
  announcements: () => Announcements | undefined,
): (payload: string) => void {
  const counter = new Counter({
    name: 'livehouse_notifications_total',
    help: 'Notifications received, by whether they named a table that a view reads',
    labelNames: ['outcome'],
    registers: [registry],
  });
  const matched = counter.labels('matched');
  const ignored = counter.labels('ignored');
  const logged = new Set<string>();
  let minuteEndsMs = 0;

  /** `reads` are those that the announced table feeds. */
  function announce(subject: Subject, reads: readonly Read[]): void {
    for (const { table, storage } of reads) if (storage) announcements()?.heard(table);
    if (subject.blindChanges === 0 && reads.length > 0 && reads.every(({ whyAll }) => !whyAll)) {
      // The watcher finds out which rows are new, and tells the followers.
      if (subject.followers.size > 0) void announcements()?.settle(reads.map(({ table }) => table));
      return;
    }
    subject.announcedAtMs = performance.now();
    subject.isUnconfirmed ||= reads.length === 0 || reads.some(({ storage }) => !storage);
    followers.change([subject]);
  }

  return (payload) => {
    const table = followers.readersOf(payload) ? payload : (readTableName(payload) ?? '');
    const readers = followers.readersOf(table);
    if (readers) {
      matched.inc();
      for (const [subject, reads] of readers) announce(subject, reads);
      return;
    }
    ignored.inc();
    if (Date.now() >= minuteEndsMs) {
      logged.clear();
      minuteEndsMs = Date.now() + 60_000;
    }
    const start = payload.slice(0, LOGGED_LENGTH);
    if (logged.size >= LOG_LINES_PER_MINUTE || logged.has(start)) return;
    logged.add(start);
    log.warn({ payload: start }, 'ignored a notification that does not name a table that a view reads');
  };
}
