import { LRUCache } from 'lru-cache';
import type { Read } from '../analysis/footprint.ts';
import { readsOf } from '../analysis/sources.ts';
import type { Merges } from '../analysis/storage.ts';
import type { Extent } from './extent.ts';
import type { Listing, Snapshot } from './fingerprints.ts';
import type { NewRows } from './follower.ts';
import type { Followers } from './followers.ts';
import { contains, type Part, signatureOf } from './parts.ts';
import type { Subject } from './subject.ts';
import { Summaries } from './summaries.ts';
import { TableHistory } from './table-history.ts';

/** A server that has not answered for this long no longer counts as one of the replicas. */
const SERVER_LIFE_MS = 600_000;
const MOST_SERVERS = 32;
/** A listing is at most this old when it is taken in, as it waits for its extents and for Redis. */
const LISTING_AGE_MS = 3000;

/** What one server showed last. Replicas differ in UUIDs and paths, so each is compared with itself. */
interface Seen {
  layout?: string;
  readonly tables: Map<string, Omit<Listing, 'table' | 'parts'>>;
  atMs: number;
}

export interface Findings {
  /** Those for which anything may have changed. */
  readonly changed: Set<Subject>;
  readonly newRows: NewRows[];
  /** A table was made, altered or dropped. */
  isRedefined: boolean;
}

/** Works out what has changed from one snapshot to the next. */
export class Comparer {
  readonly #servers = new LRUCache<string, Seen>({ max: MOST_SERVERS });
  readonly #histories = new Map<string, TableHistory>();
  readonly #summaries = new Summaries();

  constructor(private readonly followers: Followers) {}

  get hasSeveralServers(): boolean {
    const sinceMs = performance.now() - SERVER_LIFE_MS;
    return [...this.#servers.values()].filter(({ atMs }) => atMs > sinceMs).length > 1;
  }

  historyOf(table: string): TableHistory {
    return this.#histories.getOrInsertComputed(table, () => new TableHistory());
  }

  /** The next snapshot then says that everything has changed. */
  forget(): void {
    this.#servers.clear();
    for (const table of this.#histories.keys()) this.#summaries.forget(table);
    this.#histories.clear();
  }

  /** The parts that a snapshot needs summaries of. */
  freshIn(listing: Listing, snapshot: Snapshot, merges: Merges): Part[] {
    const step = this.historyOf(listing.table).stepTo(listing, snapshot, merges);
    return step.kind === 'rows' ? step.fresh.map(({ part }) => part) : [];
  }

  compare(snapshot: Snapshot): Findings {
    const { server, layout, listings } = snapshot;
    const findings: Findings = { changed: new Set(), newRows: [], isRedefined: false };
    const seen: Seen = this.#servers.get(server) ?? { tables: new Map(), atMs: 0 };
    this.#servers.set(server, seen);
    seen.atMs = performance.now();
    findings.isRedefined = layout !== undefined && (seen.layout ?? layout) !== layout;
    seen.layout = layout ?? seen.layout;

    for (const listing of listings) {
      const { table, hash } = listing;
      const readers = [...(this.followers.readersOf(table)?.keys() ?? [])];
      if (readers.length === 0) continue;
      const old = seen.tables.get(table);
      const { definition, contents } = layout === undefined && old ? old : listing;
      const uuid = listing.uuid || (old?.uuid ?? '');
      seen.tables.set(table, { definition, contents, hash, uuid });
      if (old?.definition && old.definition !== definition) findings.isRedefined = true;

      const isSame =
        old?.definition === definition && old.contents === contents && (old.uuid || uuid) === uuid;
      const read = this.followers.storedReadOf(table);
      const news = read && this.#step(listing, snapshot, read, isSame);
      if (typeof news === 'object') findings.newRows.push(news);
      for (const subject of readers) {
        const hasChanged =
          typeof subject.sources.footprint === 'string'
            ? old?.hash !== hash
            : news === 'anything' && readsOf(subject.sources).some((one) => one.table === table);
        if (hasChanged || !isSame) findings.changed.add(subject);
      }
    }
    return findings;
  }

  /** Whether some refresh has read rows that no listing has confirmed. */
  takeUnlisted(): boolean {
    return [...this.#histories.values()].filter((history) => history.takeUnlisted()).length > 0;
  }

  #step(listing: Listing, snapshot: Snapshot, read: Read, isSame: boolean): NewRows | 'anything' | undefined {
    const { table } = listing;
    const merges = read.storage?.merges ?? 'alter';
    const history = this.historyOf(table);
    const { parts: before = [], hash, adoptedMs } = history;
    const step = history.stepTo(listing, snapshot, merges);
    if (step.kind === 'behind') return undefined;
    history.adopt(listing, snapshot, step.parts);
    if (step.kind === 'anything' || !isSame) {
      this.#summaries.forget(table);
      history.surveyed.clear();
      return hash === listing.hash ? undefined : 'anything';
    }
    const { parts, fresh } = step;
    const all = snapshot.summaries.filter((summary) => summary.table === table);
    // The others are of old parts, or of parts that another listing has reported meanwhile.
    const own = all.filter((summary) => fresh.some(({ part }) => contains(summary, part)));
    this.#summaries.learn(
      all.filter((summary) => !own.includes(summary)),
      before,
    );
    if (fresh.length === 0) return undefined;

    const extents = new Map<string, Extent | undefined>();
    for (const shape of new Set(own.map((summary) => summary.shape))) {
      const given = own.filter((summary) => summary.shape === shape);
      extents.set(shape, this.#summaries.take(shape, given, { fresh, before, merges }));
    }
    // A part that was merged after the listing is summarised with rows that the listing lacks.
    const isAsListed = own.every((summary) => parts.some((part) => contains(part, summary)));
    const isMergedUnseen =
      !isAsListed || fresh.some(({ part, hasNewBlocks }) => hasNewBlocks && part.from < part.to);
    return {
      table,
      extents,
      signature: isAsListed ? signatureOf(parts) : undefined,
      cancelledSinceMs: merges === 'cancel' && isMergedUnseen ? adoptedMs - LISTING_AGE_MS : undefined,
    };
  }
}
