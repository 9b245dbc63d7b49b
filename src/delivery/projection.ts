import {
  type FieldNode,
  type GraphQLField,
  type GraphQLLeafType,
  type GraphQLObjectType,
  type GraphQLOutputType,
  type GraphQLResolveInfo,
  getArgumentValues,
  isLeafType,
  isListType,
  isNonNullType,
  isObjectType,
} from 'graphql';
import { collectSubfields } from 'graphql/execution/collectFields.js';

/** Writes a value as the JSON that executing its selection would give. Throws where that would give errors. */
export type Projection = (value: unknown) => string;

/** What is needed to tell which fields a selection has. */
export type Scope = Pick<GraphQLResolveInfo, 'schema' | 'fragments' | 'variableValues'>;

/** The property that a field's resolver merely reads, or undefined if it may do anything else. */
export type PropertyOf = (
  field: GraphQLField<unknown, unknown>,
  args: Record<string, unknown>,
) => string | undefined;

/** The selected fields of an object, by the name that each has in the response. */
export function subfieldsOf(
  { schema, fragments, variableValues }: Scope,
  type: GraphQLObjectType,
  nodes: readonly FieldNode[],
): Map<string, readonly FieldNode[]> {
  return collectSubfields(schema, fragments, variableValues, type, nodes);
}

function compileLeaf(type: GraphQLLeafType): Projection {
  return (value) => {
    const serialized = type.serialize(value);
    if (serialized == null) throw new TypeError(`${type.name} gave nothing.`);
    return typeof serialized === 'number' && Number.isFinite(serialized)
      ? `${serialized}`
      : JSON.stringify(serialized);
  };
}

function compileList(item: Projection): Projection {
  return (value) => `[${(value as unknown[]).map(item).join(',')}]`;
}

/**
 * Compiles a selection to closures, so that the document is walked once and not once per row.
 * Gives undefined if the selection reaches code of the user's, whose result may depend on who asks.
 */
export function compileProjection(
  scope: Scope,
  propertyOf: PropertyOf,
  rootType: GraphQLOutputType,
  rootNodes: readonly FieldNode[],
): Projection | undefined {
  function compile(type: GraphQLOutputType, nodes: readonly FieldNode[]): Projection | undefined {
    const present = compilePresent(isNonNullType(type) ? type.ofType : type, nodes);
    if (!present) return undefined;
    if (!isNonNullType(type)) return (value) => (value == null ? 'null' : present(value));
    return (value) => {
      if (value == null) throw new TypeError(`Null is no ${type}.`);
      return present(value);
    };
  }

  function compilePresent(type: GraphQLOutputType, nodes: readonly FieldNode[]): Projection | undefined {
    if (isLeafType(type)) return compileLeaf(type);
    if (isObjectType(type)) return type.isTypeOf ? undefined : compileObject(type, nodes);
    const item = isListType(type) && compile(type.ofType, nodes);
    return item ? compileList(item) : undefined;
  }

  function compileObject(type: GraphQLObjectType, nodes: readonly FieldNode[]): Projection | undefined {
    const parts: { label: string; property: string; project: Projection }[] = [];
    for (const [name, fieldNodes] of subfieldsOf(scope, type, nodes)) {
      const label = `${parts.length > 0 ? ',' : ''}"${name}":`;
      const node = fieldNodes[0] as FieldNode;
      const field = type.getFields()[node.name.value];
      if (!field) {
        parts.push({ label, property: '__typename', project: () => `"${type.name}"` });
        continue;
      }
      const property = propertyOf(field, getArgumentValues(field, node, scope.variableValues));
      const project = compile(field.type, fieldNodes);
      if (property === undefined || !project) return undefined;
      parts.push({ label, property, project });
    }
    return (value) => {
      let json = '{';
      for (const { label, property, project } of parts) {
        json += label + project((value as Record<string, unknown>)[property]);
      }
      return `${json}}`;
    };
  }

  return compile(rootType, rootNodes);
}
