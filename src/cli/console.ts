import { randomUUID } from 'node:crypto';
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import type { DataFormat } from '@clickhouse/client';
import { failure, httpFailure, reportedFailure } from '../clickhouse/failures.ts';
import { openClient } from '../clickhouse/open-client.ts';
import { messageOf, OperatorError } from '../errors.ts';
import { splitStatements } from '../sql/statements.ts';
import { findPhrase, spells, tokenize } from '../sql/tokens.ts';

/** The user's own statements, run as written and without a deadline, in one session so that SET and USE last. */
export interface Console {
  /** Gives the output, or rejects with a `QueryError`. `data` is the rows of an `INSERT ... FORMAT`. */
  run(sql: string, data?: Readable): Promise<Readable>;
  close(): Promise<void>;
}

export function openConsole(url: string, format = 'TabSeparated'): Console {
  const client = openClient(url);
  // An answer that starts only when the statement has ended cannot fail halfway.
  const clickhouse_settings = { default_format: format as DataFormat, wait_end_of_query: 1 } as const;
  const common = { session_id: randomUUID(), clickhouse_settings, ignore_error_response: true };
  return {
    async run(query, values) {
      const { stream, http_status_code: status = 200 } = await client
        .exec(values ? { ...common, query, values } : { ...common, query })
        .catch((error) => Promise.reject(failure('server', messageOf(error))));
      if (status === 200) return stream;
      const report = await text(stream);
      throw reportedFailure(report) ?? httpFailure(status, report);
    },
    close: () => client.close(),
  };
}

/** For an `INSERT ... FORMAT name`: that name, and whatever follows it. */
export function insertedData(sql: string): { format: string; data: string } | undefined {
  const tokens = tokenize(sql);
  const [index] = spells(tokens, 0, 'INSERT') ? findPhrase(tokens, 'FORMAT', 0) : [];
  const format = index === undefined ? undefined : tokens[index + 1];
  if (format?.kind !== 'word' || tokens.slice(0, index).some(({ text }) => text === ';')) return undefined;
  return { format: format.text, data: sql.slice(format.end) };
}

/** Rows in CSV and the like are refused, because a quote, a dash or a semicolon in them would be read as SQL. */
export function statementsOf(script: string, source: string): { sql: string; line: number }[] {
  const statements = splitStatements(script);
  for (const { sql, line } of statements) {
    const { format = 'Values' } = insertedData(sql) ?? {};
    if (/^(Values$|JSON)/i.test(format)) continue;
    throw new OperatorError(
      `${source}:${line}: A script cannot hold rows in ${format}.\n  Write VALUES, or load them with: livehouse sql "INSERT INTO ... FORMAT ${format}" < FILE`,
    );
  }
  return statements;
}
