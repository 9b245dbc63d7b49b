import { LRUCache } from 'lru-cache';
import { ClientError } from '../errors.ts';
import type { Page } from './feed-source.ts';
import { SOON_MS } from './pace.ts';

/** A larger page is shared only by those who ask while it is being read. */
const CACHED_PAGE_BYTES = 2 ** 20;

/** A tail's newest rows, for subscribers who start with some. Those who ask at one head share the query. */
export class NewestRows {
  /** Short-lived, because the tail does not hear when a lookup's table changes. */
  readonly #pages = new LRUCache<number, Promise<Page>>({ max: 4, ttl: SOON_MS, ttlAutopurge: true });

  constructor(private readonly read: (count: number) => Promise<Page>) {}

  /** The first to ask pays, through `admit`. */
  async get(count: number, admit: () => Promise<void>): Promise<Page> {
    const shared = this.#pages.get(count);
    if (shared) {
      return shared.catch((error) => {
        if (error instanceof ClientError && error.code === 'RATE_LIMITED') return this.get(count, admit);
        throw error;
      });
    }
    const page = admit().then(() => this.read(count));
    const forget = (): void => void this.#pages.delete(count);
    this.#pages.set(count, page);
    page.then(({ heapBytes }) => heapBytes > CACHED_PAGE_BYTES && forget(), forget);
    return page;
  }

  clear(): void {
    this.#pages.clear();
  }
}
