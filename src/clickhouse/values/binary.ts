import { SocketAddress } from 'node:net';
import { readTypeName } from './binary-types.ts';
import { Bytes } from './bytes.ts';
import { expected } from './mismatch.ts';
import { shortestFloat32, spellScaled } from './numbers.ts';
import { type ClickHouseType, parseType, type TypeOfKind, typesWithin } from './types.ts';
import { checkDepth, isWide, MAX_DEPTH, plainDecoder, tooDeep } from './wire.ts';

type Read = (bytes: Bytes) => unknown;
type Members = Record<string, unknown>;

const DAY_MS = 86_400_000;
const NULL_VARIANT = 255;
const MAX_REMEMBERED_TYPES = 1000;

/**
 * Whether a column is sent in RowBinary, because no CAST can bring it to its wire type. ClickHouse refuses to cast
 * an array of maps. It prints the times in a JSON value in the server's zone, looking just like strings, and its
 * other values as output settings say, which a `readonly=1` user cannot change.
 */
export function needsBinary(type: ClickHouseType): boolean {
  return typesWithin(type).some(
    (inner) => inner.kind === 'json' || (inner.kind === 'array' && inner.element.kind === 'map'),
  );
}

export function binaryOf(reference: string): string {
  return `base64Encode(formatRowNoNewline('RowBinary', ${reference}))`;
}

/** Turns the value of `binaryOf` into what a CAST to the wire type would have given. Throws `Unfit`. */
export function binaryDecoder(type: ClickHouseType): (base64: string) => unknown {
  const read = readerOf(type);
  return (base64) => {
    try {
      const value = read(new Bytes(Buffer.from(base64, 'base64')));
      if (base64.length > MAX_DEPTH) checkDepth(value);
      return value;
    } catch (error) {
      if (error instanceof RangeError) tooDeep();
      throw error;
    }
  };
}

function readerOf(type: ClickHouseType): Read {
  const read = valueReaderOf(type);
  return type.nullable ? (bytes) => (bytes.byte() ? null : read(bytes)) : read;
}

function valueReaderOf(type: ClickHouseType): Read {
  switch (type.kind) {
    case 'integer': {
      const length = (type.max - type.min).toString(16).length / 2;
      const convert = isWide(type) ? String : Number;
      return (bytes) => convert(bytes.integer(length, type.min < 0));
    }
    case 'decimal': {
      const length = type.precision <= 9 ? 4 : type.precision <= 18 ? 8 : type.precision <= 38 ? 16 : 32;
      return (bytes) => spellScaled(bytes.integer(length, true), type.scale);
    }
    case 'float':
      return (bytes) => {
        const number =
          type.bits === 32 ? shortestFloat32(bytes.take(4).readFloatLE()) : bytes.take(8).readDoubleLE();
        return Number.isFinite(number) ? number : null;
      };
    case 'boolean':
      return (bytes) => bytes.byte() !== 0;
    case 'string': {
      const { fixedBytes } = type;
      return (bytes) => (fixedBytes ? bytes.take(fixedBytes).toString().replace(/\0+$/, '') : bytes.text());
    }
    case 'enum':
      return (bytes) =>
        type.names[type.numbers.indexOf(Number(bytes.integer(type.bits / 8, true)))] ??
        expected('one of the known values');
    case 'date':
      return (bytes) => isoOf(Number(bytes.integer(type.bits / 8, type.bits === 32)) * DAY_MS).slice(0, 10);
    case 'time':
      return (bytes) => timeOf(bytes.integer(type.bits / 8, type.bits === 64), type.precision);
    case 'uuid':
      return (bytes) =>
        bytes
          .take(16)
          .swap64()
          .toString('hex')
          .replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
    case 'ipv4':
      return (bytes) => bytes.take(4).reverse().join('.');
    case 'ipv6':
      return (bytes) => {
        const address = bytes.take(16).toString('hex').match(/.{4}/g)?.join(':');
        return new SocketAddress({ address, family: 'ipv6' }).address;
      };
    case 'array': {
      const read = readerOf(type.element);
      return (bytes) => bytes.list(() => read(bytes));
    }
    case 'tuple': {
      const readers = type.elements.map((element) => readerOf(element.type));
      return (bytes) => readers.map((read) => read(bytes));
    }
    case 'map': {
      const [key, value] = [readerOf(type.key), readerOf(type.value)];
      return (bytes) => bytes.list(() => [key(bytes), value(bytes)]);
    }
    case 'json':
      return jsonReaderOf(type);
    case 'nothing':
      return () => null;
    default:
      return variantReaderOf(type.kind === 'other' ? type.variants : undefined);
  }
}

function isoOf(epochMs: number): string {
  const iso = new Date(epochMs).toJSON() as string | null;
  return iso?.[4] === '-' ? iso : expected('a year from 0 to 9999');
}

function timeOf(ticks: bigint, precision: number): string {
  const perSecond = 10n ** BigInt(precision);
  const fraction = ((ticks % perSecond) + perSecond) % perSecond;
  const whole = isoOf(Number((ticks - fraction) / perSecond) * 1000).slice(0, 19);
  return precision ? `${whole}.${String(fraction).padStart(precision, '0')}Z` : `${whole}Z`;
}

/** Within JSON, a value's type is known only while it is read, so it is decoded there and then. */
function plainReaderOf(type: ClickHouseType): Read {
  const [read, decode] = [readerOf(type), plainDecoder(type)];
  return (bytes) => decode(read(bytes));
}

function variantReaderOf(variants: readonly ClickHouseType[] | undefined): Read {
  if (!variants) return () => expected('JSON that holds only types which can be read exactly');
  if (variants.length === 0) return readDynamic;
  const readers = variants.map(plainReaderOf);
  return (bytes) => {
    const index = bytes.byte();
    return index === NULL_VARIANT ? null : (readers[index] as Read)(bytes);
  };
}

const dynamicReaders = new Map<string, Read>();

function readDynamic(bytes: Bytes): unknown {
  const name = readTypeName(bytes);
  let read = dynamicReaders.get(name);
  if (!read) {
    read = plainReaderOf(parseType(name));
    if (dynamicReaders.size < MAX_REMEMBERED_TYPES) dynamicReaders.set(name, read);
  }
  return read(bytes);
}

/** A JSON value is a list of dotted paths with their values. Their order depends on how a part stores them. */
function jsonReaderOf({ paths }: TypeOfKind<'json'>): Read {
  const declared = new Map(paths.map(({ name, type }) => [name, plainReaderOf(type)]));
  return (bytes) => {
    const entries = bytes.list((): [string, unknown] => {
      const path = bytes.text();
      return [path, (declared.get(path) ?? readDynamic)(bytes)];
    });
    return nest(entries.sort(([a], [b]) => (a < b ? -1 : 1)));
  };
}

/** Takes sorted paths, so a value comes before any path that would need an object in its place. */
function nest(entries: readonly [path: string, value: unknown][]): object {
  const root: Members = {};
  const branches = new Set<unknown>();
  for (const [path, value] of entries) {
    const names = path.split('.');
    const last = names.pop() as string;
    let parent = root;
    for (const name of names) {
      // A declared path is null where a row has an object in its place.
      if (!Object.hasOwn(parent, name) || parent[name] === null) branches.add(put(parent, name, {}));
      if (!branches.has(parent[name])) expected('JSON with no key twice');
      parent = parent[name] as Members;
    }
    put(parent, last, value);
  }
  return root;
}

/** Assigning to `__proto__` would set the object's prototype, and lose the member. */
function put(object: Members, name: string, value: unknown): unknown {
  if (name !== '__proto__') object[name] = value;
  else Object.defineProperty(object, name, { value, enumerable: true, writable: true });
  return value;
}
