import { randomBytes } from 'node:crypto';
import type { Chain, Entry } from './chain.ts';
import { NO_ROWS, type Page } from './feed-source.ts';
import type { Floor, Position } from './position.ts';

// With several nodes, one of them owns each tail and sweeps. The others follow its chain, as a subscriber does:
// a borrower takes its place at the owner's head, sweeps once by itself, and from then on asks for the pages after its
// place. It keeps its own position all along, so it can sweep by itself again at any time and repeat no row.

/** How long the owner keeps a page for borrowers. One that comes later sweeps by itself. */
const KEPT_MS = 10_000;

/** An entry in one node's chain. */
export interface Bookmark {
  readonly chain: string;
  readonly count: number;
}

/** Plain JSON, like the answer. */
export interface PagesRequest {
  /** Names the tail within its feed. */
  readonly batchKey: string;
  readonly after: Bookmark | undefined;
}

export interface LentPages {
  /** Each with the owner's floor after it. Undefined if the owner does not have all since the bookmark. */
  readonly pages: readonly (readonly [Page, Floor])[] | undefined;
  readonly head: Bookmark;
  readonly floor: Floor;
  readonly asOf: string;
  /** No rows are known to be waiting. */
  readonly isComplete: boolean;
}

/** Gives the owner's answer, or undefined if this node is to sweep. It never rejects. */
export type BorrowPages = (request: PagesRequest, signal: AbortSignal) => Promise<LentPages | undefined>;

/** Keeps the recent part of a tail's chain for other nodes, once one has asked. */
export class Lender {
  /** The oldest entry that a borrower may still be at. */
  oldest: Entry | undefined;
  readonly #id = randomBytes(9).toString('base64');
  #timer: NodeJS.Timeout | undefined;

  constructor(private readonly chain: Chain) {}

  /** Only once the chain has a head. */
  lend(after: Bookmark | undefined, isComplete: boolean): LentPages {
    const head = this.chain.head as Entry;
    this.oldest ??= head;
    const pages: [Page, Floor][] = [];
    for (let entry = this.oldest.next; entry; entry = entry.next) {
      if (entry.count > (after?.count ?? head.count)) pages.push([entry.page, entry.mark.floor]);
    }
    return {
      pages: after?.chain === this.#id && after.count >= this.oldest.count ? pages : undefined,
      head: { chain: this.#id, count: head.count },
      floor: head.mark.floor,
      asOf: head.greeting.envelope.asOf,
      isComplete,
    };
  }

  /** To be called when the chain has grown. */
  grew(): void {
    while (this.oldest?.next && this.chain.isTooFarAheadOf(this.oldest)) this.oldest = this.oldest.next;
    if (this.oldest && !this.#timer) this.#forgetLater();
  }

  close(): void {
    clearTimeout(this.#timer);
  }

  #forgetLater(): void {
    const { count } = this.chain.head as Entry;
    this.#timer = setTimeout(() => {
      this.#timer = undefined;
      while (this.oldest?.next && this.oldest.count < count) this.oldest = this.oldest.next;
      if (this.oldest?.next) this.#forgetLater();
    }, KEPT_MS);
  }
}

/** Moves a position past a borrowed page, and gives the rows that it lacked. */
export function takePage(position: Position, page: Page, floor: Floor): Page {
  const isNew = page.keys.map((key) => !position.has(key));
  const keys = page.keys.filter((_, at) => isNew[at]);
  const data = page.data.filter((_, at) => isNew[at]);
  for (const key of keys) position.add(key);
  position.raise(floor);
  if (keys.length === 0) return NO_ROWS;
  return { ...page, data, keys, leftOut: keys.length > data.length ? page.leftOut : undefined };
}
