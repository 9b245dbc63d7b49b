import {
  type FieldNode,
  type GraphQLOutputType,
  getArgumentValues,
  getNamedType,
  isObjectType,
} from 'graphql';
import type { Caller } from '../access/caller.ts';
import type { FieldCall } from '../delivery/built-ins.ts';
import { type Scope, subfieldsOf } from '../delivery/projection.ts';
import type { Join } from '../loaders/loader.ts';
import type { Args } from '../plans/plan.ts';
import type { Bind } from './binding.ts';

/** The lookups that an operation selects in the rows of its root field, in a canonical order. */
export type SelectJoins = (call: FieldCall, caller: Caller, inEnvelope: boolean) => readonly Join[];

/** The fields of a `vUpdates` envelope that hold rows. */
const ROW_FIELDS = ['data', 'upserts'];

/** Where a joined row keeps a lookup's matches. No GraphQL field can have such a name. */
export function slotOf(fieldName: string, args: Args): string {
  return `${fieldName}(${JSON.stringify(args)})`;
}

function selectedIn(scope: Scope, type: GraphQLOutputType, nodes: readonly FieldNode[]): FieldNode[] {
  const object = getNamedType(type);
  return isObjectType(object) ? [...subfieldsOf(scope, object, nodes).values()].flat() : [];
}

/** `binders` has an entry for each lookup, by its name. */
export function createJoinSelector(binders: ReadonlyMap<string, Bind>): SelectJoins {
  return (call, caller, inEnvelope) => {
    function joinsIn(type: GraphQLOutputType, nodes: readonly FieldNode[], path: readonly string[]): Join[] {
      const parent = getNamedType(type);
      if (!isObjectType(parent)) return [];
      // Aliases of one field with the same arguments share a slot, so their selections are merged.
      const slots = new Map<
        string,
        { name: string; type: GraphQLOutputType; args: Args; nodes: FieldNode[] }
      >();
      for (const node of selectedIn(call, parent, nodes)) {
        const field = parent.getFields()[node.name.value];
        if (!field) continue;
        const args = getArgumentValues(field, node, call.variableValues);
        const slot = slotOf(field.name, args);
        const entry = slots.get(slot) ?? { name: field.name, type: field.type, args, nodes: [] };
        slots.set(slot, entry);
        entry.nodes.push(node);
      }
      return [...slots]
        .sort(([a], [b]) => (a < b ? -1 : 1))
        .flatMap(([slot, field]) => {
          const lookup = `${parent.name}.${field.name}`;
          const params = binders.get(lookup)?.(field.args, caller);
          if (!params) return joinsIn(field.type, field.nodes, [...path, field.name]);
          const isChosen = parent
            .getFields()
            [field.name]?.args.some(({ name, defaultValue }) => field.args[name] !== defaultValue);
          return { lookup, params, path, slot, isChosen, joins: joinsIn(field.type, field.nodes, []) };
        });
    }

    if (binders.size === 0) return [];
    const { returnType, fieldNodes } = call;
    if (!inEnvelope) return joinsIn(returnType, fieldNodes, []);
    const envelope = getNamedType(returnType);
    const data = isObjectType(envelope) ? envelope.getFields().data : undefined;
    const rows = selectedIn(call, returnType, fieldNodes).filter(({ name }) =>
      ROW_FIELDS.includes(name.value),
    );
    return data ? joinsIn(data.type, rows, []) : [];
  };
}
