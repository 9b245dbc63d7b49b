import type { BoundRow, InsertPlan } from './plan-insert.ts';

/** Rows that go to ClickHouse in one statement. */
export interface Batch {
  readonly plan: InsertPlan;
  readonly rows: readonly BoundRow[];
  /** `rows` in Values format. */
  readonly data: string;
}

/**
 * How ClickHouse is to read `valuesOf`. By default it refuses epoch seconds before 1970, and respells any
 * text in a JSON column that looks like a time.
 */
export const LITERALS_ONLY = {
  date_time_input_format: 'basic',
  input_format_json_read_bools_as_numbers: 0,
  input_format_json_read_bools_as_strings: 0,
  input_format_try_infer_dates: 0,
  input_format_try_infer_datetimes: 0,
  input_format_values_interpret_expressions: 0,
  input_format_values_deduce_templates_of_expressions: 0,
};

export function batchOf(plan: InsertPlan, rows: readonly BoundRow[]): Batch {
  return { plan, rows, data: valuesOf(rows) };
}

export function valuesOf(rows: readonly BoundRow[]): string {
  return rows.map((row) => `(${row.join(',')})`).join(',');
}
