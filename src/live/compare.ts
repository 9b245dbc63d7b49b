import { ClientError } from '../errors.ts';
import type { Content } from '../loaders/content.ts';
import type { RefreshUnit } from './unit.ts';

type KeyedRow = Readonly<Record<string, unknown>>;

/** A keyed view's rows by their key, in the result's order. */
export type RowIndex = ReadonlyMap<string, KeyedRow>;

export type RowDiff = {
  readonly upserts: readonly KeyedRow[];
  readonly deletes: readonly KeyedRow[];
  /** Null if no row was added and the remaining ones kept their order. */
  readonly order: readonly KeyedRow[] | null;
};

export function isSameContent(
  a: Content,
  b: Content,
  { orderMatters, isBoard }: Pick<RefreshUnit, 'orderMatters' | 'isBoard'>,
): boolean {
  if (a.leftOut?.join() !== b.leftOut?.join()) return false;
  if (a.json === b.json) return true;
  if (orderMatters || a.json.length !== b.json.length) return false;
  if (!isBoard) return hasSameRows(a.value, b.value);
  const before = a.value as KeyedRow;
  return Object.entries(b.value as KeyedRow).every(([slot, panel]) => hasSameRows(before[slot], panel));
}

function hasSameRows(a: unknown, b: unknown): boolean {
  if (!Array.isArray(a) || !Array.isArray(b)) return JSON.stringify(a) === JSON.stringify(b);
  const unmatched = new Map<string, number>();
  for (const row of a) {
    const json = JSON.stringify(row);
    unmatched.set(json, (unmatched.get(json) ?? 0) + 1);
  }
  return (
    a.length === b.length &&
    b.every((row) => {
      const json = JSON.stringify(row);
      const count = unmatched.get(json) ?? 0;
      unmatched.set(json, count - 1);
      return count > 0;
    })
  );
}

export function indexRows(rows: unknown, key: readonly string[]): RowIndex | ClientError {
  const index = new Map<string, KeyedRow>();
  for (const row of rows as readonly KeyedRow[]) {
    const id = JSON.stringify(key.map((field) => row[field]));
    if (index.has(id)) {
      const message = `Two rows have the same key (${key.join(', ')}).`;
      return new ClientError('QUERY_FAILED', message, { cause: `${message} Both have ${id}.` });
    }
    index.set(id, row);
  }
  return index;
}

export function diffRows(before: RowIndex, after: RowIndex): RowDiff {
  const upserts: KeyedRow[] = [];
  const deletes: KeyedRow[] = [];
  const remaining: string[] = [];
  for (const [id, row] of before) {
    if (after.has(id)) remaining.push(id);
    else deletes.push(row);
  }
  let position = 0;
  let reordered = false;
  for (const [id, row] of after) {
    reordered ||= remaining[position++] !== id;
    const old = before.get(id);
    if (old !== row && JSON.stringify(old) !== JSON.stringify(row)) upserts.push(row);
  }
  return { upserts, deletes, order: reordered ? [...after.values()] : null };
}
