import { isFault } from '../clickhouse/failures.ts';
import type { OpenSession, Session } from '../guard/session.ts';
import type { Services } from '../services.ts';
import { LONGEST_TIMER_MS } from '../units.ts';
import { Announcements } from './announcements.ts';
import { Comparer } from './comparer.ts';
import { Demand } from './demand.ts';
import { type Grants, readGrants, type Snapshot, takeSnapshot } from './fingerprints.ts';
import type { Followers } from './followers.ts';
import { Retracer } from './retracer.ts';
import { Summariser } from './summariser.ts';

/** How the watcher speaks to every node, this one included. */
export interface WatcherOutlet {
  /** Each node passes it to its watcher's `compare`. Resolves once this one has. */
  polled(snapshot: Snapshot): Promise<void>;
  /** Asks the node that polls, if that is another, to settle these tables' announcements. Gives whether it has. */
  askPoller(tables: readonly string[]): Promise<boolean>;
  /** Tells the node that polls which extents this one needs from now on. */
  want(shapes: readonly string[]): void;
  everythingChanged(): void;
}

/**
 * Asks ClickHouse what has changed: once per interval while anything is followed, and after an announcement that
 * may concern only some instances. What it saw is kept in between, so the next poll covers all the time since.
 */
export class Watcher {
  readonly comparer: Comparer;
  readonly demand: Demand;
  readonly announcements = new Announcements((tables) => this.#list(tables));
  readonly #retracer: Retracer;
  readonly #summariser: Summariser;
  readonly #closing = new AbortController();
  #isStarted = false;
  #grants: Grants | undefined;
  #timer: NodeJS.Timeout | undefined;
  #isPolling = false;
  #isFailing = false;
  #isOnBackup = false;

  constructor(
    private readonly services: Services,
    readonly intervalMs: number,
    private readonly followers: Followers,
    private readonly outlet: WatcherOutlet,
    private readonly open: OpenSession,
  ) {
    this.comparer = new Comparer(followers);
    this.demand = new Demand(followers, 5000 + 5 * intervalMs, (shapes) => outlet.want(shapes));
    this.#summariser = new Summariser(this, open, services.log, this.#closing.signal);
    this.#retracer = new Retracer(followers, services.log, () => outlet.everythingChanged());
  }

  /** Takes the baseline. */
  async start(): Promise<void> {
    this.#isStarted = true;
    this.#grants = undefined;
    if (this.followers.subjects.length > 0) await this.#poll(this.followers.tables, false);
    this.wake();
  }

  /** To be called when something more is followed. */
  wake(): void {
    this.demand.state(true);
    if (!this.#timer && !this.#isPolling) this.#plan(this.intervalMs);
  }

  /** Takes in a snapshot, whichever node made it. */
  compare(snapshot: Snapshot, isOwn: boolean, isOfBackup = false): void {
    const { followers, comparer } = this;
    // A move to or from the backup is a change, even if both servers hold the same parts.
    if (this.#isOnBackup !== isOfBackup) comparer.forget();
    this.#isOnBackup = isOfBackup;
    const { changed, newRows, isRedefined } = comparer.compare(snapshot);
    if (isRedefined) this.#retracer.request();
    const listed = new Set(snapshot.listings.map(({ table }) => table));
    const isWhole = snapshot.layout !== undefined && followers.tables.every((table) => listed.has(table));
    if (isWhole) {
      for (const subject of followers.subjects) {
        if (subject.isUnconfirmed || subject.sources.polled.length > 0) changed.add(subject);
        subject.isUnconfirmed = false;
      }
      if (comparer.takeUnlisted()) this.outlet.everythingChanged();
      // Whoever polled last polls next. If it does not, the node that waits least takes over.
      this.#plan((isOwn ? 1 : 2 + Math.random()) * this.intervalMs);
    }
    followers.change(changed);
    for (const rows of newRows) followers.addRows(rows, changed);
    this.demand.state(isWhole && !isOwn);
    if (this.#isStarted) void this.#retracer.runIfRequested(() => this.#session(), this.#closing.signal);
  }

  /** Settles these tables' announcements for another node. Gives whether that node has been told of the listing. */
  async listFor(tables: readonly string[]): Promise<boolean> {
    await this.announcements.settle(tables);
    return !this.#isFailing && !this.#isOnBackup;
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
    await this.#poll(this.followers.tables, false);
    this.#isPolling = false;
    if (!this.#timer) this.#plan(this.intervalMs);
  }

  async #list(tables: readonly string[]): Promise<void> {
    if (!(await this.outlet.askPoller(tables))) await this.#poll(tables, true);
  }

  async #poll(tables: readonly string[], isPartsOnly: boolean): Promise<void> {
    const overdue = setTimeout(() => this.#unreachable(), this.services.settings.queryTimeoutMs / 2);
    try {
      const session = this.#session();
      const grants = this.#grants ?? (await readGrants(session));
      this.#grants = grants;
      const stored = tables.filter((table) => this.followers.storedReadOf(table));
      const listed = new Map(
        stored.map((table) => {
          const { parts, hash } = this.comparer.historyOf(table);
          return [table, parts && hash];
        }),
      );
      const taken = takeSnapshot(session, { tables, grants, isPartsOnly, listed });
      const summarise = this.#summariser.begin(isPartsOnly ? stored : []);
      const bare = await taken;
      clearTimeout(overdue);
      const snapshot = { ...bare, summaries: await summarise(bare) };
      // Other nodes may still read the primary, and would stop polling it.
      if (session.mayLag) this.compare(snapshot, true, true);
      else await this.outlet.polled(snapshot);
      if (this.#isFailing) this.services.log.info('the watcher works again');
      this.#isFailing = false;
    } catch (error) {
      if (!isFault(error, 'cancelled')) this.#fail(error);
    }
    clearTimeout(overdue);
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
    this.comparer.forget();
    this.followers.unreachable();
  }

  #session(): Session {
    return this.open({ view: 'watcher', established: true, signal: this.#closing.signal });
  }
}
