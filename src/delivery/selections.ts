import {
  type DocumentNode,
  type FieldNode,
  type GraphQLField,
  type GraphQLSchema,
  Kind,
  type OperationDefinitionNode,
  visit,
} from 'graphql';
import { LRUCache } from 'lru-cache';
import type { Settings } from '../settings.ts';
import { builtInOf, type StreamField } from './built-ins.ts';
import {
  compileProjection,
  type Projection,
  type PropertyOf,
  rootFieldsOf,
  type Scope,
} from './projection.ts';
import { documentBytes } from './shared-memory.ts';

/** How many selections are kept compiled, and the share of `memoryBytes` that they may take with their documents. */
const MAX_COMPILED = 1000;
const COMPILED_SHARE = 1 / 16;
/** The most heap that a variable's value takes for each character of its JSON, as it was sent and as it is coerced. */
const HEAP_PER_CHARACTER = 40;

/** An operation of one root field of ours, all of which can be executed for a whole audience at once. */
export interface Selection {
  readonly field: GraphQLField<unknown, unknown>;
  readonly nodes: readonly FieldNode[];
  readonly source: StreamField;
  /** The field's name in the response. */
  readonly name: string;
  readonly project: Projection;
  /** The heap that it takes, without its document. */
  readonly bytes: number;
}

/** What an operation's selection depends on, besides the values of its variables. */
interface Analysis {
  readonly id: number;
  readonly schema: GraphQLSchema;
  /** The variables that shape the response. Those that only feed the root field choose the instance instead. */
  readonly shaping: readonly string[];
}

const propertyOf: PropertyOf = (field, args) => {
  if (!field.resolve) return field.name;
  const builtIn = builtInOf(field);
  return builtIn?.kind === 'slot' ? builtIn.slotOf(args) : undefined;
};

function shapingVariables(document: DocumentNode, operation: OperationDefinitionNode): string[] {
  const rootArguments = operation.selectionSet.selections.flatMap((node) =>
    node.kind === Kind.FIELD ? (node.arguments ?? []) : [],
  );
  const shaping = new Set<string>();
  visit(document, {
    VariableDefinition: () => false,
    Argument: (node) => (rootArguments.includes(node) ? false : undefined),
    Variable: (node) => void shaping.add(node.name.value),
  });
  return [...shaping];
}

function pick<Value>(
  values: Readonly<Record<string, Value>>,
  names: readonly string[],
): Record<string, Value> {
  const picked = Object.create(null);
  for (const name of names) if (Object.hasOwn(values, name)) picked[name] = values[name];
  return picked;
}

function compile(scope: Scope, operation: OperationDefinitionNode, variableBytes: number): Selection | false {
  const [only, another] = rootFieldsOf(scope, operation);
  if (!only || another) return false;
  const [name, nodes] = only;
  const field = scope.schema.getRootType(operation.operation)?.getFields()[
    (nodes[0] as FieldNode).name.value
  ];
  const source = field && builtInOf(field);
  if (!field || source?.kind !== 'stream') return false;
  const compiled = compileProjection(scope, propertyOf, field.type, nodes);
  if (!compiled) return false;
  return { field, nodes, source, name, project: compiled.project, bytes: compiled.bytes + variableBytes };
}

/** Finds the selection that an operation makes. Everyone who makes the same one gets the same object. */
export class Selections {
  readonly #known = new WeakMap<OperationDefinitionNode, Analysis>();
  readonly #compiled: LRUCache<string, Selection | false>;
  #lastId = 0;

  constructor({ memoryBytes }: Settings) {
    this.#compiled = new LRUCache({ max: MAX_COMPILED, maxSize: Math.ceil(memoryBytes * COMPILED_SHARE) });
  }

  of(scope: Scope, document: DocumentNode, operation: OperationDefinitionNode): Selection | undefined {
    const { schema, variableValues } = scope;
    let analysis = this.#known.get(operation);
    if (analysis?.schema !== schema) {
      analysis = { shaping: shapingVariables(document, operation), schema, id: ++this.#lastId };
      this.#known.set(operation, analysis);
    }
    // A selection keeps these variables and no others, since it outlives the subscriber that made it.
    const coerced = pick(variableValues.coerced, analysis.shaping);
    const key = analysis.id + JSON.stringify(coerced);
    let selection = this.#compiled.get(key);
    if (selection === undefined) {
      const variableBytes = key.length * HEAP_PER_CHARACTER;
      const sources = pick(variableValues.sources, analysis.shaping);
      selection = compile({ ...scope, variableValues: { sources, coerced } }, operation, variableBytes);
      const size = selection ? selection.bytes + documentBytes(document) : variableBytes;
      this.#compiled.set(key, selection, { size });
    }
    return selection || undefined;
  }
}
