import type { GraphQLEnumType } from 'graphql';
import { directiveOn } from '../catalog/directives.ts';
import type { ClickHouseType, Kind } from '../clickhouse/values/types.ts';

export const INT_MAX = 2 ** 31 - 1;

const TEXT: readonly Kind[] = ['string', 'enum', 'uuid', 'ipv4', 'ipv6'];
const NUMBERS: readonly Kind[] = ['integer', 'decimal', 'float'];

/** The kinds of ClickHouse type that each scalar reads and fills. JSON and the user's own scalars take any. */
export const SCALARS: ReadonlyMap<string, { reads: readonly Kind[]; fills: readonly Kind[] }> = new Map([
  ['Int', { reads: ['integer'], fills: NUMBERS }],
  ['BigInt', { reads: ['integer'], fills: NUMBERS }],
  ['Decimal', { reads: ['integer', 'decimal'], fills: NUMBERS }],
  ['Float', { reads: NUMBERS, fills: ['float', 'decimal'] }],
  ['Boolean', { reads: ['boolean', 'integer'], fills: ['boolean', 'integer'] }],
  ['String', { reads: TEXT, fills: [...TEXT, 'date', 'time'] }],
  ['ID', { reads: [...TEXT, 'integer'], fills: [...TEXT, 'integer'] }],
  ['TimeZone', { reads: ['string', 'enum'], fills: ['string'] }],
  ['Date', { reads: ['date'], fills: ['date'] }],
  ['DateTime', { reads: ['time'], fills: ['time'] }],
]);

export const ENUM_KINDS: readonly Kind[] = ['string', 'enum', 'integer'];

const NATURAL: Partial<Record<Kind, string>> = {
  decimal: 'Decimal',
  float: 'Float',
  boolean: 'Boolean',
  date: 'Date',
  time: 'DateTime',
};

/** The GraphQL type that holds every value of a ClickHouse type, without an outer `!`. */
export function naturalTypeOf(type: ClickHouseType): string {
  if (type.kind === 'array') return `[${naturalTypeOf(type.element)}${type.element.nullable ? '' : '!'}]`;
  if (type.kind === 'integer') return type.max > INT_MAX ? 'BigInt' : 'Int';
  return NATURAL[type.kind] ?? (TEXT.includes(type.kind) ? 'String' : 'JSON');
}

/** Each enum value's name in GraphQL, with its spelling in ClickHouse. */
export function spellingsOf(type: GraphQLEnumType): Map<string, string> {
  return new Map(
    type.getValues().map((value) => [value.name, directiveOn(value, 'value')?.is ?? value.name]),
  );
}
