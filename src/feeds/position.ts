import type { Bound } from '../clickhouse/database.ts';

/** A row's cursor columns. The first is a time, as quoted epoch seconds. */
export type Key = readonly Bound[];

/** The feed is done with every row before `atMs`; with `after`, with every row up to and including that one. */
export interface Floor {
  readonly atMs: number;
  readonly after?: Key;
}

/** A position as it was at one moment. It shares its sets, which only grow, and notes how long they were. */
export interface Mark {
  readonly floor: Floor;
  readonly buckets: readonly (readonly [atMs: number, keys: ReadonlySet<string>, size: number])[];
}

interface Bucket {
  readonly keys: Set<string>;
  /** What ClickHouse gave as the digest of this bucket's rows before they were last read in full. */
  digest?: string;
}

/** The memory that a listed key takes, roughly. */
export const BYTES_PER_KEY = 120;

/** How many rows a mark lists. */
export function sizeOf({ buckets }: Mark): number {
  return buckets.reduce((sum, [, , size]) => sum + size, 0);
}

/** A key's time, rounded down. It is read as text, because a double would round microseconds up. */
export function timeOf([time = '']: Key): number {
  const [seconds, fraction = ''] = time.slice(1, -1).split('.');
  return Number(seconds + fraction.padEnd(3, '0').slice(0, 3));
}

/**
 * Which rows someone has been given: all below a floor, and those above it that are listed.
 * Late rows may still arrive above the floor. The list is kept in buckets of time, to be forgotten cheaply.
 */
export class Position {
  readonly #buckets = new Map<number, Bucket>();
  #floor: Floor;

  constructor(
    private readonly bucketOf: (atMs: number) => number,
    floor: Floor = { atMs: Number.NEGATIVE_INFINITY },
  ) {
    this.#floor = floor;
  }

  get floor(): Floor {
    return this.#floor;
  }

  /** How many rows are listed. */
  get size(): number {
    return this.#buckets.values().reduce((sum, { keys }) => sum + keys.size, 0);
  }

  has(key: Key): boolean {
    const atMs = timeOf(key);
    return atMs < this.#floor.atMs || this.bucket(this.bucketOf(atMs))?.keys.has(key.join()) === true;
  }

  add(key: Key): void {
    this.#keysOf(this.bucketOf(timeOf(key))).add(key.join());
  }

  bucket(atMs: number): Bucket | undefined {
    return this.#buckets.get(atMs);
  }

  /** Moves the floor up, never down, and forgets what now lies below it. */
  raise(floor: Floor): void {
    if (floor.atMs < this.#floor.atMs || (floor.atMs === this.#floor.atMs && !floor.after)) return;
    this.#floor = floor;
    const first = this.bucketOf(floor.atMs);
    for (const atMs of this.#buckets.keys()) if (atMs < first) this.#buckets.delete(atMs);
  }

  mark(): Mark {
    return {
      floor: this.#floor,
      buckets: [...this.#buckets].map(([atMs, { keys }]) => [atMs, keys, keys.size]),
    };
  }

  /** Whether it lists as many rows as a mark does, in each bucket from its floor up to a time. */
  keepsUpWith({ buckets }: Mark, untilMs: number): boolean {
    return buckets.every(
      ([atMs, , size]) =>
        atMs < this.#floor.atMs || atMs > untilMs || (this.bucket(atMs)?.keys.size ?? 0) >= size,
    );
  }

  /** Adds the rows that another position had at its mark. That one's buckets may be of another size. */
  absorb({ floor, buckets }: Mark): void {
    for (const [, keys, size] of buckets) {
      for (const key of [...keys].slice(0, size))
        this.#keysOf(this.bucketOf(timeOf(key.split(',', 1)))).add(key);
    }
    this.raise(floor);
  }

  #keysOf(atMs: number): Set<string> {
    let bucket = this.#buckets.get(atMs);
    if (!bucket) {
      bucket = { keys: new Set() };
      this.#buckets.set(atMs, bucket);
    }
    return bucket.keys;
  }
}
