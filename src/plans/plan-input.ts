import {
  type GraphQLEnumType,
  type GraphQLInputObjectType,
  type GraphQLScalarType,
  type GraphQLType,
  getNamedType,
  getNullableType,
  isEnumType,
  isInputObjectType,
  isListType,
  isNonNullType,
  isScalarType,
} from 'graphql';
import { type Declared, directiveOn } from '../catalog/directives.ts';
import { isGranted } from '../catalog/input-paths.ts';
import { nearMiss } from '../catalog/problems.ts';
import type { Bound } from '../clickhouse/database.ts';
import { bindValue, jsonText } from '../clickhouse/values/bind-value.ts';
import { expected, Mismatch, Unfit } from '../clickhouse/values/mismatch.ts';
import type { FinerTimes } from '../clickhouse/values/times.ts';
import { type ClickHouseType, type TypeOfKind, typesWithin } from '../clickhouse/values/types.ts';
import { ClientError } from '../errors.ts';
import { matchName } from './match-name.ts';
import { rangeOf } from './range.ts';
import { ENUM_KINDS, naturalTypeOf, SCALARS, spellingsOf } from './scalars.ts';

/** An argument or input field. */
export interface Input extends Declared {
  readonly name: string;
  readonly type: GraphQLType;
}

export interface InputRules {
  /** What becomes of a time with more decimals than its type has. Default: it is refused. */
  readonly finerTimes?: FinerTimes;
  /** The values of a `TimeZone`. Default: any. */
  readonly timeZones?: ReadonlySet<string>;
}

type Ruled = Input & Pick<InputRules, 'timeZones'>;

/** Turns a GraphQL value into the plain one that `bindValue` takes. */
type Convert = (value: unknown) => unknown;

/**
 * How an input's values are bound as a ClickHouse type. Throws a `Mismatch` if they never could be.
 * The binder throws `BAD_USER_INPUT`, or `FORBIDDEN` for a claim. A list that is null binds `[]`.
 */
export function planInput(
  input: Input,
  target: ClickHouseType,
  { finerTimes, timeZones }: InputRules = {},
): (value: unknown) => Bound {
  const convert = converterOf({ ...input, timeZones }, input.type, target);
  const claim = directiveOn(input, 'claim')?.name;
  return (value) => {
    try {
      if (claim !== undefined && value == null) expected('a value');
      return bindValue(target, convert(value), finerTimes);
    } catch (error) {
      if (!(error instanceof Unfit)) throw error;
      throw claim === undefined
        ? new ClientError('BAD_USER_INPUT', `Invalid "${input.name}": ${error.message}.`)
        : new ClientError('FORBIDDEN', `The token's claim "${claim}" is invalid: ${error.message}.`);
    }
  };
}

/** Refuses a null that has nowhere to go, since ClickHouse would make it a zero or an empty string. */
export function checkNull(input: Input, type: GraphQLType, target: ClickHouseType): void {
  if (isNonNullType(type) || isListType(type) || target.nullable || isGranted(input)) return;
  const orNullable = target.kind === 'identifier' ? '' : `, or make the type Nullable(${target.text})`;
  throw new Mismatch(
    `${type === input.type ? '' : 'an item of '}"${input.name}" can be null, which ${target.text} cannot.`,
    `Write ${type}! instead of ${type}${orNullable}.`,
  );
}

function converterOf(input: Ruled, declared: GraphQLType, target: ClickHouseType): Convert {
  const type = getNullableType(declared);
  if (isListType(type) && target.kind === 'array') {
    checkNull(input, type.ofType, target.element);
    const convert = converterOf(input, type.ofType, target.element);
    return (value) => (Array.isArray(value) ? value.map(convert) : value == null ? [] : [convert(value)]);
  }
  const convert = valueConverterOf(input, type, target);
  if (!convert) throw mismatchOf(input, target);
  const checkRange = rangeOf(input, getNamedType(type).name);
  return (value) => {
    if (value == null) return null;
    checkRange?.(value);
    return convert(value);
  };
}

function valueConverterOf(input: Ruled, type: GraphQLType, target: ClickHouseType): Convert | undefined {
  if (isEnumType(type)) return enumConverterOf(type, target);
  if (isScalarType(type)) return scalarConverterOf(type, target, input);
  return isInputObjectType(type) && target.kind === 'tuple'
    ? tupleConverterOf(input, type, target)
    : undefined;
}

function mismatchOf({ name, type }: Input, target: ClickHouseType): Mismatch {
  if (target.kind === 'identifier') {
    return new Mismatch(
      `"${name}" fills an Identifier, so it must be an enum.`,
      'List the names that clients may choose in an enum, with @value where the spelling differs.',
    );
  }
  const mend = isBindable(target)
    ? `Declare it as ${naturalTypeOf(target)}, or use another ClickHouse type.`
    : 'Use a plainer ClickHouse type.';
  return new Mismatch(`"${name}" is ${type}, which cannot fill ${target.text}.`, mend);
}

function isBindable(target: ClickHouseType): boolean {
  return typesWithin(target).every(({ kind }) => !['identifier', 'nothing', 'other'].includes(kind));
}

function scalarConverterOf(
  { name }: GraphQLScalarType,
  target: ClickHouseType,
  { timeZones }: Ruled,
): Convert | undefined {
  if (!(SCALARS.get(name)?.fills.includes(target.kind) ?? isBindable(target))) return undefined;
  if (name === 'JSON' && target.kind === 'string') return jsonText;
  if (name === 'TimeZone' && timeZones)
    return (value) =>
      timeZones.has(value as string) ? value : expected('a time zone, such as Europe/Berlin');
  if (name === 'ID') return (value) => (Number.isSafeInteger(value) ? String(value) : value);
  if (name === 'Boolean' && target.kind === 'integer') {
    return (value) => (typeof value === 'boolean' ? Number(value) : expected('true or false'));
  }
  return (value) => value;
}

function enumConverterOf(type: GraphQLEnumType, target: ClickHouseType): Convert | undefined {
  if (target.kind !== 'identifier' && !ENUM_KINDS.includes(target.kind)) return undefined;
  const spellings = spellingsOf(type);
  for (const [name, spelling] of spellings) {
    try {
      bindValue(target, spelling);
    } catch {
      const guess = (target.kind === 'enum' && nearMiss(spelling, target.names)) || '';
      throw new Mismatch(
        `${type}.${name} is spelt "${spelling}", which ${target.text} cannot hold.`,
        `Give its spelling with @value(is: "..."). ${guess}`.trim(),
      );
    }
  }
  return (value) => spellings.get(value as string) ?? expected(`a value of ${type}`);
}

function tupleConverterOf(input: Ruled, type: GraphQLInputObjectType, target: TypeOfKind<'tuple'>): Convert {
  const fields = Object.values(type.getFields());
  const filled = fields.map((field) => matchName(field.name, target.elements));
  if (
    fields.length !== target.elements.length ||
    target.elements.some((element) => !filled.includes(element))
  ) {
    throw new Mismatch(
      `"${input.name}" is ${type}, whose fields are not the elements of ${target.text}.`,
      'Give the tuple one named element for each field.',
    );
  }
  const converters = target.elements.map((element) => {
    const field = fields[filled.indexOf(element)] as Input;
    checkNull(field, field.type, element.type);
    const convert = converterOf({ ...field, timeZones: input.timeZones }, field.type, element.type);
    const isClaim = isGranted(field);
    return (value: unknown) => {
      const converted = convert((value as Record<string, unknown>)[field.name]);
      // The tuple may be bound with its times cut, so a claim's must be found to fit before that.
      if (isClaim) bindValue(element.type, converted);
      return converted;
    };
  });
  return (value) => converters.map((convert) => convert(value));
}
