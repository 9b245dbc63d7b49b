import {
  type GraphQLArgument,
  getNamedType,
  getNullableType,
  isEnumType,
  isListType,
  isNonNullType,
} from 'graphql';
import type { SqlDefinition } from '../catalog/definitions.ts';
import { directiveOn } from '../catalog/directives.ts';
import { nearMiss, type Place, placeOf, type Report } from '../catalog/problems.ts';
import type { Bound, Params } from '../clickhouse/database.ts';
import { Mismatch } from '../clickhouse/values/mismatch.ts';
import type { ClickHouseType } from '../clickhouse/values/types.ts';
import { ClientError } from '../errors.ts';
import { attempt } from './attempt.ts';
import type { Choices } from './choices.ts';
import { declarationOf, type Parameter, parametersIn, placeInSql } from './parameters.ts';
import type { Args } from './plan.ts';
import { checkNull, planInput } from './plan-input.ts';
import { sampleOf } from './samples.ts';

/** ClickHouse refuses a longer parameter. */
const MAX_PARAMETER_BYTES = 131_072;

/** An array parameter that takes many instances' or parents' values at once. */
export interface Spread {
  readonly argument: 'batchBy' | 'to';
  readonly name: string;
}

/** How a field's arguments become its query's parameters. */
export interface Binding {
  bind(args: Args): Params;
  /** The type of one value of the spread parameter. */
  readonly keyType: ClickHouseType | undefined;
  /** For each Identifier parameter, the names that clients can choose. Empty if it is misdeclared. */
  readonly identifiers: Choices;
  /** The same for each other parameter that takes one value of an enum. */
  readonly enums: Choices;
  /** Plausible parameters, with `text` for strings. */
  sample(text: string): Params;
}

interface Slot {
  readonly name: string;
  readonly bind: (value: unknown) => Bound;
  /** What the schema itself suggests: the default, then an enum's values. */
  readonly examples: readonly Bound[];
}

export function planBinding(definition: SqlDefinition, spread: Spread | undefined, report: Report): Binding {
  const parameters = readParameters(definition, report);
  const keyType =
    spread && attempt(report, definition.place, definition.name, () => keyTypeOf(spread, parameters));
  // While it is unclear which parameter is spread, any complaint about an argument could be false.
  const slots =
    spread && !keyType ? new Map<string, Slot>() : planSlots(definition, parameters, spread, report);
  const choicesOf = (accept: (type: ClickHouseType) => boolean): Choices =>
    [...parameters.values()]
      .filter(({ type }) => accept(type))
      .map(({ name }) => [name, [...new Set(slots.get(name)?.examples)]]);
  return {
    keyType,
    identifiers: choicesOf(({ kind }) => kind === 'identifier'),
    enums: choicesOf(({ kind }) => kind !== 'identifier' && kind !== 'array'),
    bind(args) {
      const params: Record<string, Bound> = {};
      for (const slot of slots.values()) params[slot.name] = slot.bind(args[slot.name]);
      return params;
    },
    sample: (text) =>
      Object.fromEntries(
        [...parameters.values()].map(({ name, type }) => {
          const example = name === spread?.name ? undefined : slots.get(name)?.examples[0];
          return [name, example ?? sampleOf(name, type, text)];
        }),
      ),
  };
}

/** Pairs each argument with its parameter, and reports those of either that are left over. */
function planSlots(
  definition: SqlDefinition,
  parameters: ReadonlyMap<string, Parameter>,
  spread: Spread | undefined,
  report: Report,
): Map<string, Slot> {
  const { args } = definition.field;
  const check = (place: Place, work: () => void): void => attempt(report, place, definition.name, work);
  const types = new Map([...parameters].map(([name, { type }]) => [name, type]));
  if (spread) types.set(spread.name, keyTypeOf(spread, parameters));

  for (const { name, lineOffset } of parameters.values()) {
    if (spread?.argument === 'to' && name === spread.name) continue;
    check(placeInSql(definition, lineOffset), () => checkHasArgument(name, types, args));
  }
  const slots = new Map<string, Slot>();
  for (const argument of args) {
    check(placeOf(argument.astNode), () => {
      if (argument.name === spread?.name) checkSpread(argument, spread);
      slots.set(argument.name, planSlot(argument, typeFor(argument, types)));
    });
  }
  return slots;
}

/** A name has one value on the wire, so it must have one type. */
function readParameters(definition: SqlDefinition, report: Report): Map<string, Parameter> {
  const parameters = new Map<string, Parameter>();
  for (const parameter of parametersIn(definition.sql)) {
    const { name, type, lineOffset } = parameter;
    const first = parameters.get(name)?.type.text;
    if (first === undefined) parameters.set(name, parameter);
    else if (first.replace(/\s/g, '') !== type.text.replace(/\s/g, '')) {
      report({
        place: placeInSql(definition, lineOffset),
        message: `${definition.name}: the parameter {${name}} is both ${first} and ${type.text}.`,
        mend: `Write {${name}:${first}} each time, and convert it where you need another type.`,
      });
    }
  }
  return parameters;
}

function keyTypeOf({ argument, name }: Spread, parameters: ReadonlyMap<string, Parameter>): ClickHouseType {
  const type = parameters.get(name)?.type;
  if (type?.kind === 'array') return type.element;
  const mend = `Filter with "column IN {${name}:Array(${type?.text ?? 'Type'})}".`;
  if (type) throw new Mismatch(`${argument} names "${name}", which the SQL must take as an array.`, mend);
  throw new Mismatch(
    `${argument} names "${name}", but the SQL has no such parameter.`,
    nearMiss(name, [...parameters.keys()]) ?? mend,
  );
}

function checkSpread(argument: GraphQLArgument, spread: Spread): void {
  const { name, type } = argument;
  if (spread.argument === 'to') {
    throw new Mismatch(`the argument "${name}" has the name of the "to" parameter.`, 'Rename or remove it.');
  }
  if (isListType(getNullableType(type))) {
    throw new Mismatch(
      `batchBy names "${name}", which is a list. It must be a single value.`,
      `Write ${getNamedType(type)}! instead of ${type}: the gateway gathers the subscribers' values into the array.`,
    );
  }
  if (!isNonNullType(type) && !directiveOn(argument, 'claim')) {
    throw new Mismatch(`batchBy names "${name}", which can be null.`, `Write ${type}! instead of ${type}.`);
  }
}

type Types = ReadonlyMap<string, ClickHouseType>;

function checkHasArgument(name: string, types: Types, args: readonly GraphQLArgument[]): void {
  const names = args.map((argument) => argument.name);
  if (names.includes(name)) return;
  const idle = names.filter((other) => !types.has(other));
  throw new Mismatch(
    `the parameter {${name}} has no argument of that name.`,
    nearMiss(name, idle) ?? `Add the argument ${declarationOf(name, types.get(name) as ClickHouseType)}.`,
  );
}

function typeFor({ name }: GraphQLArgument, types: Types): ClickHouseType {
  const type = types.get(name);
  if (type) return type;
  throw new Mismatch(
    `the argument "${name}" is not used by the SQL.`,
    nearMiss(name, [...types.keys()]) ?? `Use it as {${name}:Type}, outside any quotes, or remove it.`,
  );
}

function planSlot(argument: GraphQLArgument, target: ClickHouseType): Slot {
  const { name, type, defaultValue } = argument;
  const bindInput = planInput(argument, target, 'cut');
  checkNull(argument, type, target);
  const bind = (value: unknown): Bound => {
    const bound = bindInput(value);
    if (Buffer.byteLength(bound) <= MAX_PARAMETER_BYTES) return bound;
    throw new ClientError(
      'BAD_USER_INPUT',
      `Invalid "${name}": it is over ${MAX_PARAMETER_BYTES} bytes long.`,
    );
  };
  const named = getNamedType(type);
  const values = isEnumType(named) ? named.getValues().map((value) => value.name) : [];
  try {
    return { name, bind, examples: (defaultValue == null ? values : [defaultValue, ...values]).map(bind) };
  } catch (error) {
    if (!(error instanceof ClientError)) throw error;
    throw new Mismatch(`the default of "${name}" would be refused.`, error.message);
  }
}
