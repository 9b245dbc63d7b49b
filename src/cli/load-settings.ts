import { once } from 'node:events';
import type { Readable } from 'node:stream';

/**
 * Left alone, ClickHouse drops the fields that it does not know, so a file with another delimiter or a title
 * gives rows of zeros. It also refuses line ends that editors commonly write.
 */
const ALWAYS = {
  input_format_skip_unknown_fields: 0,
  input_format_json_ignore_unknown_keys_in_named_tuple: 0,
  input_format_csv_skip_trailing_empty_lines: 1,
  input_format_tsv_skip_trailing_empty_lines: 1,
  input_format_csv_allow_cr_end_of_line: 1,
  input_format_tsv_crlf_end_of_line: 1,
  input_format_parquet_case_insensitive_column_matching: 1,
  input_format_orc_case_insensitive_column_matching: 1,
  input_format_arrow_case_insensitive_column_matching: 1,
};

/** ClickHouse would guess for each such date whether the day or the month comes first. */
const AMBIGUOUS_DATE = /(?<![\d/])\d\d?\/\d\d?\/\d\d(\d\d)?\b/;

type LoadSettings = Readonly<Record<string, string | number>>;

/** The settings for an INSERT that brings its own rows, in the statement or as `data`. */
export async function loadSettings(data: Readable | undefined): Promise<LoadSettings> {
  const isAmbiguous = data && AMBIGUOUS_DATE.test(await peek(data));
  // The basic format refuses them. It is not sent always, as it also refuses ISO times with a zone.
  return isAmbiguous ? { ...ALWAYS, date_time_input_format: 'basic' } : ALWAYS;
}

/** The start of a stream, which stays there to be read. */
async function peek(data: Readable): Promise<string> {
  await once(data, 'readable');
  const start: Buffer | null = data.readableLength > 0 ? data.read(data.readableLength) : null;
  if (start) data.unshift(start);
  return start?.toString() ?? '';
}

/** What to tell the user when one of these settings has refused a file. */
export function explainRefusal(report: string, settings: LoadSettings): string | undefined {
  const header = /Unknown field found in format header: '(.*)' at position/s.exec(report)?.[1];
  if (header !== undefined) {
    return `${header ? `The table has no column ${JSON.stringify(header)}.` : 'The header is missing, or has a blank name.'}
  The first line must name columns of the table. Otherwise write one of these before FORMAT:
    SETTINGS format_csv_delimiter = ';'              for another delimiter
    SETTINGS input_format_csv_skip_first_lines = 1   for a title above the header
    SETTINGS input_format_skip_unknown_fields = 1    to leave out the columns that the table lacks`;
  }
  if (!settings.date_time_input_format || !/\(at row \d/.test(report)) return undefined;
  return `${report.split('\n')[0]?.slice(0, 200)}
  The rows have a date such as 01/02/2026. If it fills a time, say which number is the month, before FORMAT:
    SETTINGS date_time_input_format = 'best_effort_us'   for the first
    SETTINGS date_time_input_format = 'best_effort'      for the second`;
}
