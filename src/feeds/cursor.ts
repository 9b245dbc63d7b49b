import { createHash } from 'node:crypto';
import { z } from 'zod';
import type { Params } from '../clickhouse/database.ts';
import { ClientError } from '../errors.ts';
import type { Floor } from './position.ts';

// Clients store cursors, so this format must stay readable: docs/feeds.md describes it.
const VERSION = '1';
const CHECKSUM_LENGTH = 16;
const LAST_TIME_MS = Date.UTC(2262, 0);

const payloadSchema = z.tuple([z.int().min(0).max(LAST_TIME_MS)], z.string());

/** What a cursor is good for. The SQL is no part of it, so that a feed can be edited while clients resume. */
export interface Scope {
  readonly name: string;
  readonly columns: readonly string[];
  readonly params: Params;
}

export function encodeCursor(scope: Scope, { atMs, after = [] }: Floor): string {
  const payload = Buffer.from(JSON.stringify([atMs, ...after])).toString('base64url');
  return `${VERSION}.${payload}.${checksum(scope, payload)}`;
}

/** The checksum catches mistakes. It is no signature: a made-up cursor only moves within the caller's own rows. */
export function decodeCursor(scope: Scope, cursor: string): Floor {
  const payload = cursor.split('.', 2)[1] ?? '';
  const floor = readPayload(payload, scope.columns.length);
  if (floor && encodeCursor(scope, floor) === cursor) return floor;
  throw new ClientError('BAD_USER_INPUT', '"after" is not a cursor of this feed with these arguments.');
}

function readPayload(payload: string, keyLength: number): Floor | undefined {
  try {
    const [atMs, ...after] = payloadSchema.parse(JSON.parse(Buffer.from(payload, 'base64url').toString()));
    return after.length === keyLength ? { atMs, after } : { atMs };
  } catch {
    return undefined;
  }
}

function checksum({ name, columns, params }: Scope, payload: string): string {
  const sorted = Object.entries(params).sort(([a], [b]) => (a < b ? -1 : 1));
  const text = JSON.stringify([name, columns, sorted, payload]);
  return createHash('sha256').update(text).digest('base64url').slice(0, CHECKSUM_LENGTH);
}
