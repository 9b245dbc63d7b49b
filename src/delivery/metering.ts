import {
  defaultFieldResolver,
  type FieldNode,
  type GraphQLField,
  type GraphQLFieldResolver,
  type GraphQLNamedType,
  type GraphQLOutputType,
  type GraphQLResolveInfo,
  getArgumentValues,
  getNamedType,
  getNullableType,
  isAbstractType,
  isCompositeType,
  isListType,
  isNonNullType,
  isObjectType,
  locatedError,
  responsePathAsArray,
  SchemaMetaFieldDef,
  TypeMetaFieldDef,
} from 'graphql';
import { isPromiseLike } from 'graphql/jsutils/isPromise.js';
import { type Answer, BYTES_PER_FIELD } from './answer.ts';
import type { Context } from './context.ts';
import { type Fields, type Scope, subfieldsOf } from './projection.ts';

/*
 * The GraphQL executor cannot be stopped, so its resolvers count the answer as it grows. A resolver that gives
 * objects counts their selected fields ahead. Once the answer is over its limit, resolvers give null or an empty
 * list, so the executor does no more than was counted. They do not throw for that, as each error is costly, and
 * one that is thrown among pending list items would leave their rejections unhandled.
 */

/** While a resolver's promise is pending, the executor keeps this much for it, and spends the time of this many more fields. */
const PROMISE_BYTES = 2048;
const PROMISE_FIELDS = 3;

interface Size {
  bytes: number;
  fields: number;
}

/** An object that is there whenever its parent is. It is counted with its parent. */
function isRequiredObject(type: GraphQLOutputType): boolean {
  return isNonNullType(type) && isCompositeType(type.ofType);
}

function jsonBytes(value: unknown): number {
  if (typeof value === 'string' && value.length < 32) return value.length + 2;
  if (typeof value !== 'object' && typeof value !== 'string') return 4;
  try {
    return Buffer.byteLength(JSON.stringify(value));
  } catch {
    // It is a value of the user's, which only its own scalar can serialize.
    return BYTES_PER_FIELD;
  }
}

/** The size of one object without its fields' values. For an abstract type, that of the largest. */
function objectSize(scope: Scope, type: GraphQLNamedType, nodes: readonly FieldNode[]): Size {
  const largest = { bytes: 0, fields: 0 };
  for (const object of isAbstractType(type)
    ? scope.schema.getPossibleTypes(type)
    : [type].filter(isObjectType)) {
    const size = { bytes: 2, fields: 0 };
    for (const [name, fieldNodes] of subfieldsOf(scope, object, nodes)) {
      const node = fieldNodes[0] as FieldNode;
      const field = object.getFields()[node.name.value];
      const inner =
        field && isRequiredObject(field.type) && objectSize(scope, getNamedType(field.type), fieldNodes);
      size.bytes += name.length + 4 + (inner ? inner.bytes : 0);
      size.fields += 1 + (inner ? inner.fields : 0);
      // The executor reads the arguments again for each object.
      if (field?.args.length)
        size.fields += jsonBytes(getArgumentValues(field, node, scope.variableValues)) / BYTES_PER_FIELD;
    }
    largest.bytes = Math.max(largest.bytes, size.bytes);
    largest.fields = Math.max(largest.fields, size.fields);
  }
  return largest;
}

/** By the nodes of a field, which the executor collects once for all the objects that have it. */
const objectSizes = new WeakMap<readonly FieldNode[], Size>();

function count(answer: Answer, value: unknown, info: GraphQLResolveInfo): void {
  const { returnType, fieldNodes, path } = info;
  const items = Array.isArray(value) ? value.flat(Number.POSITIVE_INFINITY).length : 1;
  if (!fieldNodes[0]?.selectionSet) {
    answer.grow(jsonBytes(value), Math.max(items - 1, 0));
  } else if (!path.prev || !isRequiredObject(returnType)) {
    const size = objectSizes.getOrInsertComputed(fieldNodes, () =>
      objectSize(info, getNamedType(returnType), fieldNodes),
    );
    answer.grow(items * size.bytes, items * size.fields);
  }
}

/** The least value that a field may have, or undefined if it has none. */
function emptyValue(type: GraphQLOutputType): null | never[] | undefined {
  if (!isNonNullType(type)) return null;
  return isListType(getNullableType(type)) ? [] : undefined;
}

function reject(
  answer: Answer,
  cause: unknown,
  { returnType, fieldNodes, path }: GraphQLResolveInfo,
): unknown {
  const empty = answer.failure && emptyValue(returnType);
  if (empty !== undefined) return empty;
  const error = locatedError(answer.failure ?? cause, fieldNodes, responsePathAsArray(path));
  // The executor takes an error that has a path as it is, which spares it a stack trace for each field.
  if (answer.failure) answer.failure = error;
  answer.addError(error);
  throw cause instanceof AggregateError ? cause : error;
}

function accept(answer: Answer, value: unknown, info: GraphQLResolveInfo): unknown {
  const { returnType, parentType, fieldName } = info;
  if (value instanceof Error) return reject(answer, value, info);
  if (value == null && isNonNullType(returnType)) {
    const cause =
      answer.failure ?? new Error(`Cannot return null for non-nullable field ${parentType}.${fieldName}.`);
    return reject(answer, cause, info);
  }
  if (value != null && !answer.failure) count(answer, value, info);
  const empty = answer.failure && emptyValue(returnType);
  return empty === undefined ? value : empty;
}

/** Makes a resolver count what it adds to the answer. */
export function metered<Source>(
  resolve: GraphQLFieldResolver<Source, Context>,
): GraphQLFieldResolver<Source, Context> {
  return (source, args, context, info) => {
    // A plugin may execute operations of its own, with a context of its own.
    const answer = context?.operation?.answer;
    if (!answer) return resolve(source, args, context, info);
    const empty = answer.failure && emptyValue(info.returnType);
    if (empty !== undefined) return empty;
    let value: unknown;
    try {
      value = resolve(source, args, context, info);
    } catch (error) {
      return reject(answer, error, info);
    }
    if (!isPromiseLike(value)) return accept(answer, value, info);
    answer.grow(0, PROMISE_FIELDS, PROMISE_BYTES);
    return value.then(
      (resolved) => accept(answer, resolved, info),
      (error) => reject(answer, error, info),
    );
  };
}

/** For the fields that have no resolver. */
export const meteredFieldResolver = metered(defaultFieldResolver);

/** The resolvers of introspection belong to graphql-js and cannot be wrapped, so they get a trial run. */
export function countIntrospection(answer: Answer, scope: Scope, rootFields: Fields): void {
  const collected = new Map<readonly FieldNode[], Fields>();
  type Definitions = Readonly<Record<string, GraphQLField<unknown, unknown>>>;

  function walk(definitions: Definitions, source: unknown, fields: Fields): void {
    for (const [name, nodes] of fields) {
      if (answer.failure) return;
      answer.grow(name.length + 4, 1);
      const node = nodes[0] as FieldNode;
      const field = definitions[node.name.value];
      if (!field?.resolve) continue;
      const args = field.args.length > 0 ? getArgumentValues(field, node, scope.variableValues) : {};
      const value = field.resolve(source, args, undefined, scope as GraphQLResolveInfo);
      const type = node.selectionSet && getNamedType(field.type);
      if (value == null || !isObjectType(type)) {
        answer.grow(jsonBytes(value), 0);
        continue;
      }
      const subfields = collected.getOrInsertComputed(nodes, () => subfieldsOf(scope, type, nodes));
      for (const item of Array.isArray(value) ? value : [value]) walk(type.getFields(), item, subfields);
    }
  }

  walk({ __schema: SchemaMetaFieldDef, __type: TypeMetaFieldDef }, undefined, rootFields);
}
