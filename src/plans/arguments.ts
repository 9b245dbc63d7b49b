import { getNullableType, isListType, isNonNullType } from 'graphql';
import type { Definition } from '../catalog/definitions.ts';
import {
  defaultOf,
  fieldsOfInput,
  type InputDefinition,
  inputsTo,
  isGranted,
} from '../catalog/input-paths.ts';
import { nearMiss, placeOf, type Report } from '../catalog/problems.ts';
import { Mismatch } from '../clickhouse/values/mismatch.ts';
import type { ClickHouseType } from '../clickhouse/values/types.ts';
import { declarationOf } from './parameters.ts';
import type { Args } from './plan.ts';
import { checkNull } from './plan-input.ts';

// A parameter's name is a path: an argument, and then any fields of input objects, joined by dots.

/** The inputs along a path. Throws a `Mismatch` if there is none, or if it can be null and `type` cannot. */
export function requireInputs(
  args: readonly InputDefinition[],
  path: string,
  type: ClickHouseType,
  used: readonly string[],
): InputDefinition[] {
  const inputs = inputsTo(args, path);
  if (!inputs) throw missingInput(args, path, type, used);
  const last = inputs.at(-1) as InputDefinition;
  checkNull({ ...last, name: path }, last.type, type);
  const optional = inputs.slice(0, -1).findLast((input) => !isNonNullType(input.type));
  const hasValue = defaultOf(last) != null || isGranted(last) || isListType(getNullableType(last.type));
  if (!optional || hasValue || type.nullable) return inputs;
  throw new Mismatch(
    `"${path}" is null when "${optional.name}" is left out, which ${type.text} cannot be.`,
    `Write ${optional.type}! instead of ${optional.type}, or give "${last.name}" a default.`,
  );
}

function missingInput(
  args: readonly InputDefinition[],
  path: string,
  type: ClickHouseType,
  used: readonly string[],
): Mismatch {
  const [, parentPath = '', name = path] = /^(.*)\.(.*)$/.exec(path) ?? [];
  const parent = inputsTo(args, parentPath)?.at(-1);
  const idle = (
    parent ? fieldsOfInput(parent).map((one) => `${parentPath}.${one.name}`) : args.map((one) => one.name)
  ).filter((other) => !used.includes(other));
  const add = parentPath
    ? `Make "${parentPath}" one input object, with the field ${declarationOf(name, type)}.`
    : `Add the argument ${declarationOf(name, type)}.`;
  return new Mismatch(`the parameter {${path}} has no argument of that name.`, nearMiss(path, idle) ?? add);
}

/** Reports each of a field's arguments and input fields that no path leads to. A client could set it to no effect. */
export function checkAllUsed({ name, field }: Definition, used: readonly string[], report: Report): void {
  function check(inputs: readonly InputDefinition[], prefix: string): void {
    for (const input of inputs) {
      const path = prefix + input.name;
      if (used.includes(path)) continue;
      if (used.some((other) => other.startsWith(`${path}.`))) {
        check(fieldsOfInput(input), `${path}.`);
        continue;
      }
      const strays = used.filter((other) => !inputsTo(field.args, other));
      report({
        place: placeOf(input.astNode),
        message: `${name}: the argument "${path}" is not used by the SQL.`,
        mend: nearMiss(path, strays) ?? `Use it as {${path}:Type}, outside any quotes, or remove it.`,
      });
    }
  }
  check(field.args, '');
}

/** Puts an object in place of each one along the paths that was left out. Its fields are left out too, and so have their defaults. */
export function withObjects(args: Args, paths: readonly (readonly InputDefinition[])[]): Args {
  return paths.reduce(withObjectsAlong, args);
}

function withObjectsAlong(holder: Args, [input, ...rest]: readonly InputDefinition[]): Args {
  if (!input || rest.length === 0) return holder;
  const object =
    holder[input.name] ?? Object.fromEntries(fieldsOfInput(input).map((one) => [one.name, defaultOf(one)]));
  return { ...holder, [input.name]: withObjectsAlong(object as Args, rest) };
}

export function valueAt(args: Args, inputs: readonly InputDefinition[]): unknown {
  return inputs.reduce<unknown>((holder, { name }) => (holder as Args | undefined)?.[name], args);
}
