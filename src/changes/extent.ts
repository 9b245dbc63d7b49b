import type { Key, Read } from '../analysis/footprint.ts';
import type { Bound, Database, Params } from '../clickhouse/database.ts';
import type { Kind } from '../clickhouse/values/types.ts';
import { quoteIdentifier, unquote } from '../sql/quote.ts';
import { splitAt, textOf, tokenize } from '../sql/tokens.ts';

/** A query that finds more groups of rows than this for one read tells nothing. */
const MOST_GROUPS = 20_000;
/** A longer list counts as every value. */
const MOST_VALUES = 1000;
const SECONDS_PER_DAY = 86_400;
/** It stands for a null. Text that looks the same costs a needless refresh at worst. */
const NULL = '\\N';

/** From the least time to the greatest, in epoch seconds. A date counts as its midnight in UTC. */
export interface TimeSpan {
  readonly from: number;
  readonly to: number;
}

/** The rows that have the same values in a read's key columns. */
export interface RowGroup extends TimeSpan {
  readonly keys: readonly string[];
  readonly rows: number;
}

/** Which rows a change concerns, as one read sees them. By the value of the first key. */
export type Extent = ReadonlyMap<string, readonly RowGroup[]>;

/** For each of a read's keys, the values that an instance asks for. Undefined stands for all. */
export type KeyValues = readonly (readonly string[] | undefined)[];

export const ALL_TIME: TimeSpan = { from: -Number.MAX_VALUE, to: Number.MAX_VALUE };

const shapes = new WeakMap<Read, string>();

/** Equal for the reads that one extent serves. */
export function shapeOf(read: Read): string {
  return shapes.getOrInsertComputed(read, () =>
    JSON.stringify([read.table, read.time?.column, read.keys.map(({ column }) => column)]),
  );
}

export function hullOf(a: TimeSpan | undefined, b: TimeSpan): TimeSpan {
  return a ? { from: Math.min(a.from, b.from), to: Math.max(a.to, b.to) } : b;
}

export function secondsOf(value: number, isDate: boolean): number {
  return isDate ? value * SECONDS_PER_DAY : value;
}

export function extentOf(groups: Iterable<RowGroup>): Extent {
  return Map.groupBy(groups, ({ keys }) => keys[0] ?? '');
}

/** The extent's groups that have these values. */
export function groupsIn(extent: Extent, values: KeyValues): RowGroup[] {
  const groups: RowGroup[] = [];
  for (const first of values[0] ?? extent.keys()) {
    for (const group of extent.get(first) ?? []) {
      if (group.keys.every((key, at) => at === 0 || (values[at]?.includes(key) ?? true))) groups.push(group);
    }
  }
  return groups;
}

/** The values of a parameter, or of a list of them, as an extent spells them. */
export function valuesOf({ kind }: Key, bound: Bound | readonly Bound[] | undefined): string[] | undefined {
  const items = typeof bound === 'string' ? itemsOf(bound) : bound;
  if (!items || items.length > MOST_VALUES) return undefined;
  const texts = items.map((item) => (item === 'NULL' ? null : item.startsWith("'") ? unquote(item) : item));
  // ClickHouse may take a number for an enum's value, and ignores the zero bytes that pad a FixedString.
  const isAmbiguous = (text: string): boolean =>
    text.includes('\0') || (kind === 'enum' && /^[+-]?\d+$/.test(text));
  return texts.some((text) => text && isAmbiguous(text)) ? undefined : texts.map((text) => spell(kind, text));
}

function itemsOf(bound: Bound): Bound[] {
  if (!bound.startsWith('[')) return [bound];
  return splitAt(tokenize(bound).slice(1, -1), ',').map((tokens) => textOf(bound, tokens));
}

/** Gives values that ClickHouse holds equal one spelling. */
function spell(kind: Kind, text: string | null): string {
  if (text === null) return NULL;
  if (kind === 'uuid') return text.toLowerCase().replaceAll('-', '');
  if (kind === 'boolean') return /^(true|1)$/.test(text) ? '1' : '0';
  let end = text.length;
  while (text[end - 1] === '\0') end--;
  return text.slice(0, end);
}

export function isNull(value: string): boolean {
  return value === NULL;
}

/** Picks some of a table's rows. */
export interface RowFilter {
  readonly where: string;
  readonly params?: Params;
  /** An expression to group by as well. */
  readonly label: string;
}

/**
 * Groups the picked rows by each read's keys, in one statement. The reads are all of one table.
 * Gives the groups of each read by their label, or undefined for a read that has too many.
 */
export async function readGroups(
  database: Database,
  reads: readonly Read[],
  { where, params, label }: RowFilter,
): Promise<(Map<string, RowGroup[]> | undefined)[]> {
  const selects = reads.map(({ definition, keys, time }, position) => {
    const columns = keys.map(({ column }) => quoteIdentifier(column));
    const texts = keys.map(({ kind }, at) => `toString(${columns[at]}${kind === 'boolean' ? ' + 0' : ''})`);
    const ends = ['min', 'max'].map((end) =>
      time ? `toFloat64(${end}(${quoteIdentifier(time.column)}))` : 'NULL',
    );
    return `SELECT toUInt16(${position}), toString(${label}), [${texts}], toFloat64(count()), ${ends}, ''
      FROM ${quoteIdentifier(definition.database)}.${quoteIdentifier(definition.name)} WHERE ${where}
      GROUP BY ${[label, ...columns]} LIMIT ${MOST_GROUPS + 1}`;
  });
  type Float = number | string | null;
  const rows = await database.rows<[number, string, (string | null)[], Float, Float, Float]>({
    sql: selects.join(' UNION ALL '),
    params,
    blankRow: "toUInt16(0), '', [], 0, NULL, NULL",
  });
  return reads.map(({ keys, time }, position) => {
    const own = rows.filter(([read]) => read === position);
    const byLabel = new Map<string, RowGroup[]>();
    const seconds = (end: Float, otherwise: number): number =>
      end === null ? otherwise : secondsOf(Number(end), time?.isDate === true);
    for (const [, name, texts, count, from, to] of own) {
      const groups = byLabel.getOrInsertComputed(name, () => []);
      groups.push({
        keys: keys.map(({ kind }, at) => spell(kind, texts[at] ?? null)),
        rows: Number(count),
        from: seconds(from, ALL_TIME.from),
        to: seconds(to, ALL_TIME.to),
      });
    }
    return own.length > MOST_GROUPS ? undefined : byLabel;
  });
}
