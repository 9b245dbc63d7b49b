import { LRUCache } from 'lru-cache';
import type { Read } from '../analysis/footprint.ts';
import type { Merges } from '../analysis/storage.ts';
import type { Database } from '../clickhouse/database.ts';
import { quoteString } from '../sql/quote.ts';
import { type Extent, extentOf, hullOf, type RowGroup, readGroups, shapeOf } from './extent.ts';
import {
  type Blocks,
  contains,
  type FreshPart,
  holds,
  overlaps,
  type Part,
  readPart,
  rowsIn,
} from './parts.ts';

// A new part is often merged with older ones before it is seen. So the rows of recent parts are counted by key, and
// the counts are kept. The keys whose counts differ in the merged part are those that have new rows.
// Only rows that have been reported as a change are ever kept here.

/** Beyond these, reading the new parts could take longer than the refreshes that it saves. */
const MOST_ROWS = 5_000_000;
const MOST_PARTS = 200;
/** An insert's part has about a million rows at most, so this many stay within `MOST_ROWS` unseen. */
const MOST_PARTS_AHEAD = 4;
/** How many groups are kept for one shape of read, and for all. Forgetting some only makes extents larger. */
const KEPT_GROUPS = 50_000;
const KEPT_GROUPS_IN_ALL = 250_000;
/** Behind a balancer, a replica that lacks the parts may answer. */
const ATTEMPTS = 3;

/** The rows of one part, as the reads of one shape see them. Plain JSON. */
export interface Summary extends Blocks {
  readonly table: string;
  readonly shape: string;
  readonly groups: readonly RowGroup[];
}

/** Summarises these parts, or those that they have been merged into since. It leaves out what it cannot. */
export async function summarise(
  database: Database,
  reads: readonly Read[],
  parts: readonly Part[],
): Promise<Summary[]> {
  if (parts.length === 0 || parts.length > MOST_PARTS || rowsIn(parts) > MOST_ROWS) return [];
  const where = parts
    .map(
      ({ partition, from, to }) =>
        `(_partition_id = ${quoteString(partition)} AND ${block(2)} <= ${to} AND ${block(3)} >= ${from})`,
    )
    .join(' OR ');
  for (let attempt = 1; ; attempt++) {
    const { summaries, isCut } = await readSummaries(database, reads, where);
    if (isCut || coverAll(summaries, parts) || attempt === ATTEMPTS) return summaries;
  }
}

/** Summarises the inserts after a block number that have not been merged. That needs no listing, so it can run beside one. */
export async function summariseAfter(
  database: Database,
  reads: readonly Read[],
  last: number,
): Promise<Summary[]> {
  const where = `${block(2)} BETWEEN ${last + 1} AND ${last + MOST_PARTS_AHEAD} AND ${block(2)} = ${block(3)}`;
  return (await readSummaries(database, reads, where)).summaries;
}

/** The parts that a new insert is likely to be merged with at once: the smallest, as far as they are cheap to read. */
export function smallestOf(parts: readonly Part[]): Part[] {
  let rows = 0;
  return parts
    .toSorted((a, b) => a.rows - b.rows)
    .slice(0, MOST_PARTS / 4)
    .filter((part) => {
      rows += part.rows;
      return rows <= MOST_ROWS / 4;
    });
}

export function coverAll(summaries: readonly Summary[], parts: readonly Part[]): boolean {
  return parts.every((part) => summaries.some((one) => contains(one, part)));
}

/** A number in a part's name: its first block at 2, and its last at 3. */
function block(at: number): string {
  return `toInt64(splitByChar('_', _part)[${at}])`;
}

async function readSummaries(
  database: Database,
  reads: readonly Read[],
  where: string,
): Promise<{ summaries: Summary[]; isCut: boolean }> {
  const found = await readGroups(database, reads, { where, label: '_part' });
  const summaries = reads.flatMap((read, at) =>
    [...(found[at] ?? [])].map(([name, groups]): Summary => {
      const { partition, from, to, version } = readPart(name);
      const rows = groups.reduce((sum, group) => sum + group.rows, 0);
      return { table: read.table, shape: shapeOf(read), partition, from, to, version, rows, groups };
    }),
  );
  return { summaries, isCut: found.includes(undefined) };
}

/** The summaries of the parts that have been seen lately. */
export class Summaries {
  readonly #byShape = new LRUCache<string, Summary[]>({
    maxSize: KEPT_GROUPS_IN_ALL,
    sizeCalculation: (summaries) => sizeOf(summaries) + 1,
  });

  /** To be called when a table has changed in a way that is not understood. */
  forget(table: string): void {
    for (const [shape, [first]] of [...this.#byShape])
      if (first?.table === table) this.#byShape.delete(shape);
  }

  /** Keeps those that are of parts which are known already, exactly as they are. */
  learn(summaries: readonly Summary[], known: readonly Part[]): void {
    for (const summary of summaries) {
      const isSame = (part: Part): boolean =>
        contains(part, summary) && contains(summary, part) && part.rows === summary.rows;
      if (known.some(isSame)) this.#keep(summary);
    }
  }

  /**
   * The extent of a change for one shape, from the summaries that came with it. Undefined if they do not tell.
   * `before` are the table's parts before the change.
   */
  take(
    shape: string,
    given: readonly Summary[],
    change: {
      readonly fresh: readonly FreshPart[];
      readonly before: readonly Part[];
      readonly merges: Merges;
    },
  ): Extent | undefined {
    const { fresh, before, merges } = change;
    let isKnown = coverAll(
      given,
      fresh.map(({ part }) => part),
    );
    const changed: RowGroup[][] = [];
    for (const summary of given) {
      const older = (this.#byShape.get(shape) ?? []).filter((one) => contains(summary, one));
      // Where rows combine, a new row may leave its key's count as it was. Where they cancel, a key may vanish.
      const isCombined = merges !== 'keep';
      const isJustMerged = fresh.some(({ part, hasNewBlocks }) => !hasNewBlocks && contains(part, summary));
      if (merges === 'cancel' && before.some((part) => contains(summary, part) && !holds(older, part)))
        isKnown = false;
      changed.push(differences(older, summary, isCombined && !isJustMerged));
      this.#keep(summary);
    }
    return isKnown ? extentOf(changed.flat()) : undefined;
  }

  #keep(summary: Summary): void {
    const kept = [
      ...(this.#byShape.get(summary.shape) ?? []).filter((one) => !overlaps(summary, one)),
      summary,
    ];
    for (let size = sizeOf(kept); size > KEPT_GROUPS;) size -= sizeOf(kept.splice(0, 1));
    this.#byShape.set(summary.shape, kept);
  }
}

function sizeOf(summaries: readonly Summary[]): number {
  return summaries.reduce((sum, { groups }) => sum + groups.length, 0);
}

/** The groups whose numbers of rows differ, or all. */
function differences(older: readonly Summary[], newer: Summary, takesAll: boolean): RowGroup[] {
  const byKeys = new Map<string, RowGroup>();
  for (const summary of [...older, newer]) {
    for (const group of summary.groups) {
      const id = JSON.stringify(group.keys);
      const known = byKeys.get(id);
      const rows = (known?.rows ?? 0) + (summary === newer ? group.rows : -group.rows);
      byKeys.set(id, { ...hullOf(known, group), keys: group.keys, rows });
    }
  }
  return [...byKeys.values()].filter(({ rows }) => takesAll || rows !== 0);
}
