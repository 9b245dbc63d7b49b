import type { Settings } from '../settings.ts';
import { NO_ROWS, type Page } from './feed-source.ts';
import { type FeedState, type FeedUpdate, feedUpdate } from './feed-update.ts';
import type { Key, Mark, Position } from './position.ts';

/** A subscriber may fall this many updates behind, or this much memory, before it must catch up by itself. */
const KEPT_UPDATES = 256;
const KEPT_BYTES = 32 * 2 ** 20;

/** One update in a tail's chain, which grows at its head. Only subscribers keep older entries alive. */
export interface Entry {
  readonly update: FeedUpdate;
  readonly page: Page;
  /** Totals over the whole chain up to here, to tell how far behind a subscriber is. */
  readonly count: number;
  readonly bytes: number;
  /** The tail's position after this entry, and what to tell a subscriber who starts there. Quiet sweeps renew both. */
  mark: Mark;
  greeting: FeedUpdate;
  next?: Entry;
}

/** A tail's updates, in order. */
export class Chain {
  /** Undefined until the tail knows which rows were already there. */
  head: Entry | undefined;

  constructor(private readonly settings: Settings) {}

  /** Gives whether the chain has grown. With nothing new to say, it only renews its head. */
  append(page: Page, state: FeedState, mark: Mark): boolean {
    const { head } = this;
    const latest = { mark, greeting: feedUpdate(NO_ROWS, state) };
    if (page === NO_ROWS && head?.update.envelope.stale === state.stale) {
      Object.assign(head, latest);
      return false;
    }
    const totals = { count: (head?.count ?? 0) + 1, bytes: (head?.bytes ?? 0) + page.heapBytes };
    this.head = { update: feedUpdate(page, state), page, ...totals, ...latest };
    if (head) head.next = this.head;
    return true;
  }

  isTooFarAheadOf({ count, bytes }: Entry): boolean {
    const head = this.head as Entry;
    const keptBytes = Math.min(KEPT_BYTES, 3 * this.settings.maxResultBytes);
    return head.count - count > KEPT_UPDATES || (head.count - count > 1 && head.bytes - bytes > keptBytes);
  }

  /** The memory that the chain takes from the oldest of these entries on. */
  bytesFrom(entries: readonly (Entry | undefined)[]): number {
    let oldest = this.head;
    for (const entry of entries) if (entry && oldest && entry.count < oldest.count) oldest = entry;
    return oldest ? (this.head as Entry).bytes - oldest.bytes + oldest.page.heapBytes : 0;
  }
}

/** Where one subscriber stands. */
export type Place =
  | { readonly kind: 'outside' }
  /** It has had every row up to and including this entry. */
  | { readonly kind: 'in chain'; readonly entry: Entry }
  /** The chain has run too far ahead, and only the position of its last entry is kept. */
  | { readonly kind: 'behind'; readonly mark: Mark };

/** One subscriber's way along the chain. It leaves out the rows that the subscriber has read by itself. */
export class ChainCursor {
  place: Place = { kind: 'outside' };
  /** The rows that it read by itself, for as long as the tail may still bring them. */
  own: Position | undefined;

  /** The next update that says something new to a client whose last message said `last`. */
  next(last: FeedState | undefined): FeedUpdate | undefined {
    while (this.place.kind === 'in chain' && this.place.entry.next) {
      const entry = this.place.entry.next;
      this.place = { kind: 'in chain', entry };
      const update = this.own ? this.#withoutOwn(entry, this.own) : entry.update;
      if (update.data.length > 0 || update.rowErrors || update.envelope.stale !== last?.stale) return update;
    }
    return undefined;
  }

  #withoutOwn({ update, page, mark }: Entry, own: Position): FeedUpdate {
    const data = page.data.filter((_, index) => !own.has(page.keys[index] as Key));
    const leftOut = page.keys.slice(page.data.length).every((key) => own.has(key)) ? undefined : page.leftOut;
    own.raise(mark.floor);
    if (own.size === 0 && own.floor.atMs <= mark.floor.atMs) this.own = undefined;
    const isWhole = data.length === page.data.length && leftOut === page.leftOut;
    return isWhole ? update : feedUpdate({ data, leftOut }, update.envelope);
  }
}
