import {
  type DocumentNode,
  type FieldNode,
  type FragmentDefinitionNode,
  type GraphQLField,
  type GraphQLSchema,
  Kind,
  type OperationDefinitionNode,
  visit,
} from 'graphql';
import { collectFields } from 'graphql/execution/collectFields.js';
import { LRUCache } from 'lru-cache';
import { ClientError } from '../errors.ts';
import { compileProjection, type Projection, type PropertyOf, type Scope } from './projection.ts';
import { type Role, roleOf } from './roles.ts';

/** How many selections are kept compiled, and how long their documents and variables may be in all. */
const COMPILED = { max: 1000, maxSize: 2 ** 21 };

/** An operation of one root field of ours, all of which can be executed for a whole audience at once. */
export interface Selection {
  readonly field: GraphQLField<unknown, unknown>;
  readonly nodes: readonly FieldNode[];
  readonly fragments: Scope['fragments'];
  readonly role: Exclude<Role, { kind: 'lookup' }>;
  /** The field's name in the response. */
  readonly name: string;
  readonly project: Projection;
}

/** What an operation's selection depends on, besides the values of its variables. */
interface Analysis {
  readonly id: number;
  readonly schema: GraphQLSchema;
  readonly fragments: Scope['fragments'];
  /** The variables that shape the response. Those that only feed the root field choose the instance instead. */
  readonly shaping: readonly string[];
}

const propertyOf: PropertyOf = (field, args) => {
  if (!field.resolve) return field.name;
  const role = roleOf(field);
  return role?.kind === 'lookup' ? role.slotOf(args) : undefined;
};

function analyse(
  document: DocumentNode,
  operation: OperationDefinitionNode,
): Pick<Analysis, 'fragments' | 'shaping'> {
  const fragments: Record<string, FragmentDefinitionNode> = Object.create(null);
  for (const node of document.definitions) {
    if (node.kind === Kind.FRAGMENT_DEFINITION) fragments[node.name.value] = node;
  }
  const rootArguments = operation.selectionSet.selections.flatMap((node) =>
    node.kind === Kind.FIELD ? (node.arguments ?? []) : [],
  );
  const shaping = new Set<string>();
  visit(document, {
    VariableDefinition: () => false,
    Argument: (node) => (rootArguments.includes(node) ? false : undefined),
    Variable: (node) => void shaping.add(node.name.value),
  });
  return { fragments, shaping: [...shaping] };
}

function compile(scope: Scope, operation: OperationDefinitionNode): Selection | false {
  const { schema, fragments, variableValues } = scope;
  const root = schema.getRootType(operation.operation);
  const [only, another] = root
    ? collectFields(schema, fragments, variableValues, root, operation.selectionSet)
    : [];
  if (!only && operation.operation === 'subscription') {
    throw new ClientError('BAD_USER_INPUT', 'A subscription cannot skip its only field.');
  }
  if (!only || another) return false;
  const [name, nodes] = only;
  const field = root?.getFields()[(nodes[0] as FieldNode).name.value];
  const role = field && roleOf(field);
  if (!field || !role || role.kind === 'lookup') return false;
  const project = compileProjection(scope, propertyOf, field.type, nodes);
  return project ? { field, nodes, fragments, role, name, project } : false;
}

/** Finds the selection that an operation makes. Everyone who makes the same one gets the same object. */
export class Selections {
  readonly #known = new WeakMap<OperationDefinitionNode, Analysis>();
  readonly #compiled = new LRUCache<string, Selection | false>(COMPILED);
  #lastId = 0;

  of(
    schema: GraphQLSchema,
    document: DocumentNode,
    operation: OperationDefinitionNode,
    variableValues: Scope['variableValues'],
  ): Selection | undefined {
    let analysis = this.#known.get(operation);
    if (analysis?.schema !== schema) {
      analysis = { ...analyse(document, operation), schema, id: ++this.#lastId };
      this.#known.set(operation, analysis);
    }
    const { id, fragments, shaping } = analysis;
    // Wrapped, because an omitted variable and a null one are not the same.
    const key = id + JSON.stringify(shaping.map((name) => ({ value: variableValues[name] })));
    let selection = this.#compiled.get(key);
    if (selection === undefined) {
      selection = compile({ schema, fragments, variableValues }, operation);
      this.#compiled.set(key, selection, { size: key.length + (document.loc?.source.body.length ?? 0) });
    }
    return selection || undefined;
  }
}
