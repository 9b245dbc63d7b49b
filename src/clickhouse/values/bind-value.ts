import { isIPv4, isIPv6 } from 'node:net';
import { quoteString } from '../../sql/quote.ts';
import type { Bound } from '../database.ts';
import { expected } from './mismatch.ts';
import { bindDecimal, bindFloat, bindInteger } from './numbers.ts';
import { bindDate, bindTime, type FinerTimes } from './times.ts';
import type { ClickHouseType, TypeOfKind } from './types.ts';

const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;

/**
 * Checks a plain JSON value against a type, and gives its one canonical literal. Throws `Unfit` for all that
 * ClickHouse would wrap, round, roll over or turn into a default. The literal does not depend on the type's
 * width, scale or zone, so a key bound as one type can be compared with a column of a similar one.
 */
export function bindValue(type: ClickHouseType, value: unknown, finerTimes: FinerTimes = 'refuse'): Bound {
  if (value === null || value === undefined) return type.nullable ? 'NULL' : expected('a value, not null');
  switch (type.kind) {
    case 'integer':
      return bindInteger(type, value);
    case 'decimal':
      return bindDecimal(type, value);
    case 'float':
      return bindFloat(type, value);
    case 'date':
      return bindDate(type, value);
    case 'time':
      return bindTime(type, value, finerTimes);
    case 'boolean':
      return typeof value === 'boolean' ? String(value) : expected('true or false');
    case 'string':
      return bindString(value, type.fixedBytes);
    case 'identifier':
      return bindString(value);
    case 'enum':
      return type.names.includes(value as string) ? bindString(value) : expected('one of the known values');
    case 'uuid':
      return typeof value === 'string' && UUID.test(value) ? `'${value.toLowerCase()}'` : expected('a UUID');
    case 'ipv4':
      return typeof value === 'string' && isIPv4(value) ? `'${value}'` : expected('an IPv4 address');
    case 'ipv6':
      return bindIpv6(value);
    case 'array':
      if (!Array.isArray(value)) expected('a list');
      return `[${value.map((item) => bindValue(type.element, item, finerTimes))}]`;
    case 'tuple':
      return bindTuple(type, value, finerTimes);
    case 'map':
      return `{${Object.entries(objectOf(value)).map(
        ([key, item]) => `${bindValue(type.key, key)}:${bindValue(type.value, item, finerTimes)}`,
      )}}`;
    case 'json':
      return quoteString(jsonText(objectOf(value)));
    case 'nothing':
    case 'other':
      return expected('no value');
  }
}

/** A whole number beyond 2^53 was rounded when the request was parsed, so it is refused. */
export function jsonText(value: unknown): string {
  return JSON.stringify(value, (_, item) =>
    typeof item === 'number' && Math.abs(item) > Number.MAX_SAFE_INTEGER
      ? expected('numbers beyond 2^53 as strings')
      : item,
  );
}

function bindString(value: unknown, fixedBytes?: number): Bound {
  if (typeof value !== 'string' || !value.isWellFormed()) expected('well-formed Unicode text');
  // A FixedString is padded with zero bytes, which are dropped when it is read.
  if (fixedBytes !== undefined && (Buffer.byteLength(value) > fixedBytes || value.endsWith('\0'))) {
    expected(`text of at most ${fixedBytes} bytes that does not end in a zero byte`);
  }
  return quoteString(value);
}

function bindIpv6(value: unknown): Bound {
  const address = typeof value === 'string' && isIPv4(value) ? `::ffff:${value}` : value;
  if (typeof address !== 'string' || !isIPv6(address) || address.includes('%')) expected('an IP address');
  return `'${new URL(`http://[${address}]`).hostname.slice(1, -1)}'`;
}

function objectOf(value: unknown): Record<string, unknown> {
  if (typeof value !== 'object' || Array.isArray(value)) expected('an object');
  return value as Record<string, unknown>;
}

/** Takes a list of the elements, or an object with their names. */
function bindTuple({ elements }: TypeOfKind<'tuple'>, value: unknown, finerTimes: FinerTimes): Bound {
  const entries = new Map(Object.entries(Array.isArray(value) ? value : objectOf(value)));
  const keys = elements.map(({ name }, index) => (Array.isArray(value) ? undefined : name) ?? String(index));
  if (entries.keys().some((key) => !keys.includes(key))) expected(`only the elements ${keys.join(', ')}`);
  return `(${elements.map(({ type }, index) => bindValue(type, entries.get(keys[index] as string), finerTimes))})`;
}
