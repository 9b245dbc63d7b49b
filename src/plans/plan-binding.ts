import { getNamedType, getNullableType, isEnumType, isListType, isNonNullType } from 'graphql';
import type { SqlDefinition } from '../catalog/definitions.ts';
import { defaultOf, type InputDefinition, inputsTo, isGranted } from '../catalog/input-paths.ts';
import { nearMiss, placeOf, type Report } from '../catalog/problems.ts';
import type { Bound, Params } from '../clickhouse/database.ts';
import { Mismatch } from '../clickhouse/values/mismatch.ts';
import { type ClickHouseType, parseType } from '../clickhouse/values/types.ts';
import { ClientError } from '../errors.ts';
import { quoteString } from '../sql/quote.ts';
import { checkAllUsed, requireInputs, valueAt, withObjects } from './arguments.ts';
import { attempt } from './attempt.ts';
import type { Choices } from './choices.ts';
import { placedParametersOf, sentNameOf } from './parameters.ts';
import type { QueryPlan } from './plan.ts';
import { planInput } from './plan-input.ts';
import { sampleOf } from './samples.ts';

/** ClickHouse refuses a longer parameter. */
const MAX_PARAMETER_BYTES = 131_072;
/** Like an Identifier, a `{name:SQL}` takes one value of an enum, and never null. */
const SQL_TYPE: ClickHouseType = { ...parseType('Identifier'), text: 'SQL' };

/** An array parameter that takes many instances' or parents' values at once. */
export interface Spread {
  readonly argument: 'batchBy' | 'to';
  readonly name: string;
}

/** How a field's arguments become its query's parameters, whichever `{name:SQL}` choices they make. */
export interface Binding {
  readonly bind: QueryPlan['bind'];
  /** The type of one value of the spread parameter. */
  readonly keyType: ClickHouseType | undefined;
  /** For each Identifier parameter, the names that clients can choose, the default first. Empty if it is misdeclared. */
  readonly identifiers: Choices;
  /** The same for each `{name:SQL}` of an enum, under `choiceNameOf`. The values are the enum's own, as strings. */
  readonly spellings: Choices;
  /** The same for each other parameter that takes one value of an enum. */
  readonly enums: Choices;
  /** The paths of the arguments that it reads. */
  readonly used: readonly string[];
  /** The parameters that come from a `@claim` or an `@among`, each as `{name:Type}`. */
  readonly granted: ReadonlyMap<string, string>;
  /** Plausible parameters, with `text` for strings. */
  sample(text: string): Params;
}

/** One parameter, or one `{name:SQL}` of an enum. */
interface Need {
  /** Its key among the bound parameters. */
  readonly sent: string;
  readonly name: string;
  readonly type: ClickHouseType;
  readonly place: SqlDefinition['place'];
}

interface Slot extends Need {
  readonly inputs: readonly InputDefinition[];
  readonly bind: (value: unknown) => Bound;
  /** What the schema itself suggests: the default, then an enum's values. */
  readonly examples: readonly Bound[];
}

/** Where the bound parameters keep the choice for a `{name:SQL}`. ClickHouse ignores it. */
export function choiceNameOf(name: string): string {
  return `${sentNameOf(name)}$$`;
}

export function planBinding(
  definition: SqlDefinition,
  spread: Spread | undefined,
  timeZones: ReadonlySet<string>,
  report: Report,
): Binding {
  const { name: subject, args, place, fragments } = definition;
  const parameters = readParameters(definition, report);
  const choices = [...fragments].flatMap(([name, { kind }]) =>
    kind === 'choice' ? { sent: choiceNameOf(name), name, type: SQL_TYPE, place } : [],
  );
  const needs = [...parameters, ...choices];
  const used = needs.map(({ name }) => name);
  const keyType = spread && attempt(report, place, subject, () => keyTypeOf(spread, parameters));

  function slotOf(need: Need): Slot | undefined {
    const inputs = inputsTo(args, need.name);
    const isSpread = need.name === spread?.name;
    if (isSpread && spread.argument === 'to' && !inputs) return undefined;
    return attempt(report, inputs ? placeOf(inputs.at(-1)?.astNode) : need.place, subject, () => {
      if (isSpread && inputs) checkSpread(inputs, spread);
      const type = isSpread ? (keyType as ClickHouseType) : need.type;
      return planSlot({ ...need, type }, requireInputs(args, need.name, type, used), timeZones);
    });
  }
  // While it is unclear which parameter is spread, any complaint about an argument could be false.
  const slots = spread && !keyType ? [] : needs.flatMap((need) => slotOf(need) ?? []);
  if (!spread || keyType) checkAllUsed(definition, used, report);

  const examplesOf = ({ sent }: Need): readonly Bound[] =>
    slots.find((slot) => slot.sent === sent)?.examples ?? [];
  const choicesOf = (some: readonly Need[]): Choices =>
    some.map((need) => [need.sent, [...new Set(examplesOf(need))]]);
  const nested = slots.map(({ inputs }) => inputs).filter(({ length }) => length > 1);
  const granted = parameters.filter(({ name }) => inputsTo(args, name)?.some(isGranted));
  return {
    keyType,
    used,
    identifiers: choicesOf(parameters.filter(({ type }) => type.kind === 'identifier')),
    spellings: choicesOf(choices),
    enums: choicesOf(parameters.filter(({ type }) => type.kind !== 'identifier' && type.kind !== 'array')),
    granted: new Map(granted.map(({ sent, name, type }) => [sent, `{${name}:${type.text}}`])),
    bind(given, applyClaims = (same) => same) {
      const whole = applyClaims(withObjects(given, nested));
      const params: Record<string, Bound> = {};
      for (const { sent, inputs, bind } of slots) params[sent] = bind(valueAt(whole, inputs));
      return params;
    },
    sample: (text) =>
      Object.fromEntries(
        parameters.map((need) => {
          const example = need.name === spread?.name ? undefined : examplesOf(need)[0];
          return [need.sent, example ?? sampleOf(need.name, need.type, text)];
        }),
      ),
  };
}

/** A name has one value on the wire, so it must have one type. */
function readParameters(definition: SqlDefinition, report: Report): Need[] {
  const parameters = new Map<string, Need>();
  for (const { name, type, place } of placedParametersOf(definition)) {
    const first = parameters.get(name)?.type.text;
    if (first === undefined) parameters.set(name, { sent: sentNameOf(name), name, type, place });
    else if (first.replace(/\s/g, '') !== type.text.replace(/\s/g, '')) {
      report({
        place,
        message: `${definition.name}: the parameter {${name}} is both ${first} and ${type.text}.`,
        mend: `Write {${name}:${first}} each time, and convert it where you need another type.`,
      });
    }
  }
  return [...parameters.values()];
}

function keyTypeOf({ argument, name }: Spread, parameters: readonly Need[]): ClickHouseType {
  const type = parameters.find((parameter) => parameter.name === name)?.type;
  if (name.includes('.'))
    throw new Mismatch(
      `${argument} names "${name}", which is an input field.`,
      'Make it an argument of its own.',
    );
  if (type?.kind === 'array') return type.element;
  const mend = `Filter with "column IN {${name}:Array(${type?.text ?? 'Type'})}".`;
  if (type) throw new Mismatch(`${argument} names "${name}", which the SQL must take as an array.`, mend);
  throw new Mismatch(
    `${argument} names "${name}", but the SQL has no such parameter.`,
    nearMiss(
      name,
      parameters.map((parameter) => parameter.name),
    ) ?? mend,
  );
}

function checkSpread([argument]: readonly InputDefinition[], spread: Spread): void {
  const { name, type } = argument as InputDefinition;
  if (spread.argument === 'to') {
    throw new Mismatch(`the argument "${name}" has the name of the "to" parameter.`, 'Rename or remove it.');
  }
  if (isListType(getNullableType(type))) {
    throw new Mismatch(
      `batchBy names "${name}", which is a list. It must be a single value.`,
      `Write ${getNamedType(type)}! instead of ${type}: the gateway gathers the subscribers' values into the array.`,
    );
  }
  if (!isNonNullType(type) && !isGranted(argument as InputDefinition)) {
    throw new Mismatch(`batchBy names "${name}", which can be null.`, `Write ${type}! instead of ${type}.`);
  }
}

function planSlot(need: Need, inputs: readonly InputDefinition[], timeZones: ReadonlySet<string>): Slot {
  const { name } = need;
  const input = { ...(inputs.at(-1) as InputDefinition), name };
  // A time that a token grants is never cut, since it would then stand for one that the token does not grant.
  const finerTimes = inputs.some(isGranted) ? 'refuse' : 'cut';
  const bindInput =
    need.type === SQL_TYPE
      ? (value: unknown): Bound => quoteString(String(value))
      : planInput(input, need.type, { finerTimes, timeZones });
  const bind = (value: unknown): Bound => {
    const bound = bindInput(value);
    if (Buffer.byteLength(bound) <= MAX_PARAMETER_BYTES) return bound;
    throw new ClientError(
      'BAD_USER_INPUT',
      `Invalid "${name}": it is over ${MAX_PARAMETER_BYTES} bytes long.`,
    );
  };
  const named = getNamedType(input.type);
  const values = isEnumType(named) ? named.getValues().map((value) => value.name) : [];
  const [first] = inputs as [InputDefinition];
  const defaultValue = valueAt(withObjects({ [first.name]: defaultOf(first) }, [inputs]), inputs);
  try {
    const examples = (defaultValue == null ? values : [defaultValue, ...values]).map(bind);
    return { ...need, inputs, bind, examples };
  } catch (error) {
    if (!(error instanceof ClientError)) throw error;
    throw new Mismatch(`the default of "${name}" would be refused.`, error.message);
  }
}
