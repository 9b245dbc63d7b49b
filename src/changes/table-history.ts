import type { Merges } from '../analysis/storage.ts';
import type { Listing, Snapshot } from './fingerprints.ts';
import { contains, type FreshPart, freshParts, missingFrom, type Part, readPart, without } from './parts.ts';

/** How long replicas may disagree before that is taken for a change of its own. */
const PATIENCE_MS = 5000;
const KEPT_HASHES = 64;

/** What has happened to a table between two listings. */
export type Step =
  /** The listing is older than the last, as from a replica that lags. */
  | { readonly kind: 'behind' }
  | { readonly kind: 'anything'; readonly parts: readonly Part[] | undefined }
  | { readonly kind: 'rows'; readonly parts: readonly Part[]; readonly fresh: readonly FreshPart[] };

type Origin = Pick<Snapshot, 'server' | 'atSeconds'>;

/** The parts that one MergeTree table had at its newest listing, whichever replica gave that. */
export class TableHistory {
  parts: readonly Part[] | undefined;
  hash: string | undefined;
  server = '';
  /** When a listing was last taken in, by the monotonic clock. */
  adoptedMs = Number.NEGATIVE_INFINITY;
  /** The shapes for which this node has had the small parts summarised. */
  readonly surveyed = new Set<string>();
  #atSeconds = 0;
  #olderHashes: readonly (string | undefined)[] = [];
  /** Parts that a refresh has read and no listing has had yet, and since when. */
  readonly #unlisted = new Map<string, { part: Part; sinceMs: number }>();

  /** In a table that is not replicated, each later insert has a higher block number. */
  get lastBlock(): number {
    return this.parts?.reduce((last, { to }) => Math.max(last, to), 0) ?? 0;
  }

  stepTo(listing: Listing, { server, atSeconds }: Origin, merges: Merges): Step {
    const before = this.parts;
    if (before && listing.hash === this.hash) return { kind: 'rows', parts: before, fresh: [] };
    const listed = listing.parts?.split('\n').filter(Boolean).map(readPart);
    const isPatient = performance.now() < this.adoptedMs + PATIENCE_MS;
    // Two listings can overtake each other.
    if (before && !listed && isPatient && this.#olderHashes.includes(listing.hash)) return { kind: 'behind' };
    if (!before || !listed) return { kind: 'anything', parts: listed };

    const isOtherServer = server !== this.server;
    const mayBeOlder = isOtherServer || atSeconds < this.#atSeconds;
    if (mayBeOlder && missingFrom(listed, before).length > 0) {
      return isPatient ? { kind: 'behind' } : { kind: 'anything', parts: listed };
    }
    const parts = mayBeOlder ? mergedLike(before, listed) : listed;
    const known = new Map(before.map((part) => [part.name, part]));
    const isReplaced = listed.some(({ name, rows, bytes }) => {
      const old = known.get(name);
      return old && (old.rows !== rows || (!isOtherServer && old.bytes !== bytes));
    });
    const fresh = isReplaced ? undefined : freshParts(before, parts, merges, atSeconds);
    return fresh ? { kind: 'rows', parts, fresh } : { kind: 'anything', parts };
  }

  adopt(listing: Listing, { server, atSeconds }: Origin, parts: readonly Part[] | undefined): void {
    if (listing.hash !== this.hash)
      this.#olderHashes = [this.hash, ...this.#olderHashes].slice(0, KEPT_HASHES);
    Object.assign(this, { parts, hash: listing.hash, server });
    this.#atSeconds = atSeconds;
    this.adoptedMs = performance.now();
    if (this.#unlisted.size === 0 || !parts) return;
    const still = missingFrom(
      parts,
      [...this.#unlisted.values()].map(({ part }) => part),
    );
    for (const [name, { part }] of this.#unlisted) if (!still.includes(part)) this.#unlisted.delete(name);
  }

  /** Notes the parts that a refresh has read. */
  witnessed(parts: readonly Part[]): void {
    for (const part of missingFrom(this.parts ?? parts, parts)) {
      if (!this.#unlisted.has(part.name)) this.#unlisted.set(part.name, { part, sinceMs: performance.now() });
    }
  }

  /** Whether a refresh has read rows that have since gone unseen, or that its replica has yet to drop. It says so once. */
  takeUnlisted(): boolean {
    const isOverdue = this.#unlisted.values().some(({ sinceMs }) => sinceMs + PATIENCE_MS < this.adoptedMs);
    if (isOverdue) this.#unlisted.clear();
    return isOverdue;
  }
}

/** Where another replica has merged less, the known parts stand in for its own. */
function mergedLike(known: readonly Part[], listed: readonly Part[]): Part[] {
  const come = without(listed, known);
  const larger = without(known, listed).filter((part) =>
    come.some((one) => contains(part, one) && !contains(one, part)),
  );
  return [...listed.filter((part) => !larger.some((one) => contains(one, part))), ...larger];
}
