import { memoize1 } from '@graphql-tools/utils';
import {
  type DocumentNode,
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
  Kind,
  type OperationDefinitionNode,
} from 'graphql';
import { collectFields, collectSubfields, type GroupedFieldSet } from 'graphql/execution/collectFields.js';

/**
 * Writes a value as the JSON that executing its selection would give. Throws where that would give errors, and
 * throws `OutOfRoom` soon after the text has passed `room` characters.
 */
export type Projection = (value: unknown, room: number) => string;

export class OutOfRoom extends Error {}

/** Selected fields, by the name that each has in the response. */
export type Fields = Map<string, readonly FieldNode[]>;

/** The heap that one compiled field takes. */
const FIELD_BYTES = 400;
/** A long list's items are joined in chunks of this many. Until then, each is a tree of its many pieces. */
const CHUNK_ITEMS = 1000;

/** What is needed to tell which fields a selection has. */
export type Scope = Pick<GraphQLResolveInfo, 'schema' | 'fragments' | 'variableValues'>;

/** The property that a field's resolver merely reads, or undefined if it may do anything else. */
export type PropertyOf = (
  field: GraphQLField<unknown, unknown>,
  args: Record<string, unknown>,
) => string | undefined;

export const fragmentsOf = memoize1((document: DocumentNode): Scope['fragments'] => {
  const fragments: Scope['fragments'] = Object.create(null);
  for (const node of document.definitions) {
    if (node.kind === Kind.FRAGMENT_DEFINITION) fragments[node.name.value] = node;
  }
  return fragments;
});

const detailsOf = memoize1((fragments: Scope['fragments']) =>
  Object.fromEntries(Object.entries(fragments).map(([name, definition]) => [name, { definition }])),
);

function nodesOf({ groupedFieldSet }: { groupedFieldSet: GroupedFieldSet }): Fields {
  return new Map(groupedFieldSet.entries().map(([name, details]) => [name, details.map(({ node }) => node)]));
}

export function rootFieldsOf(
  { schema, fragments, variableValues }: Scope,
  { operation, selectionSet }: OperationDefinitionNode,
): Fields {
  const root = schema.getRootType(operation);
  if (!root) return new Map();
  return nodesOf(collectFields(schema, detailsOf(fragments), variableValues, root, selectionSet, true));
}

export function subfieldsOf(
  { schema, fragments, variableValues }: Scope,
  type: GraphQLObjectType,
  nodes: readonly FieldNode[],
): Fields {
  const details = nodes.map((node) => ({ node }));
  return nodesOf(collectSubfields(schema, detailsOf(fragments), variableValues, type, details, true));
}

function compileLeaf(type: GraphQLLeafType): Projection {
  return (value) => {
    const serialized = type.coerceOutputValue(value);
    if (serialized == null) throw new TypeError(`${type.name} gave nothing.`);
    return typeof serialized === 'number' && Number.isFinite(serialized)
      ? `${serialized}`
      : JSON.stringify(serialized);
  };
}

function compileList(item: Projection): Projection {
  return (value, room) => {
    if (!Array.isArray(value)) throw new TypeError('That is no list.');
    const chunks: string[] = [];
    let items: string[] = [];
    let left = room;
    for (const one of value) {
      if (items.length === CHUNK_ITEMS) {
        chunks.push(items.join(','));
        items = [];
      }
      const json = item(one, left);
      left -= json.length + 1;
      if (left < 0) throw new OutOfRoom();
      items.push(json);
    }
    return `[${chunks.length > 0 ? `${chunks.join(',')},` : ''}${items.join(',')}]`;
  };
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
): { project: Projection; bytes: number } | undefined {
  let bytes = FIELD_BYTES;

  function compile(type: GraphQLOutputType, nodes: readonly FieldNode[]): Projection | undefined {
    const present = compilePresent(isNonNullType(type) ? type.ofType : type, nodes);
    if (!present) return undefined;
    if (!isNonNullType(type)) return (value, room) => (value == null ? 'null' : present(value, room));
    return (value, room) => {
      if (value == null) throw new TypeError(`Null is no ${type}.`);
      return present(value, room);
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
    for (const { label, property } of parts) bytes += FIELD_BYTES + label.length + 2 * property.length;
    return (value, room) => {
      let json = '{';
      for (const { label, property, project } of parts) {
        json += label + project((value as Record<string, unknown>)[property], room - json.length);
        if (json.length > room) throw new OutOfRoom();
      }
      return `${json}}`;
    };
  }

  const project = compile(rootType, rootNodes);
  return project && { project, bytes };
}
