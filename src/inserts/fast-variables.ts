import { memoize1 } from '@graphql-tools/utils';
import {
  type DocumentNode,
  type ExecutionArgs,
  type GraphQLInputObjectType,
  type GraphQLInputType,
  GraphQLScalarType,
  type GraphQLSchema,
  getOperationAST,
  isInputObjectType,
  isListType,
  isNonNullType,
  OperationTypeNode,
  parseType,
  typeFromAST,
  visit,
} from 'graphql';
import type { Plugin } from 'graphql-yoga';

/** Throws at anything but a plainly right value. */
type Coerce = (value: unknown) => unknown;

/** A scalar that takes any value as it is. No schema can have one of this name. */
const COERCED = new GraphQLScalarType({ name: '__Coerced' });
/** Objects that inherit from this have no inherited names, and are faster than those with no prototype. */
const NOTHING = Object.create(null);

const withCoercedType = memoize1((schema: GraphQLSchema): GraphQLSchema => {
  const getType = (name: string): unknown => (name === COERCED.name ? COERCED : schema.getType(name));
  return Object.assign(Object.create(schema), { getType });
});

const withCoercedVariables = memoize1((document: DocumentNode): DocumentNode => {
  const type = parseType(COERCED.name);
  return visit(document, { VariableDefinition: (node) => ({ ...node, type, defaultValue: undefined }) });
});

/**
 * graphql-js takes longer to coerce a mutation's rows than ClickHouse takes to store them. This does the same
 * work with compiled functions, and has the executor take the outcome as it is. At the first doubt it
 * stands aside, so every error is still graphql-js's own.
 */
export function useFastVariables(): Plugin {
  return {
    onExecute: ({ executeFn, setExecuteFn }) => setExecuteFn((args) => executeFn(precoerced(args) ?? args)),
  };
}

function precoerced(args: ExecutionArgs): ExecutionArgs | undefined {
  const { schema, document, operationName, variableValues } = args;
  const operation = getOperationAST(document, operationName);
  if (operation?.operation !== OperationTypeNode.MUTATION || !variableValues) return undefined;
  const coerced = Object.create(NOTHING);
  try {
    for (const { variable, type, defaultValue } of operation.variableDefinitions ?? []) {
      const name = variable.name.value;
      const isGiven = Object.hasOwn(variableValues, name);
      if (!isGiven && defaultValue) return undefined;
      const value = compile(typeFromAST(schema, type) as GraphQLInputType)(
        isGiven ? variableValues[name] : null,
      );
      if (isGiven) coerced[name] = value;
    }
  } catch {
    return undefined;
  }
  return {
    ...args,
    schema: withCoercedType(schema),
    document: withCoercedVariables(document),
    variableValues: coerced,
  };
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
  return (value) => (value == null ? null : (type.parseValue(value) ?? doubt()));
}

const compileObject = memoize1((type: GraphQLInputObjectType): Coerce => {
  const fields = Object.values(type.getFields()).map(({ name, type, defaultValue }) => ({
    name,
    defaultValue,
    isRequired: isNonNullType(type),
    coerce: compile(type),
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
