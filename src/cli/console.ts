import { randomUUID } from 'node:crypto';
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import type { DataFormat } from '@clickhouse/client';
import { failure, httpFailure, reportedFailure } from '../clickhouse/failures.ts';
import { openClient } from '../clickhouse/open-client.ts';
import { messageOf, OperatorError } from '../errors.ts';
import { tokenize } from '../sql/tokens.ts';
import { insertedRows } from './script.ts';

/**
 * For an INSERT that brings its own rows. Left alone, ClickHouse drops the fields that it does not know, so a file
 * with another delimiter or a title gives rows of zeros, and it refuses line ends that editors commonly write.
 */
const ROW_SETTINGS = {
  input_format_skip_unknown_fields: 0,
  input_format_json_ignore_unknown_keys_in_named_tuple: 0,
  input_format_csv_skip_trailing_empty_lines: 1,
  input_format_tsv_skip_trailing_empty_lines: 1,
  input_format_csv_allow_cr_end_of_line: 1,
  input_format_tsv_crlf_end_of_line: 1,
} as const;

const HEADER_MEND = `The first line must name columns of the table. Otherwise write one of these before FORMAT:
    SETTINGS format_csv_delimiter = ';'              for another delimiter
    SETTINGS input_format_csv_skip_first_lines = 1   for a title above the header (or _tsv_)
    SETTINGS input_format_skip_unknown_fields = 1    to leave out the columns that the table lacks`;

/** The user's own statements, run as written and without a deadline, in one session so that SET and USE last. */
export interface Console {
  /** Gives the output, or rejects with the cause. `data` is the rows of an `INSERT ... FORMAT`. */
  run(sql: string, data?: Readable): Promise<Readable>;
  close(): Promise<void>;
}

export function openConsole(url: string, format = 'TabSeparated'): Console {
  const client = openClient(url);
  // An answer that starts only when the statement has ended cannot fail halfway.
  const clickhouse_settings = { default_format: format as DataFormat, wait_end_of_query: 1 } as const;
  const session = { session_id: randomUUID(), ignore_error_response: true };
  const rowSettings = new Map(Object.entries(ROW_SETTINGS));
  return {
    async run(query, values) {
      // A SETTINGS clause overrules what is sent with a statement, but an earlier SET would not.
      if (/^SET\b/i.test(query)) for (const { text } of tokenize(query)) rowSettings.delete(text);
      const forRows = insertedRows(query) && Object.fromEntries(rowSettings);
      const common = { ...session, clickhouse_settings: { ...clickhouse_settings, ...forRows } };
      const { stream, http_status_code: status = 200 } = await client
        .exec(values ? { ...common, query, values } : { ...common, query })
        .catch((error) => Promise.reject(failure('server', messageOf(error))));
      if (status === 200) return stream;
      const report = await text(stream);
      const header = /Unknown field found in format header: '(.*)' at position/s.exec(report)?.[1];
      if (header !== undefined) {
        throw new OperatorError(`The table has no column ${JSON.stringify(header)}.\n  ${HEADER_MEND}`);
      }
      throw reportedFailure(report) ?? httpFailure(status, report);
    },
    close: () => client.close(),
  };
}
