/** A row with its nested objects spread out, as `product.name`. */
export type Row = Readonly<Record<string, unknown>>;

export interface Table {
  /** Where the list is in the result. Empty if the list is the result, or for the values that are in no list. */
  readonly name: string;
  readonly columns: readonly string[];
  /** No more than were asked for. */
  readonly rows: readonly Row[];
  readonly length: number;
}

function flatten(value: unknown, path = ''): [string, unknown][] {
  if (!(value instanceof Object) || Array.isArray(value)) return [[path || 'value', value]];
  return Object.entries(value).flatMap(([name, inner]) => flatten(inner, path ? `${path}.${name}` : name));
}

function tableOf(name: string, items: readonly unknown[], limit: number): Table {
  const rows = items.slice(0, limit).map((item) => Object.fromEntries(flatten(item)));
  return { name, columns: [...new Set(rows.flatMap(Object.keys))], rows, length: items.length };
}

/** The values of a result that are in no list, if it has any. */
export function singleRowOf(data: unknown): Row | undefined {
  const values = data === undefined ? [] : flatten(data).filter(([, value]) => !Array.isArray(value));
  return values.length > 0 ? Object.fromEntries(values) : undefined;
}

/** A result as tables: one for its single values, and one for each list, as a board may have several. */
export function tablesOf(data: unknown, limit: number): Table[] {
  if (Array.isArray(data)) return [tableOf('', data, limit)];
  const single = singleRowOf(data);
  const lists = flatten(data).flatMap(([name, value]) =>
    Array.isArray(value) ? tableOf(name, value, limit) : [],
  );
  return single ? [tableOf('', [single], 1), ...lists] : lists;
}

export function isTime(value: unknown): boolean {
  return typeof value === 'string' && /^\d{4}-\d\d-\d\d/.test(value);
}

/** Wide integers and decimals come as strings. */
export function isNumeric(value: unknown): boolean {
  return typeof value === 'number' || (typeof value === 'string' && /^-?\d+(\.\d+)?$/.test(value));
}

/** The result as JSON, with no more than `limit` items in all its lists together. */
export function clippedJson(data: unknown, limit: number): { text: string; isClipped: boolean } {
  let isClipped = false;
  let left = limit;
  const clip = (_: string, value: unknown): unknown => {
    if (!Array.isArray(value)) return value;
    // Even when the limit is used up, each list shows how it starts.
    const shown = Math.min(value.length, Math.max(left, 3));
    left -= shown;
    isClipped ||= shown < value.length;
    return shown < value.length
      ? [...value.slice(0, shown), `… ${(value.length - shown).toLocaleString('en')} more`]
      : value;
  };
  return { text: JSON.stringify(data, clip, 2), isClipped };
}
