import { randomUUID } from 'node:crypto';
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import type { DataFormat } from '@clickhouse/client';
import { failure, httpFailure, reportedFailure } from '../clickhouse/failures.ts';
import { openClient } from '../clickhouse/open-client.ts';
import { messageOf, OperatorError } from '../errors.ts';
import { tokenize } from '../sql/tokens.ts';
import { explainRefusal, loadSettings } from './load-settings.ts';
import { insertedRows } from './script.ts';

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
  /** A SETTINGS clause overrules what is sent with a statement, but an earlier SET would not. */
  const namesSet = new Set<string>();
  return {
    async run(query, values) {
      if (/^SET\b/i.test(query)) for (const token of tokenize(query)) namesSet.add(token.text);
      const wanted = insertedRows(query) ? await loadSettings(values) : {};
      const forRows = Object.fromEntries(Object.entries(wanted).filter(([name]) => !namesSet.has(name)));
      const common = { ...session, clickhouse_settings: { ...clickhouse_settings, ...forRows } };
      const { stream, http_status_code: status = 200 } = await client
        .exec(values ? { ...common, query, values } : { ...common, query })
        .catch((error) => Promise.reject(failure('server', messageOf(error))));
      if (status === 200) return stream;
      const report = await text(stream);
      const refusal = explainRefusal(report, forRows);
      throw refusal ? new OperatorError(refusal) : (reportedFailure(report) ?? httpFailure(status, report));
    },
    close: () => client.close(),
  };
}
