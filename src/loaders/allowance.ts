import type { Session } from '../guard/session.ts';
import type { ReadLimits } from '../plans/plan.ts';
import type { Settings } from '../settings.ts';
import { type Content, heapBytesOf, rowCountOf } from './content.ts';

/** What one refresh may read for all its instances and lookups together, unless one result may be larger. */
const ROWS = 250_000;
const BYTES = 32 * 2 ** 20;

/** Whether these results can be refreshed together, with room to grow. */
export function fitsOneRefresh(contents: readonly Content[]): boolean {
  const rows = contents.reduce((sum, content) => sum + rowCountOf(content), 0);
  return rows <= ROWS / 2 && contents.reduce((sum, { json }) => sum + json.length, 0) <= BYTES / 2;
}

/** Bounds the memory of one refresh, or of one page of a feed, however many values and lookups it has. */
export class Allowance {
  readonly #firstBytes: number;
  #rows = 0;

  constructor(
    private readonly settings: Settings,
    private readonly session: Session,
  ) {
    this.#firstBytes = session.bytesRead;
  }

  get isSpent(): boolean {
    const { maxRows, maxBytes } = this.limitsFor(Number.POSITIVE_INFINITY);
    return this.#rows > maxRows || this.#bytes > maxBytes;
  }

  /** The memory that what has been read takes, roughly. */
  get heapBytes(): number {
    return heapBytesOf(this.#bytes, 3 * this.#rows);
  }

  get #bytes(): number {
    return this.session.bytesRead - this.#firstBytes;
  }

  /** The limits for one query that reads so many values' rows. The limit on a result's bytes is checked later. */
  limitsFor(values: number): Required<ReadLimits> {
    const { maxResultRows, maxResultBytes } = this.settings;
    return {
      maxRows: Math.max(maxResultRows, Math.min(values * maxResultRows, ROWS)),
      maxBytes: Math.max(maxResultBytes, BYTES),
    };
  }

  count(rows: number): void {
    this.#rows += rows;
  }
}
