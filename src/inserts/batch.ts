import type { Bound } from '../clickhouse/database.ts';
import type { BoundRow, InsertPlan } from '../plans/inserts/plan-insert.ts';
import { quoteString } from '../sql/quote.ts';

/** Rows that go to ClickHouse in one statement. */
export interface Batch {
  readonly plan: InsertPlan;
  readonly rows: readonly BoundRow[];
}

const ROW_BYTES = 256;
const VALUE_BYTES = 64;
const OPENING = '[({';

/**
 * How ClickHouse is to read bound values. By default it refuses epoch seconds before 1970, and respells any
 * text in a JSON column that looks like a time.
 */
export const LITERALS_ONLY = {
  date_time_input_format: 'basic',
  input_format_json_read_bools_as_numbers: 0,
  input_format_json_read_bools_as_strings: 0,
  input_format_try_infer_dates: 0,
  input_format_try_infer_datetimes: 0,
};

/** How ClickHouse is to read `dataOf`, whatever the user's profile says. It must skip no row. */
export const DATA_SETTINGS = {
  ...LITERALS_ONLY,
  input_format_with_types_use_header: 1,
  input_format_defaults_for_omitted_fields: 1,
  input_format_tsv_empty_as_default: 1,
  input_format_tsv_enum_as_number: 0,
  input_format_tsv_skip_first_lines: 0,
  input_format_tsv_skip_trailing_empty_lines: 0,
  format_tsv_null_representation: '\\N',
  input_format_allow_errors_num: 0,
  input_format_allow_errors_ratio: 0,
  input_format_parallel_parsing: 0,
};

/**
 * The rows as TSVWithNamesAndTypes. The header has the types that the values were checked against, so ClickHouse
 * refuses the insert if a column has been altered since.
 */
export function dataOf({ plan: { cells }, rows }: Batch): string {
  const names = cells.map(({ column }) => quoteString(column.name));
  const types = cells.map(({ column }) => quoteString(column.type));
  return `${[names, types, ...rows].map((row) => row.map(fieldOf).join('\t')).join('\n')}\n`;
}

/** A field is escaped as a literal is, but has no quotes. An empty field takes the column's default. */
function fieldOf(literal: Bound): string {
  if (literal[0] !== "'") return literal === 'NULL' ? '\\N' : literal;
  // Within a text, ClickHouse reads \N as no characters. Alone, it would be NULL.
  return literal.length === 2 ? '\\N\\N' : literal.slice(1, -1);
}

/**
 * The heap that a batch takes while it waits, on the high side. Each value is there as the client sent it, as a
 * literal, and in the text that is being sent, and a character may take two bytes.
 */
export function weightOf({ rows }: Batch): number {
  let bytes = rows.length * ROW_BYTES;
  for (const row of rows) {
    for (const literal of row) bytes += valuesIn(literal) * VALUE_BYTES + literal.length * 6;
  }
  return bytes;
}

/** A list, a tuple or a JSON document is short as text, but each of its members is an object or a slot in one. */
function valuesIn(literal: Bound): number {
  if (!OPENING.includes(literal[literal[0] === "'" ? 1 : 0] ?? ',')) return 1;
  let count = 0;
  for (const character of literal) if (character === ',' || OPENING.includes(character)) count++;
  return count;
}

/** What the rows hold, whatever the order of the input's fields, and whichever unused fields it has. */
export function contentOf({ plan, rows }: Batch): unknown {
  const columns = plan.cells.flatMap(({ column, omitted }, at) =>
    rows.every((row) => row[at] === omitted)
      ? []
      : `${column.name}\t${rows.map((row) => row[at]).join('\t')}`,
  );
  return [rows.length, columns.sort()];
}
