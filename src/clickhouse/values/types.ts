import { unquote } from '../../sql/quote.ts';
import { nameOf, splitAt, type Token, textOf, tokenize } from '../../sql/tokens.ts';

export interface Element {
  /** Undefined in an unnamed tuple. */
  readonly name: string | undefined;
  readonly type: ClickHouseType;
}

type Shape =
  | { readonly kind: 'integer'; readonly min: bigint; readonly max: bigint }
  | { readonly kind: 'float'; readonly bits: 32 | 64 }
  | { readonly kind: 'decimal'; readonly precision: number; readonly scale: number }
  | { readonly kind: 'string'; readonly fixedBytes?: number }
  | {
      readonly kind: 'enum';
      readonly bits: 8 | 16;
      readonly names: readonly string[];
      readonly numbers: readonly number[];
    }
  | { readonly kind: 'date'; readonly bits: 16 | 32; readonly first: string; readonly last: string }
  | {
      readonly kind: 'time';
      readonly bits: 32 | 64;
      readonly precision: number;
      readonly firstMs: number;
      readonly lastMs: number;
    }
  | { readonly kind: 'array'; readonly element: ClickHouseType }
  | { readonly kind: 'tuple'; readonly elements: readonly Element[] }
  | { readonly kind: 'map'; readonly key: ClickHouseType; readonly value: ClickHouseType }
  /** `paths` are those whose types are declared. */
  | { readonly kind: 'json'; readonly paths: readonly Element[] }
  /** `nothing` is the type of a bare NULL. */
  | { readonly kind: 'boolean' | 'uuid' | 'ipv4' | 'ipv6' | 'identifier' | 'nothing' }
  /**
   * A type that fills no field, such as an aggregate state. Those with `variants` can be read within JSON:
   * Variant, which lists the types of its values, and Dynamic, whose list is empty.
   */
  | { readonly kind: 'other'; readonly variants?: readonly ClickHouseType[] };

/** A ClickHouse type, seen through the wrappers that do not change its values, such as LowCardinality. */
export type ClickHouseType = Shape & { readonly text: string; readonly nullable: boolean };
export type Kind = Shape['kind'];
export type TypeOfKind<K extends Kind> = ClickHouseType & { readonly kind: K };

const ALIASES = new Map(
  Object.entries({
    tinyint: 'Int8',
    smallint: 'Int16',
    int: 'Int32',
    integer: 'Int32',
    bigint: 'Int64',
    float: 'Float32',
    real: 'Float32',
    double: 'Float64',
    boolean: 'Bool',
    text: 'String',
    char: 'String',
    varchar: 'String',
    timestamp: 'DateTime',
    datetime32: 'DateTime',
    point: 'Tuple(Float64, Float64)',
    ring: 'Array(Point)',
    linestring: 'Array(Point)',
    multilinestring: 'Array(Ring)',
    polygon: 'Array(Ring)',
    multipolygon: 'Array(Polygon)',
  }),
);

const DECIMAL_DIGITS: Readonly<Record<string, number>> = { 32: 9, 64: 18, 128: 38, 256: 76 };

/** Reads a type as ClickHouse prints it or as people write it in a parameter. It never throws. */
export function parseType(written: string): ClickHouseType {
  const text = written.replace(/\(\n */g, '(').replace(/\n */g, ' ');
  const [head, , ...rest] = tokenize(text);
  const name = head?.text.toLowerCase() ?? '';
  const args = splitAt(rest.slice(0, -1), ',');
  const inner = (index: number): ClickHouseType => parseType(textOf(text, args[index] ?? []));
  const alias = ALIASES.get(name);

  if (alias) return { ...parseType(alias), text };
  if (name === 'nullable') return { ...inner(0), text, nullable: true };
  if (name === 'lowcardinality') return { ...inner(0), text };
  if (name === 'simpleaggregatefunction') return { ...inner(1), text };
  const plain = { text, nullable: false };
  if (name === 'array') return { ...plain, kind: 'array', element: inner(0) };
  if (name === 'map') return { ...plain, kind: 'map', key: inner(0), value: inner(1) };
  if (name === 'tuple') return { ...plain, kind: 'tuple', elements: args.map((arg) => elementOf(text, arg)) };
  if (name === 'nested') return { ...parseType(`Array(Tuple${text.slice(name.length)})`), text };
  if (name === 'json') return { ...plain, kind: 'json', paths: args.flatMap((arg) => pathOf(text, arg)) };
  if (name === 'variant') return { ...plain, kind: 'other', variants: args.map((_, index) => inner(index)) };
  if (name === 'dynamic') return { ...plain, kind: 'other', variants: [] };
  return { ...plain, ...leafOf(name, args) };
}

function elementOf(text: string, tokens: readonly Token[]): Element {
  const name = tokens[1]?.kind === 'word' ? nameOf(tokens[0]) : undefined;
  return { name, type: parseType(textOf(text, tokens.slice(name === undefined ? 0 : 1))) };
}

/** The other arguments of JSON are limits and paths to skip. */
function pathOf(text: string, tokens: readonly Token[]): Element[] {
  return tokens[0]?.text !== 'SKIP' && tokens[1]?.kind === 'word' ? [elementOf(text, tokens)] : [];
}

function leafOf(name: string, args: readonly Token[][]): Shape {
  const [, family = name, size = ''] = /^(u?int|float|decimal|enum)(\d*)$/.exec(name) ?? [];
  const [first, second] = args.map(([token]) => (token?.kind === 'number' ? Number(token.text) : undefined));
  switch (family) {
    case 'int':
    case 'uint': {
      if (!/^(8|16|32|64|128|256)$/.test(size)) return { kind: 'other' };
      const count = 2n ** BigInt(size);
      const min = family === 'int' ? -count / 2n : 0n;
      return { kind: 'integer', min, max: min + count - 1n };
    }
    case 'float':
      return { kind: 'float', bits: size === '32' ? 32 : 64 };
    case 'decimal':
      return size
        ? { kind: 'decimal', precision: DECIMAL_DIGITS[size] ?? 0, scale: first ?? 0 }
        : { kind: 'decimal', precision: first ?? 10, scale: second ?? 0 };
    case 'string':
    case 'fixedstring':
      return { kind: 'string', fixedBytes: first };
    case 'enum':
      return {
        kind: 'enum',
        bits: size === '16' ? 16 : 8,
        names: args.map(([token]) => unquote(token?.text ?? '')),
        numbers: args.map((arg) =>
          Number(
            arg
              .slice(2)
              .map((token) => token.text)
              .join(''),
          ),
        ),
      };
    case 'date':
      return { kind: 'date', bits: 16, first: '1970-01-01', last: '2149-06-06' };
    case 'date32':
      return { kind: 'date', bits: 32, first: '1900-01-01', last: '2299-12-31' };
    case 'datetime':
    case 'datetime64':
      return timeOf(first ?? (name === 'datetime' ? undefined : 3));
    case 'bool':
      return { kind: 'boolean' };
    case 'uuid':
    case 'ipv4':
    case 'ipv6':
    case 'identifier':
    case 'nothing':
      return { kind: family };
    default:
      return { kind: 'other' };
  }
}

function timeOf(precision: number | undefined): Shape {
  if (precision === undefined)
    return { kind: 'time', bits: 32, precision: 0, firstMs: 0, lastMs: (2 ** 32 - 1) * 1000 };
  const last = precision === 9 ? '2262-04-11T23:47:15Z' : '2299-12-31T23:59:59Z';
  return { kind: 'time', bits: 64, precision, firstMs: Date.UTC(1900), lastMs: Date.parse(last) };
}

/** The type and all that are nested in it, short of what JSON declares. */
export function typesWithin(type: ClickHouseType): ClickHouseType[] {
  if (type.kind === 'array') return [type, ...typesWithin(type.element)];
  if (type.kind === 'map') return [type, ...typesWithin(type.key), ...typesWithin(type.value)];
  if (type.kind === 'tuple') return [type, ...type.elements.flatMap((element) => typesWithin(element.type))];
  return [type];
}

/** Whether every value of a type can be read exactly. */
export function isReadable(type: ClickHouseType, isWithinJson = false): boolean {
  return typesWithin(type).every((inner) => {
    if (inner.kind === 'json') return inner.paths.every((path) => isReadable(path.type, true));
    if (inner.kind !== 'other') return true;
    return isWithinJson && inner.variants?.every((variant) => isReadable(variant, true));
  });
}
