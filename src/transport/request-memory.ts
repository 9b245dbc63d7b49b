import type { IncomingMessage } from 'node:http';
import { GraphQLError } from 'graphql';
import type { Caller } from '../access/caller.ts';
import { accountOf } from '../budget.ts';
import type { Lifetime } from '../delivery/lifetime.ts';
import type { Endpoint } from './endpoint.ts';

/** Deeper JSON would overflow the stack of whatever reads it recursively. */
export const MAX_NESTING = 128;
/** Below this size, input is cheap enough to be parsed at once. */
export const SMALL_INPUT_BYTES = 16 * 1024;
/** The heap that a socket and Node's request take. */
const SOCKET_BYTES = 8 * 1024;

export function badRequest(message: string, status = 400): GraphQLError {
  return new GraphQLError(message, { extensions: { code: 'BAD_USER_INPUT', http: { status } } });
}

export interface JsonSize {
  /** An estimate of the heap that it takes. */
  bytes: number;
  /** How many objects and lists it has. */
  containers: number;
}

/** Measures a client's parsed JSON, and refuses what is nested too deeply or is not Unicode text. */
export function measureJson(json: unknown): JsonSize {
  const size = { bytes: 0, containers: 0 };
  function measureText(text: string): void {
    size.bytes += 16 + 2 * text.length;
    // Half a surrogate pair, written as an escape, has no UTF-8 and would be stored as U+FFFD.
    if (!text.isWellFormed()) throw badRequest('The request has text that is not valid Unicode.');
  }
  function measure(value: unknown, depth: number): void {
    size.bytes += 16;
    if (typeof value === 'string') measureText(value);
    if (typeof value !== 'object' || value === null) return;
    if (depth > MAX_NESTING) throw badRequest(`The request's JSON is nested more than ${MAX_NESTING} deep.`);
    size.bytes += 48;
    size.containers++;
    if (Array.isArray(value)) {
      for (const item of value) measure(item, depth + 1);
      return;
    }
    for (const key in value) {
      measureText(key);
      measure((value as Record<string, unknown>)[key], depth + 1);
    }
  }
  measure(json, 0);
  return size;
}

/** The heap that a request takes, without its body. */
export function requestBytes({ url = '', rawHeaders }: IncomingMessage): number {
  return rawHeaders.reduce((sum, text) => sum + 32 + text.length, SOCKET_BYTES + 2 * url.length);
}

/** Finds out who calls, and charges them `bytes` and their claims until the lifetime ends. */
export async function identify(
  { authenticate, budget }: Endpoint,
  { token, address }: { token: string | undefined; address: string },
  bytes: number,
  lifetime: Lifetime,
): Promise<Caller> {
  const unverified = token === undefined ? undefined : budget.charge(accountOf(address, 'incoming'), bytes);
  try {
    const caller = await authenticate(token, address);
    const charge = budget.charge(caller.id, bytes + measureJson(caller.claims).bytes);
    lifetime.onEnd(() => charge.release());
    return caller;
  } finally {
    unverified?.release();
  }
}
