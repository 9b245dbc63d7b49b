import {
  type GraphQLEnumType,
  type GraphQLField,
  type GraphQLObjectType,
  type GraphQLOutputType,
  getNamedType,
  getNullableType,
  isAbstractType,
  isEnumType,
  isListType,
  isNonNullType,
  isObjectType,
  isScalarType,
} from 'graphql';
import { directiveOn } from '../catalog/directives.ts';
import { nearMiss } from '../catalog/problems.ts';
import { expected, Mismatch, Unfit } from '../clickhouse/values/mismatch.ts';
import { compareNumbers, EXACT_DIGITS } from '../clickhouse/values/numbers.ts';
import { type ClickHouseType, type Element, isReadable } from '../clickhouse/values/types.ts';
import {
  asIs,
  type Decode,
  eachOf,
  isWide,
  orNull,
  parseJson,
  plainDecoder,
} from '../clickhouse/values/wire.ts';
import { matchName } from './match-name.ts';
import { ENUM_KINDS, INT_MAX, naturalTypeOf, SCALARS, spellingsOf } from './scalars.ts';

type Field = GraphQLField<unknown, unknown>;

export interface OutputContext {
  /** The fields, as `Type.field`, that have a resolver of the user's. */
  readonly resolved: ReadonlySet<string>;
  /** A null at this place, if its type forbids one, would spread upwards and null the whole list of rows. */
  readonly nullsList: boolean;
  /** Runs one field's planning, and notes a `Mismatch` so that the other fields are checked too. */
  attempt(field: Field, parent: GraphQLObjectType, plan: () => void): void;
}

/**
 * How an object's fields are filled from a row's columns, or from a tuple's elements.
 * `indexOf` is called for each one that is needed, and says where in the wire array it will be.
 */
export function planObject(
  type: GraphQLObjectType,
  elements: readonly Element[],
  indexOf: (element: Element, field: Field) => number,
  context: OutputContext,
): Decode {
  const slots: { name: string; index: number; decode: Decode }[] = [];
  for (const field of Object.values<Field>(type.getFields())) {
    if (directiveOn(field, 'lookup')) continue;
    context.attempt(field, type, () => {
      const isResolved = context.resolved.has(`${type}.${field.name}`);
      const isExternal = field.astNode?.directives?.some(({ name }) => name.value === 'external');
      const element = matchName(field.name, elements);
      if (!element && (isResolved || isExternal)) return;
      if (!element) throw missingColumn(field.name, elements);
      checkReadable(element.type);
      const decode = isResolved ? plainDecoder(element.type) : planOutput(field.type, element.type, context);
      slots.push({ name: field.name, index: indexOf(element, field), decode });
    });
  }
  return orNull((wire: unknown[]) => {
    const object: Record<string, unknown> = {};
    for (const { name, index, decode } of slots) {
      try {
        object[name] = decode(wire[index]);
      } catch (error) {
        if (error instanceof Unfit) error.message = `${type}.${name}: ${error.message}`;
        throw error;
      }
    }
    return object;
  });
}

/** Whether a lookup finds its rows by this field's value, or by a value nested in it. */
export function holdsLookupKey(parent: GraphQLObjectType, field: Field, seen = new Set<unknown>()): boolean {
  const siblings = Object.values<Field>(parent.getFields());
  if (siblings.some((sibling) => directiveOn(sibling, 'lookup')?.from === field.name)) return true;
  const type = getNamedType(field.type);
  if (!isObjectType(type) || seen.has(type) || directiveOn(field, 'lookup')) return false;
  return Object.values<Field>(type.getFields()).some((inner) => holdsLookupKey(type, inner, seen.add(type)));
}

export function missingColumn(name: string, columns: readonly Element[]): Mismatch {
  const names = columns.flatMap((column) => column.name ?? []);
  const there = names.length > 0 ? `There are: ${names.join(', ')}.` : 'Name the elements with CAST.';
  return new Mismatch(
    `no column is named "${name}".`,
    nearMiss(name, names) ?? `Name one so with AS. ${there}`,
  );
}

export function checkReadable(source: ClickHouseType): void {
  if (!isReadable(source)) {
    const mend = source.text.includes('AggregateFunction')
      ? 'Use its -Merge function'
      : 'CAST it to a plain type';
    throw new Mismatch(`${source.text} cannot be read exactly.`, `${mend} in the SQL.`);
  }
}

/** How a ClickHouse type is read as a GraphQL one. Throws a `Mismatch` if it never could be. */
export function planOutput(
  declared: GraphQLOutputType,
  source: ClickHouseType,
  context: OutputContext,
): Decode {
  checkReadable(source);
  if (isAbstractType(getNullableType(declared))) {
    throw new Mismatch(`${declared} is an interface or a union.`, 'Declare an object type.');
  }
  const nullsList = context.nullsList && isNonNullType(declared);
  const decode =
    source.kind === 'nothing'
      ? asIs
      : decoderOf(getNullableType(declared), source, { ...context, nullsList });
  if (decode) return nullsList && mayBeNull(declared, source) ? refuseNull(decode, source) : decode;
  throw new Mismatch(
    `${declared} cannot be read from ${source.text}.`,
    `Declare it as ${naturalTypeOf(source)}, or convert it in the SQL.`,
  );
}

/** NaN and infinity are served as null, and so is the JSON text `null`. */
function mayBeNull(declared: GraphQLOutputType, { kind, nullable }: ClickHouseType): boolean {
  return nullable || kind === 'float' || (kind === 'string' && getNamedType(declared).name === 'JSON');
}

function refuseNull(decode: Decode, { kind }: ClickHouseType): Decode {
  const wanted = kind === 'float' ? 'a finite number, not null, NaN or infinity' : 'a value, not null';
  return (wire) => decode(wire) ?? expected(wanted);
}

function decoderOf(
  type: GraphQLOutputType,
  source: ClickHouseType,
  context: OutputContext,
): Decode | undefined {
  if (isListType(type)) {
    return source.kind === 'array' ? eachOf(planOutput(type.ofType, source.element, context)) : undefined;
  }
  if (isObjectType(type) && source.kind === 'tuple') {
    return planObject(type, source.elements, (element) => source.elements.indexOf(element), context);
  }
  if (isEnumType(type)) return ENUM_KINDS.includes(source.kind) ? enumDecoder(type, source) : undefined;
  const fits = isScalarType(type) && (SCALARS.get(type.name)?.reads.includes(source.kind) ?? true);
  return fits ? scalarDecoder(type.name, source) : undefined;
}

const decodeInt = orNull((wire: string | number) =>
  +wire <= INT_MAX && +wire >= -INT_MAX - 1 ? +wire : expected('a number that fits Int; BigInt holds any'),
);

const decodeExactFloat = orNull((wire: string) =>
  wire.length <= EXACT_DIGITS || compareNumbers(wire, +wire) === 0
    ? +wire
    : expected('a number that Float holds exactly; Decimal holds any'),
);

const decodeBit = orNull(
  (wire: string | number) => +wire === 1 || (+wire === 0 ? false : expected('0 or 1')),
);

function scalarDecoder(scalar: string, source: ClickHouseType): Decode {
  switch (scalar) {
    case 'Int':
      return decodeInt;
    case 'Float':
      return source.kind === 'decimal' || isWide(source) ? decodeExactFloat : plainDecoder(source);
    case 'Boolean':
      return source.kind === 'boolean' ? asIs : decodeBit;
    case 'BigInt':
    case 'Decimal':
    case 'ID':
      return orNull(String);
    case 'JSON':
      return source.kind === 'string' ? orNull(parseJson) : plainDecoder(source);
    default:
      return plainDecoder(source);
  }
}

function enumDecoder(type: GraphQLEnumType, source: ClickHouseType): Decode {
  const names = new Map([...spellingsOf(type)].map(([name, spelling]) => [spelling, name]));
  if (source.kind === 'enum') {
    // Either side may have extra values, but extras on both sides are almost surely the same one misspelt.
    const stray = [...names].find(([spelling]) => !source.names.includes(spelling));
    const unnamed = source.names.filter((spelling) => !names.has(spelling));
    if (stray && unnamed.length > 0) {
      throw new Mismatch(
        `${type}.${stray[1]} is spelt "${stray[0]}", which ${source.text} does not have.`,
        `Give its spelling with @value(is: "..."). ${nearMiss(stray[0], unnamed) ?? ''}`.trim(),
      );
    }
  }
  return orNull((wire) => names.get(String(wire)) ?? expected(`a value of ${type}`));
}
