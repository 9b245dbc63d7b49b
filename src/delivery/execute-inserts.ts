import {
  assertLeafType,
  type ExecutionResult,
  type FieldNode,
  type GraphQLError,
  getArgumentValues,
  getNamedType,
  isNonNullType,
  locatedError,
  type OperationDefinitionNode,
} from 'graphql';
import { builtInOf } from './built-ins.ts';
import type { Context } from './context.ts';
import { rootFieldsOf, type Scope } from './projection.ts';

interface Step {
  readonly name: string;
  readonly nodes: readonly FieldNode[];
  readonly isRequired: boolean;
  run(): Promise<unknown>;
}

/**
 * Executes a mutation that has only `@insert` fields, with the variables as they are in `scope`. The usual
 * executor would coerce them again, which takes longer than ClickHouse takes to store the rows.
 * Gives undefined, having done nothing, if the mutation reaches code of the user's.
 */
export function executeInserts(
  scope: Scope,
  definition: OperationDefinitionNode,
  context: Context,
): Promise<ExecutionResult> | undefined {
  const root = scope.schema.getMutationType();
  if (!root) return undefined;
  const steps: Step[] = [];
  for (const [name, nodes] of rootFieldsOf(scope, definition)) {
    const node = nodes[0] as FieldNode;
    const field = root.getFields()[node.name.value];
    const builtIn = field && builtInOf(field);
    if (field && builtIn?.kind !== 'insert') return undefined;
    const run = async (): Promise<unknown> => {
      // The only field that a type does not list is `__typename`.
      if (!field || builtIn?.kind !== 'insert') return root.name;
      const rows = await builtIn.insert(getArgumentValues(field, node, scope.variableValues), context);
      return assertLeafType(getNamedType(field.type)).serialize(rows);
    };
    steps.push({ name, nodes, isRequired: isNonNullType(field?.type), run });
  }
  return executeSerially(steps);
}

/** As the specification has it: in order, and no further than a non-null field that fails. */
async function executeSerially(steps: readonly Step[]): Promise<ExecutionResult> {
  const data: Record<string, unknown> = Object.create(null);
  const errors: GraphQLError[] = [];
  for (const { name, nodes, isRequired, run } of steps) {
    try {
      data[name] = await run();
    } catch (error) {
      errors.push(locatedError(error, nodes, [name]));
      if (isRequired) return { errors, data: null };
      data[name] = null;
    }
  }
  return errors.length > 0 ? { errors, data } : { data };
}
