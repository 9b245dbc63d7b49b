import { isFault } from '../clickhouse/failures.ts';
import type { OpenSession, Session } from '../guard/session.ts';
import type { Services } from '../services.ts';
import { LONGEST_TIMER_MS } from '../units.ts';
import { type Grants, readGrants, type Snapshot, takeSnapshot } from './fingerprints.ts';
import type { Followers, Subject } from './followers.ts';
import { Retracer } from './retracer.ts';

/** How the watcher speaks to every node, this one included. */
export interface WatcherOutlet {
  /** Each node passes it to its watcher's `compare`. */
  polled(snapshot: Snapshot): void;
  everythingChanged(): void;
}

/**
 * Asks ClickHouse once per interval what has changed, while anything is followed.
 * Fingerprints are kept in between, so the next poll covers all the time since the last.
 */
export class Watcher {
  readonly #known = new Map<string, { definition: string; contents: string }>();
  readonly #retracer: Retracer;
  readonly #closing = new AbortController();
  #layout: string | undefined;
  #isStarted = false;
  #grants: Grants | undefined;
  #timer: NodeJS.Timeout | undefined;
  #isPolling = false;
  #isFailing = false;

  constructor(
    private readonly services: Services,
    private readonly intervalMs: number,
    private readonly followers: Followers,
    private readonly outlet: WatcherOutlet,
    private readonly open: OpenSession,
  ) {
    this.#retracer = new Retracer(followers, services.log, () => outlet.everythingChanged());
  }

  /** Takes the baseline. */
  async start(): Promise<void> {
    this.#isStarted = true;
    this.#grants = undefined;
    if (this.followers.subjects.length > 0) await this.#poll();
    this.wake();
  }

  /** To be called when something is followed. */
  wake(): void {
    if (!this.#timer && !this.#isPolling) this.#plan(this.intervalMs);
  }

  /** Takes in a poll, whichever node made it. */
  compare({ layout, tables }: Snapshot, isOwn: boolean): void {
    const unseen = new Set(this.followers.tables);
    const changed = new Set<Subject>();
    for (const [table, definition, contents] of tables) {
      if (!unseen.delete(table)) continue;
      const known = this.#known.get(table);
      this.#known.set(table, { definition, contents });
      if (known?.definition === definition && known.contents === contents) continue;
      if (known && known.definition !== definition) this.#retracer.request();
      for (const subject of this.followers.readersOf(table) ?? []) changed.add(subject);
    }
    if ((this.#layout ?? layout) !== layout) this.#retracer.request();
    this.#layout = layout;
    if (unseen.size === 0) {
      for (const subject of this.followers.subjects) {
        // Announced rows may have been read and then dropped again, which leaves the fingerprints as they were.
        if (subject.isAnnounced || isPolled(subject)) changed.add(subject);
        subject.isAnnounced = false;
      }
      // Whoever polled last polls next. If it does not, the node that waits least takes over.
      this.#plan((isOwn ? 1 : 2 + Math.random()) * this.intervalMs);
    }
    this.followers.change(changed);
    if (this.#isStarted) void this.#retracer.runIfRequested(() => this.#session(), this.#closing.signal);
  }

  close(): void {
    this.#closing.abort();
    clearTimeout(this.#timer);
  }

  #plan(delayMs: number): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (!this.#isStarted || this.followers.count === 0 || this.#closing.signal.aborted) return;
    this.#timer = setTimeout(() => void this.#tick(), Math.min(delayMs, LONGEST_TIMER_MS));
  }

  async #tick(): Promise<void> {
    this.#timer = undefined;
    if (this.followers.count === 0 || this.#isPolling) return;
    this.#isPolling = true;
    const overdue = setTimeout(() => this.#unreachable(), this.services.settings.queryTimeoutMs / 2);
    await this.#poll();
    clearTimeout(overdue);
    this.#isPolling = false;
    this.wake();
  }

  async #poll(): Promise<void> {
    try {
      const session = this.#session();
      this.#grants ??= await readGrants(session);
      const snapshot = await takeSnapshot(session, this.followers.tables, this.#grants);
      // Other nodes may still read the primary, and would stop polling it.
      if (session.fromBackup) this.compare(markedAsBackup(snapshot), true);
      else this.outlet.polled(snapshot);
      if (this.#isFailing) this.services.log.info('the watcher works again');
      this.#isFailing = false;
    } catch (error) {
      if (!isFault(error, 'cancelled')) this.#fail(error);
    }
  }

  #fail(error: unknown): void {
    if (!this.#isFailing) this.services.log.warn({ err: error }, 'the watcher cannot tell what has changed');
    this.#isFailing = true;
    if (isFault(error, 'server', 'login')) {
      this.#unreachable();
      return;
    }
    // Perhaps a grant was taken away. Until that is traced, everything is polled.
    this.#grants = undefined;
    this.#retracer.request();
    this.followers.change();
  }

  #unreachable(): void {
    // The next poll that works then refreshes everything.
    for (const known of this.#known.values()) known.contents = 'unknown';
    this.followers.unreachable();
  }

  #session(): Session {
    return this.open({ view: 'watcher', established: true, signal: this.#closing.signal });
  }
}

/** A move to or from the backup is a change, even if both servers hold the same parts. */
function markedAsBackup({ layout, tables }: Snapshot): Snapshot {
  return {
    layout,
    tables: tables.map(([table, definition, contents]) => [table, definition, `${contents} backup`]),
  };
}

/** A view that has come to read the clock cannot change its `every`, so it is polled too. */
function isPolled({ sources, declared }: Subject): boolean {
  return sources.polled.length > 0 || (sources.readsClock && !declared.readsClock);
}
