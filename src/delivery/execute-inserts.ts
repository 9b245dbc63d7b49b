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

/**
 * Executes a mutation that has only `@insert` fields, with the variables as they are in `scope`. The usual
 * executor would coerce them again, which takes longer than ClickHouse takes to store the rows.
 * Gives undefined, having done nothing, if the mutation reaches code of the user's.
 */
export async function executeInserts(
  scope: Scope,
  definition: OperationDefinitionNode,
  context: Context,
): Promise<ExecutionResult | undefined> {
  const root = scope.schema.getMutationType();
  const steps = [...rootFieldsOf(scope, definition)].map(([name, nodes]) => {
    const node = nodes[0] as FieldNode;
    const field = root?.getFields()[node.name.value];
    return { name, nodes, node, field, builtIn: field && builtInOf(field) };
  });
  if (!root || steps.some(({ field, builtIn }) => field && builtIn?.kind !== 'insert')) return undefined;

  // As the specification has it: in order, and no further than a non-null field that fails.
  const data: Record<string, unknown> = Object.create(null);
  const errors: GraphQLError[] = [];
  for (const { name, nodes, node, field, builtIn } of steps) {
    // The only field that a type does not list is `__typename`.
    data[name] = field ? null : root.name;
    if (!field || builtIn?.kind !== 'insert') continue;
    try {
      const rows = await builtIn.insert(getArgumentValues(field, node, scope.variableValues), context);
      data[name] = assertLeafType(getNamedType(field.type)).coerceOutputValue(rows);
    } catch (error) {
      errors.push(locatedError(error, nodes, [name]));
      if (isNonNullType(field.type)) return { errors, data: null };
    }
  }
  return errors.length > 0 ? { errors, data } : { data };
}
