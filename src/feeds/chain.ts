import type { Page } from './feed-source.ts';
import { type FeedState, type FeedUpdate, feedUpdate } from './feed-update.ts';
import type { Key, Mark, Position } from './position.ts';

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
