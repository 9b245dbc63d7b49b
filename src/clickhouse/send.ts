import { randomUUID } from 'node:crypto';
import { Readable } from 'node:stream';
import type { ExecResult } from '@clickhouse/client';
import { QueryError } from './database.ts';
import { failure, httpFailure, reportedFailure, tooLarge } from './failures.ts';
import type { Client } from './open-client.ts';
import { encodeForm, type Request, scannedFor } from './request.ts';

/** A server that takes longer than this over a trivial statement counts as not answering. */
const PATIENCE_MS = 3000;
/** ClickHouse puts a late error in the last 16 KiB of the answer. */
const TAIL_BYTES = 17 * 1024;
/** Before 25.11 an error ends a JSON answer, after the rows that ClickHouse had in its buffer by then. */
const FAILED_BYTES = 16 * 2 ** 20;
const EXCEPTION_MEMBER = /\n\t"exception": (".*")\s*}\s*$/;

export function newQueryId(name: string): string {
  return `livehouse-${name}-${randomUUID()}`;
}

/** Sends one of the gateway's own trivial statements. */
export function ask<Answer>(
  client: Client,
  request: Request<Answer>,
  queryId = newQueryId('control'),
): Promise<Answer> {
  return send(client, request, queryId, AbortSignal.timeout(PATIENCE_MS));
}

/** Gives the whole answer, or rejects with a `QueryError`. Aborting hangs up, which need not stop the query. */
export async function send<Answer>(
  client: Client,
  request: Request<Answer>,
  queryId: string,
  signal: AbortSignal,
): Promise<Answer> {
  try {
    const response = await post(client, request, queryId, signal).catch((error: NodeJS.ErrnoException) => {
      if (error.code !== 'ECONNRESET' && error.code !== 'EPIPE') throw error;
      // A balancer that has forgotten this idle socket has forgotten the others too.
      client.dropIdleSockets();
      if (request.data !== undefined) throw error;
      // The id is the same, so the query cannot run twice at once.
      return post(client, request, queryId, signal);
    });
    const body = await receive(response, request.maxBytes, signal);
    const summary = response.response_headers['x-clickhouse-summary']?.toString();
    return request.decode(body, scannedFor(request.format, body, summary));
  } catch (error) {
    if (error instanceof QueryError) throw error;
    if (signal.aborted) throw failure('server', 'ClickHouse did not answer in time.');
    if (error instanceof SyntaxError)
      throw failure('server', 'The answer is cut off, or not from ClickHouse.');
    const { message, code } = error as NodeJS.ErrnoException;
    throw failure('server', message || String(code));
  }
}

function post(
  client: Client,
  request: Request<unknown>,
  queryId: string,
  signal: AbortSignal,
): Promise<ExecResult<Readable>> {
  signal.throwIfAborted();
  const common = {
    query_id: queryId,
    abort_signal: signal,
    ignore_error_response: true,
    clickhouse_settings: request.settings,
  };
  if (request.data !== undefined)
    return client.exec({
      ...common,
      http_headers: request.headers,
      query: `${request.sql}\n${request.data}`,
    });
  const { contentType, body } = encodeForm(request);
  return client.exec({
    ...common,
    query: '',
    values: Readable.from([body]),
    http_headers: { ...request.headers, 'Content-Type': contentType, 'X-ClickHouse-Format': request.format },
  });
}

async function receive(
  { stream, http_status_code: status = 200, response_headers: headers }: ExecResult<Readable>,
  maxBytes = Number.POSITIVE_INFINITY,
  signal: AbortSignal,
): Promise<Buffer> {
  const hasFailed = status !== 200 || 'x-clickhouse-exception-code' in headers;
  const chunks: Buffer[] = [];
  let bytes = 0;
  const hangUp = (): void => void stream.destroy(signal.reason);
  signal.addEventListener('abort', hangUp);
  try {
    for await (const chunk of stream) {
      chunks.push(chunk);
      bytes += chunk.length;
      if (hasFailed && bytes > FAILED_BYTES) break;
      if (!hasFailed && bytes > maxBytes) throw tooLarge(maxBytes);
    }
  } catch (error) {
    // After a 200, ClickHouse reports an error between two tags and then breaks the connection.
    const tag = headers['x-clickhouse-exception-tag'];
    const tail = Buffer.concat(chunks).subarray(-TAIL_BYTES).toString();
    throw reportedFailure(tail.split(`${tag}`)[1]?.replace(/\d+ $/, '') ?? '') ?? error;
  } finally {
    signal.removeEventListener('abort', hangUp);
  }
  const body = Buffer.concat(chunks);
  if (!hasFailed) return body;
  const text = body.toString();
  const member = EXCEPTION_MEMBER.exec(text)?.[1];
  throw reportedFailure(member ? JSON.parse(member) : text) ?? httpFailure(status, text);
}
