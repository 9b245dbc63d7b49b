import { memoize1 } from '@graphql-tools/utils';
import {
  coerceInputLiteral,
  type GraphQLInputObjectType,
  type GraphQLInputType,
  type GraphQLSchema,
  getVariableValues,
  isInputObjectType,
  isListType,
  isNonNullType,
  type OperationDefinitionNode,
  typeFromAST,
} from 'graphql';
import { defaultOf } from '../catalog/input-paths.ts';

/** Throws at anything but a plainly right value. */
type Coerce = (value: unknown) => unknown;

/** Objects that inherit from this have no inherited names, and are faster than those with no prototype. */
const NOTHING = Object.create(null);
const MAX_ERRORS = 10;

/**
 * graphql-js takes longer to coerce a mutation's rows than ClickHouse takes to store them. This does the same
 * work with compiled functions. At the first doubt it leaves all to graphql-js, so every error is graphql-js's own.
 */
export function coerceVariables(
  schema: GraphQLSchema,
  { variableDefinitions = [] }: OperationDefinitionNode,
  inputs: Readonly<Record<string, unknown>>,
): ReturnType<typeof getVariableValues> {
  const [sources, coerced] = [Object.create(NOTHING), Object.create(NOTHING)];
  try {
    for (const { variable, type: typeNode, defaultValue } of variableDefinitions) {
      const name = variable.name.value;
      const type = typeFromAST(schema, typeNode) as GraphQLInputType;
      const signature = { name, type, default: defaultValue && { literal: defaultValue } };
      const value = Object.hasOwn(inputs, name) ? inputs[name] : undefined;
      sources[name] = value === undefined ? { signature } : { signature, value };
      if (value !== undefined) coerced[name] = compile(type)(value);
      else if (defaultValue) coerced[name] = coerceInputLiteral(defaultValue, type) ?? doubt();
      else if (isNonNullType(type)) doubt();
    }
    return { variableValues: { sources, coerced } };
  } catch {
    return getVariableValues(schema, variableDefinitions, inputs, { maxErrors: MAX_ERRORS });
  }
}

function doubt(): never {
  throw new TypeError('Left to graphql-js');
}

function compile(type: GraphQLInputType): Coerce {
  if (isNonNullType(type)) {
    const coerce = compile(type.ofType);
    return (value) => (value == null ? doubt() : coerce(value));
  }
  if (isListType(type)) {
    const coerce = compile(type.ofType);
    return (value) => (value == null ? null : Array.isArray(value) ? value.map(coerce) : doubt());
  }
  if (isInputObjectType(type)) {
    // Compiled on first use, because an input type may contain itself.
    return (value) => (value == null ? null : compileObject(type)(value));
  }
  return (value) => (value == null ? null : (type.coerceInputValue(value) ?? doubt()));
}

const compileObject = memoize1((type: GraphQLInputObjectType): Coerce => {
  const fields = Object.values(type.getFields()).map((field) => ({
    name: field.name,
    defaultValue: defaultOf(field),
    isRequired: isNonNullType(field.type),
    coerce: compile(field.type),
  }));
  return (value) => {
    if (typeof value !== 'object' || Array.isArray(value) || type.isOneOf) doubt();
    const given = value as Record<string, unknown>;
    const coerced = Object.create(NOTHING);
    let unknown = Object.keys(given).length;
    for (const { name, defaultValue, isRequired, coerce } of fields) {
      if (Object.hasOwn(given, name)) {
        coerced[name] = coerce(given[name]);
        unknown--;
      } else if (defaultValue !== undefined) coerced[name] = defaultValue;
      else if (isRequired) doubt();
    }
    return unknown === 0 ? coerced : doubt();
  };
});
