import type { Merges } from '../analysis/storage.ts';
import { digest } from '../digest.ts';

// A MergeTree table is a set of parts, which never change. Each insert makes a part with a new block number, and a
// merge replaces neighbours with one part that spans their numbers. So two lists of parts tell what has happened.

/** Some rows of one partition: those of the inserts with these block numbers. */
export interface Blocks {
  readonly partition: string;
  readonly from: number;
  readonly to: number;
  /** Raised by each mutation. */
  readonly version: number;
  readonly rows: number;
}

export interface Part extends Blocks {
  readonly name: string;
  readonly bytes: number;
  /** From this epoch second on a merge may drop some of its rows, by a TTL or a delete. */
  readonly shrinksAt: number;
}

/** A part with rows that may be new, or that a merge has combined. */
export interface FreshPart {
  readonly part: Part;
  /** It may hold an insert that was not in the parts that it replaces. */
  readonly hasNewBlocks: boolean;
}

/** A row of `system.parts` as the text that `readPart` takes. There, all after the name may be left out. */
export const PART_SQL = `concat(name, ' ', toString(rows), ' ', toString(bytes_on_disk), ' ',
  toString(if(has_lightweight_delete, 1, arrayMin(arrayFilter(at -> at > 0, CAST(arrayConcat(
    [delete_ttl_info_min], \`rows_where_ttl_info.min\`, \`group_by_ttl_info.min\`) AS Array(UInt32)))))))`;

export function readPart(text: string): Part {
  const [name = '', rows, bytes, shrinksAt] = text.split(' ');
  const [partition = '', from, to, , version = 0] = name.split('_');
  return {
    name,
    partition,
    from: Number(from),
    to: Number(to),
    version: Number(version),
    rows: Number(rows),
    bytes: Number(bytes),
    shrinksAt: Number(shrinksAt) || Number.POSITIVE_INFINITY,
  };
}

export function contains(outer: Blocks, inner: Blocks): boolean {
  return outer.partition === inner.partition && outer.from <= inner.from && inner.to <= outer.to;
}

export function overlaps(a: Blocks, b: Blocks): boolean {
  return a.partition === b.partition && a.from <= b.to && b.from <= a.to;
}

export function rowsIn(all: readonly Blocks[]): number {
  return all.reduce((sum, { rows }) => sum + rows, 0);
}

function versionOf(all: readonly Blocks[]): number {
  return all.reduce((highest, { version }) => Math.max(highest, version), 0);
}

/** Whether these hold the wanted rows, be they more merged or less. */
export function holds(all: readonly Blocks[], wanted: Blocks): boolean {
  const near = all.filter((one) => overlaps(one, wanted));
  const isSpanned = near.some(({ from }) => from <= wanted.from) && near.some(({ to }) => to >= wanted.to);
  const hasRows = near.some((one) => contains(one, wanted)) || rowsIn(near) >= wanted.rows;
  return isSpanned && hasRows && versionOf(near) >= wanted.version;
}

/** The parts whose names are not among the others. */
export function without(parts: readonly Part[], others: readonly Part[]): Part[] {
  const names = new Set(others.map(({ name }) => name));
  return parts.filter(({ name }) => !names.has(name));
}

/** The wanted parts whose rows these parts lack. */
export function missingFrom(parts: readonly Part[], wanted: readonly Part[]): Part[] {
  const others = without(parts, wanted);
  return without(wanted, parts).filter((part) => !holds(others, part));
}

/** Stays the same through a merge that keeps the rows, and through nothing else. */
export function signatureOf(parts: readonly Part[]): string {
  const byPartition = new Map<string, number[]>();
  for (const { partition, from, to, version, rows } of parts) {
    const [first = from, last = to, highest = version, sum = 0] = byPartition.get(partition) ?? [];
    byPartition.set(partition, [
      Math.min(first, from),
      Math.max(last, to),
      Math.max(highest, version),
      sum + rows,
    ]);
  }
  return digest([...byPartition].map(String).sort());
}

/**
 * The parts whose rows differ from before. Undefined unless inserts and merges explain all that has changed.
 * `atSeconds` is the server's time at the second listing.
 */
export function freshParts(
  before: readonly Part[],
  after: readonly Part[],
  merges: Merges,
  atSeconds: number,
): FreshPart[] | undefined {
  const [gone, come] = [without(before, after), without(after, before)];
  // A patch part holds a lightweight update or delete, which a merge of any part may apply.
  const isPatch = ({ partition }: Part): boolean => partition.startsWith('patch-');
  const mayShrink = (part: Part): boolean => merges === 'alter' || part.shrinksAt <= atSeconds;
  if (gone.some(mayShrink) || come.some(isPatch) || (gone.length > 0 && before.some(isPatch)))
    return undefined;

  const fresh: FreshPart[] = [];
  let merged = 0;
  for (const part of come) {
    const sources = gone.filter((one) => contains(part, one));
    merged += sources.length;
    const hasLostRows = merges === 'keep' && part.rows < rowsIn(sources);
    // The comparison also fails for a name that could not be read.
    if (!(part.from <= part.to) || part.version !== versionOf(sources) || hasLostRows) return undefined;
    const hasNewBlocks =
      merges === 'keep'
        ? part.rows > rowsIn(sources)
        : part.to - part.from + 1 > sources.reduce((sum, { from, to }) => sum + to - from + 1, 0);
    if (hasNewBlocks || part.rows !== rowsIn(sources)) fresh.push({ part, hasNewBlocks });
  }
  return merged === gone.length ? fresh : undefined;
}
