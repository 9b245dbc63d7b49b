import { expected, Mismatch } from './mismatch.ts';
import { compareNumbers } from './numbers.ts';
import type { ClickHouseType } from './types.ts';

/** Turns a value as it came over the wire into the value that is served. Throws `Unfit`. */
export type Decode = (wire: unknown) => unknown;

export const asIs: Decode = (wire) => wire;

export function orNull<Wire>(decode: (wire: Wire) => unknown): Decode {
  return (wire) => (wire === null ? null : decode(wire as Wire));
}

export function eachOf(decode: Decode): Decode {
  return decode === asIs ? asIs : orNull((wire: unknown[]) => wire.map(decode));
}

/** Whether an integer type is sent as text, because JSON numbers cannot hold all its values. */
export function isWide(type: ClickHouseType): boolean {
  return type.kind === 'integer' && type.max > Number.MAX_SAFE_INTEGER;
}

/** The type to CAST to, so that JSON carries every value exactly, whatever the user's output settings are. */
export function wireTypeOf(type: ClickHouseType): string {
  const wire = (text: string): string => (type.nullable ? `Nullable(${text})` : text);
  switch (type.kind) {
    case 'integer':
      return wire(isWide(type) ? 'String' : type.min < 0 ? 'Int32' : 'UInt32');
    case 'float':
      return wire(`Float${type.bits}`);
    case 'boolean':
      return wire('Bool');
    case 'time':
      return wire(`DateTime64(${type.precision}, 'UTC')`);
    case 'array':
      return `Array(${wireTypeOf(type.element)})`;
    case 'tuple':
      return wire(`Tuple(${type.elements.map((element) => wireTypeOf(element.type)).join(', ')})`);
    case 'map':
      return `Array(Tuple(${wireTypeOf(type.key)}, ${wireTypeOf(type.value)}))`;
    default:
      return wire('String');
  }
}

/** Decodes to plain JSON that `bindValue` takes back. A wide integer is a number while that is exact. */
export function plainDecoder(type: ClickHouseType): Decode {
  switch (type.kind) {
    case 'integer':
      return isWide(type) ? orNull((wire: string) => (Number.isSafeInteger(+wire) ? +wire : wire)) : asIs;
    case 'float':
      // A profile may have floats quoted, NaN among them.
      return (wire) => (typeof wire !== 'string' ? wire : Number.isFinite(+wire) ? +wire : null);
    case 'time':
      return orNull((wire: string) => isoTime(wire, type.precision));
    case 'array':
      return eachOf(plainDecoder(type.element));
    case 'map': {
      const [key, value] = [plainDecoder(type.key), plainDecoder(type.value)];
      return orNull((wire: unknown[][]) => {
        const object = Object.fromEntries(wire.map(([k, v]) => [memberName(key(k)), value(v)]));
        return Object.keys(object).length === wire.length ? object : expected('a map with no key twice');
      });
    }
    case 'tuple': {
      const decoders = type.elements.map((element) => plainDecoder(element.type));
      const names = type.elements.flatMap(({ name }) => name ?? []);
      return orNull((wire: unknown[]) => {
        const values = decoders.map((decode, index) => decode(wire[index]));
        return names.length > 0 ? Object.fromEntries(names.map((name, at) => [name, values[at]])) : values;
      });
    }
    default:
      return asIs;
  }
}

/** A map's key as the name of an object's member. A tuple or an array is spelt as JSON. */
function memberName(key: unknown): string {
  if (key === null) expected('a map whose keys are finite');
  return typeof key === 'object' ? JSON.stringify(key) : String(key);
}

/** Takes the spellings of `date_time_output_format` that are exact for every time. */
function isoTime(wire: string, precision: number): string {
  if (wire[4] !== '-') throw new Mismatch('the profile has date_time_output_format = unix_timestamp.');
  if (wire[10] === 'T') return wire;
  return `${wire.slice(0, 10)}T${precision ? wire.slice(11) : wire.slice(11, 19)}Z`;
}

/** Parses JSON text. A number with more digits than a double holds becomes a string, so that it stays exact. */
export function parseJson(text: string): unknown {
  const exact = text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"?|-?\d[\d.e+-]*/gi, (token) =>
    token[0] === '"' || compareNumbers(token, Number(token)) === 0 ? token : `"${token}"`,
  );
  let value: unknown;
  try {
    // The text itself is parsed first, since quoting could make a string of what is not a number, such as 1.2.3.
    value = JSON.parse(text || 'null');
  } catch {
    expected('JSON text');
  }
  if (text.length > MAX_DEPTH) checkDepth(value);
  return exact === text ? value : JSON.parse(exact);
}

/** Deeper JSON could overflow the stack when its result is encoded, and so fail every other row too. */
export const MAX_DEPTH = 500;

export function tooDeep(): never {
  return expected(`JSON that is nested at most ${MAX_DEPTH} deep`);
}

export function checkDepth(value: unknown, depth = 1): void {
  if (typeof value !== 'object' || value === null) return;
  if (depth > MAX_DEPTH) tooDeep();
  for (const member of Object.values(value)) checkDepth(member, depth + 1);
}
