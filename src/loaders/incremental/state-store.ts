import type { Part } from './parts.ts';
import type { States } from './stages.ts';

/** The states of some parts together. They are good for as long as every one of those parts is. */
export interface PartSet extends States {
  readonly partIds: readonly string[];
  /** Folded from other sets, which are kept too: when one part goes, the rest need not be read again. */
  readonly isFold: boolean;
}

export interface Cover {
  /** Sets that have no part in common. */
  readonly sets: readonly PartSet[];
  readonly unread: readonly Part[];
}

/** A part this large a share of its table, or this old, is not likely to be merged soon. */
const SETTLED_SHARE = 1 / 1024;
const SETTLED_AGE_SECONDS = 600;
const MOST_SETTLED_READS = 16;
/** Settled sets are folded once they outweigh the last fold by this much. */
const FOLD_GROWTH = 1.25;
const LEAST_FOLD_BYTES = 16 * 1024;

function bytesOf(sets: readonly PartSet[]): number {
  return [...new Set(sets.map(({ data }) => data))].reduce((bytes, data) => bytes + data.length, 0);
}

/** Decides which states to keep, use, read and fold. It does no I/O. */
export class StateStore {
  /** Newest first, so that a fold comes before the sets that it was made from. */
  #sets: PartSet[] = [];
  #parts: readonly Part[] = [];
  #settled = new Set<string>();

  get bytes(): number {
    return bytesOf(this.#sets);
  }

  /** Takes the table's present parts, and drops each set that has lost one. */
  update(parts: readonly Part[]): void {
    const ids = new Set(parts.map(({ id }) => id));
    const largeRows = parts.reduce((sum, { rows }) => sum + rows, 0) * SETTLED_SHARE;
    const settled = parts.filter(
      ({ rows, ageSeconds }) => rows >= largeRows || ageSeconds >= SETTLED_AGE_SECONDS,
    );
    this.#parts = parts;
    this.#settled = new Set(settled.map(({ id }) => id));
    this.#sets = this.#sets.filter(({ partIds }) => partIds.every((id) => ids.has(id)));
  }

  add(set: PartSet): void {
    this.#sets.unshift(set);
  }

  cover(): Cover {
    const covered = new Set<string>();
    const sets = this.#sets.filter(({ partIds }) => {
      if (partIds.some((id) => covered.has(id))) return false;
      for (const id of partIds) covered.add(id);
      return true;
    });
    return { sets, unread: this.#parts.filter(({ id }) => !covered.has(id)) };
  }

  /**
   * The statements that would read the unread parts, each a list of sets. Young, small parts go first, before
   * they are merged away, and share one statement. Settled ones are spread, so that no statement runs long.
   */
  reads(): Part[][][] {
    const { unread } = this.cover();
    const young = unread.filter(({ id }) => !this.#settled.has(id)).map((part) => [part]);
    const settled = unread.filter(({ id }) => this.#settled.has(id));
    const size = Math.ceil(settled.length / MOST_SETTLED_READS);
    const runs = settled.flatMap((_, at) => (at % size === 0 ? [[settled.slice(at, at + size)]] : []));
    return young.length > 0 ? [young, ...runs] : runs;
  }

  /** The sets that are worth folding into one now, if any: every refresh uploads all that it uses. */
  foldable(): PartSet[] {
    const sets = this.cover().sets.filter(({ partIds }) => partIds.every((id) => this.#settled.has(id)));
    const foldedBytes = bytesOf(sets.filter(({ isFold }) => isFold));
    return sets.length > 1 && bytesOf(sets) > foldedBytes * FOLD_GROWTH + LEAST_FOLD_BYTES ? sets : [];
  }

  /** Drops folds that a newer one replaces and, beyond `maxBytes`, all else that is not in use. */
  trim(maxBytes: number): void {
    const inUse = new Set(this.cover().sets);
    this.#sets = this.#sets.filter((set) => inUse.has(set) || !set.isFold);
    if (this.bytes > maxBytes) this.#sets = [...inUse];
  }
}
