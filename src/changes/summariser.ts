import type { Logger } from 'pino';
import type { Read } from '../analysis/footprint.ts';
import type { OpenSession, Session } from '../guard/session.ts';
import { createLogPace } from '../monitoring.ts';
import type { Comparer } from './comparer.ts';
import type { Demand } from './demand.ts';
import { shapeOf } from './extent.ts';
import type { Listing, Snapshot } from './fingerprints.ts';
import { contains } from './parts.ts';
import { coverAll, type Summary, smallestOf, summarise, summariseAfter } from './summaries.ts';

/** Extents that take longer are given up, and every instance is refreshed. */
const TIMEOUT_MS = 2000;

/** Reads the summaries that go with a snapshot. Where it fails, it gives none. */
export class Summariser {
  readonly #mayLog = createLogPace();

  constructor(
    private readonly watcher: { readonly comparer: Comparer; readonly demand: Demand },
    private readonly open: OpenSession,
    private readonly log: Logger,
    private readonly closing: AbortSignal,
  ) {}

  /**
   * To be called as a snapshot is asked for. The `announced` tables are sure to have new parts, so their summaries
   * are read meanwhile. Gives the way to get all that the snapshot turns out to need.
   */
  begin(announced: readonly string[]): (snapshot: Snapshot) => Promise<Summary[]> {
    const ahead = new Map(announced.map((table) => [table, this.#readAhead(table)]));
    return async (snapshot) => {
      const all = snapshot.listings.map((one) => this.#summarise(one, snapshot, ahead.get(one.table)));
      return (await Promise.all(all)).flat();
    };
  }

  async #readAhead(table: string): Promise<Summary[]> {
    const { comparer, demand } = this.watcher;
    const [reads, history] = [demand.readsOf(table), comparer.historyOf(table)];
    // A replicated table numbers the blocks of each partition by themselves.
    if (!history.parts || reads[0]?.storage?.isReplicated !== false || comparer.hasSeveralServers) return [];
    return summariseAfter(this.#session(), reads, history.lastBlock).catch(() => []);
  }

  async #summarise(listing: Listing, snapshot: Snapshot, ahead?: Promise<Summary[]>): Promise<Summary[]> {
    const reads = this.watcher.demand.readsOf(listing.table);
    const merges = reads[0]?.storage?.merges;
    const parts = merges ? this.watcher.comparer.freshIn(listing, snapshot, merges) : [];
    if (parts.length === 0) return ahead ? [] : this.#survey(listing, reads);
    const early = ((await ahead) ?? []).filter((one) => parts.some((part) => contains(one, part)));
    const ofShape = (shape: string): Summary[] => early.filter((one) => one.shape === shape);
    if (reads.every((read) => coverAll(ofShape(shapeOf(read)), parts))) return early;
    return summarise(this.#session(), reads, parts).catch((err) => {
      const message = 'could not read which rows are new, so all instances are refreshed';
      if (!this.closing.aborted && this.#mayLog()) this.log.warn({ err, table: listing.table }, message);
      return [];
    });
  }

  /** Once, while a table is quiet. Otherwise a new part that is merged with an old one would seem to have all its keys. */
  async #survey({ table, hash }: Listing, reads: readonly Read[]): Promise<Summary[]> {
    const { parts = [], surveyed, hash: known } = this.watcher.comparer.historyOf(table);
    const unsurveyed = reads.filter((read) => hash === known && !surveyed.has(shapeOf(read)));
    if (unsurveyed.length === 0) return [];
    for (const read of unsurveyed) surveyed.add(shapeOf(read));
    return summarise(this.#session(), unsurveyed, smallestOf(parts)).catch(() => []);
  }

  #session(): Session {
    return this.open({ view: 'extents', established: true, signal: AbortSignal.timeout(TIMEOUT_MS) });
  }
}
