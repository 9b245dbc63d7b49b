import { quoteIdentifier, quoteString } from '../../sql/quote.ts';
import type { Bytes } from './bytes.ts';
import { expected } from './mismatch.ts';

const WIDTHS = [8, 16, 32, 64, 128, 256];

/** The types whose codes are 0 to 0x11. */
const FIRST_TYPES = [
  'Nothing',
  ...WIDTHS.map((bits) => `UInt${bits}`),
  ...WIDTHS.map((bits) => `Int${bits}`),
  ...['Float32', 'Float64', 'Date', 'Date32', 'DateTime'],
];

/**
 * Reads the type that comes before each Dynamic value, and so before each value on a JSON column's undeclared paths.
 * The codes are those of "Data types binary encoding specification" in ClickHouse's manual.
 */
export function readTypeName(bytes: Bytes): string {
  const type = (): string => readTypeName(bytes);
  const text = (): string => quoteString(bytes.text());
  const element = (): string => `${quoteIdentifier(bytes.text())} ${type()}`;
  const code = bytes.byte();
  switch (code) {
    case 0x12:
      return `DateTime(${text()})`;
    case 0x13:
      return `DateTime64(${bytes.byte()})`;
    case 0x14:
      return `DateTime64(${bytes.byte()}, ${text()})`;
    case 0x15:
      return 'String';
    case 0x16:
      return `FixedString(${bytes.count()})`;
    case 0x17:
      return `Enum8(${bytes.list(() => `${text()} = ${bytes.integer(1, true)}`)})`;
    case 0x18:
      return `Enum16(${bytes.list(() => `${text()} = ${bytes.integer(2, true)}`)})`;
    case 0x19:
    case 0x1a:
    case 0x1b:
    case 0x1c:
      return `Decimal(${bytes.byte()}, ${bytes.byte()})`;
    case 0x1d:
      return 'UUID';
    case 0x1e:
      return `Array(${type()})`;
    case 0x1f:
      return `Tuple(${bytes.list(type)})`;
    case 0x20:
      return `Tuple(${bytes.list(element)})`;
    case 0x23:
      return `Nullable(${type()})`;
    case 0x26:
      return `LowCardinality(${type()})`;
    case 0x27:
      return `Map(${type()}, ${type()})`;
    case 0x28:
      return 'IPv4';
    case 0x29:
      return 'IPv6';
    case 0x2a:
      return `Variant(${bytes.list(type)})`;
    case 0x2b:
      return `Dynamic(max_types = ${bytes.byte()})`;
    case 0x2c:
      return bytes.text();
    case 0x2d:
      return 'Bool';
    case 0x2f:
      return `Nested(${bytes.list(element)})`;
    case 0x30: {
      // Only the declared paths bear on values. A version and two limits come before, and the skipped paths after.
      bytes.byte();
      bytes.count();
      bytes.byte();
      const paths = bytes.list(element);
      bytes.list(text);
      bytes.list(text);
      return `JSON(${paths})`;
    }
    default:
      return FIRST_TYPES[code] ?? expected('JSON that holds only types which can be read exactly');
  }
}
