import { randomUUID } from 'node:crypto';
import type { Bound, Database, Statement } from './database.ts';
import { failure, reportedFailure } from './failures.ts';

/** What ClickHouse says that it has read for an answer. */
export interface Scanned {
  readonly rows: number;
  readonly bytes: number;
}

/** A statement with the way to read its answer. */
export interface Request<Answer> extends Statement {
  readonly format: 'JSONCompact' | 'Native';
  /** An INSERT's rows. */
  readonly data?: string;
  readonly headers?: Readonly<Record<string, string>>;
  decode(body: Buffer, scanned: Scanned | undefined): Answer;
}

export type Run = <Answer>(request: Request<Answer>) => Promise<Answer>;

export function databaseOver(run: Run, canSet: Database['canSet']): Database {
  return {
    rows: (statement) => run(rowsRequest(statement)),
    native: (statement) => run({ ...statement, format: 'Native', decode: (body) => body }),
    write: (statement, data) => run({ ...statement, format: 'Native', data, decode: () => undefined }),
    canSet,
  };
}

/** JSONCompact is one document, so a part of an answer never parses, and totals never pass for rows. */
export function rowsRequest<Row>(statement: Statement): Request<Row[]> {
  return { ...statement, format: 'JSONCompact', decode: decodeRows<Row> };
}

function decodeRows<Row>(body: Buffer): Row[] {
  const { data, exception }: { data: Row[]; exception?: string } = JSON.parse(body.toString());
  if (exception) throw reportedFailure(exception) ?? failure('statement', exception);
  return data;
}

/**
 * A JSONCompact answer ends with its statistics, unless the profile leaves them out. Otherwise there is only the
 * summary in the headers, which covers the work up to the first byte: for an aggregation, all of it.
 */
export function scannedFor(
  format: Request<unknown>['format'],
  body: Buffer,
  summary = '',
): Scanned | undefined {
  const [, rows, bytes] =
    (format === 'Native'
      ? /"read_rows":"(\d+)","read_bytes":"(\d+)"/.exec(summary)
      : /\t"rows_read": (\d+),\s+"bytes_read": (\d+)/.exec(body.toString('latin1', body.length - 200))) ?? [];
  return rows === undefined ? undefined : { rows: Number(rows), bytes: Number(bytes) };
}

/** Reads go as a form, so that no parameter can overflow a URL or land in a proxy's log. Settings cannot go in it. */
export function encodeForm(statement: Statement): { contentType: string; body: Buffer } {
  const boundary = randomUUID();
  const chunks: Buffer[] = [];
  const add = (name: string, value: string | Buffer): void => {
    const isFile = Buffer.isBuffer(value);
    const head = `--${boundary}\r\nContent-Disposition: form-data; name="${name}"`;
    if (isFile) chunks.push(Buffer.from(`${head}; filename="${name}"\r\n\r\n`), value, Buffer.from('\r\n'));
    else chunks.push(Buffer.from(`${head}\r\n\r\n${value}\r\n`));
  };
  add('query', statement.sql);
  for (const [name, value] of Object.entries(statement.params ?? {})) add(`param_${name}`, escaped(value));
  for (const { name, structure, data } of statement.externalTables ?? []) {
    add(`${name}_structure`, structure);
    add(`${name}_format`, typeof data === 'string' ? 'Values' : 'Native');
    add(name, typeof data === 'string' ? Buffer.from(data) : data);
  }
  chunks.push(Buffer.from(`--${boundary}--\r\n`));
  return { contentType: `multipart/form-data; boundary=${boundary}`, body: Buffer.concat(chunks) };
}

/** ClickHouse reads a parameter in escaped form, which differs from a literal only at the top level. */
function escaped(literal: Bound): string {
  if (literal === 'NULL') return '\\N';
  const text = literal.startsWith("'") ? literal.slice(1, -1) : literal;
  return text.replaceAll('\t', '\\t').replaceAll('\n', '\\n').replaceAll('\r', '\\r');
}
