import { isDeepStrictEqual } from 'node:util';
import {
  type FieldNode,
  type GraphQLField,
  type GraphQLOutputType,
  getArgumentValues,
  getNamedType,
  isObjectType,
} from 'graphql';
import type { Caller } from '../access/caller.ts';
import { defaultOf } from '../catalog/input-paths.ts';
import type { FieldCall } from '../delivery/built-ins.ts';
import { type Scope, subfieldsOf } from '../delivery/projection.ts';
import type { Join } from '../loaders/loader.ts';
import type { Args, UsedLookup } from '../plans/plan.ts';
import type { Bind } from './binding.ts';

/** A field with its arguments, under all the aliases that select it. */
export interface Selected {
  readonly type: GraphQLOutputType;
  readonly nodes: readonly FieldNode[];
}

export interface SelectedField extends Selected {
  readonly field: GraphQLField<unknown, unknown>;
  readonly args: Args;
  readonly slot: string;
}

/** The lookups that an operation selects within a field, in a canonical order. Their paths start with `path`. */
export type SelectJoins = (
  scope: Scope,
  within: Selected,
  caller: Caller,
  path?: readonly string[],
) => readonly Join[];

/** The fields of a `vUpdates` envelope that hold rows. */
const ROW_FIELDS = ['data', 'upserts'];

/** Where a row keeps a lookup's matches, or a board a panel's value. No GraphQL field can have such a name. */
export function slotOf(fieldName: string, args: Args): string {
  return `${fieldName}(${JSON.stringify(args)})`;
}

/** Aliases of one field with the same arguments share a slot, so their selections are merged. In a canonical order. */
export function fieldsSelectedIn(scope: Scope, { type, nodes }: Selected): SelectedField[] {
  const parent = getNamedType(type);
  if (!isObjectType(parent)) return [];
  const bySlot = new Map<string, SelectedField>();
  for (const node of [...subfieldsOf(scope, parent, nodes).values()].flat()) {
    const field = parent.getFields()[node.name.value];
    if (!field) continue;
    const args = getArgumentValues(field, node, scope.variableValues);
    const slot = slotOf(field.name, args);
    bySlot.set(slot, {
      field,
      args,
      slot,
      type: field.type,
      nodes: [...(bySlot.get(slot)?.nodes ?? []), node],
    });
  }
  return [...bySlot.values()].sort((a, b) => (a.slot < b.slot ? -1 : 1));
}

/** What a root field selects of its result, which may be in a `vUpdates` envelope. */
export function resultOf(call: FieldCall, inEnvelope: boolean): Selected {
  const root = { type: call.returnType, nodes: call.fieldNodes };
  if (!inEnvelope) return root;
  const rows = fieldsSelectedIn(call, root).filter(({ field }) => ROW_FIELDS.includes(field.name));
  return { type: rows[0]?.type ?? root.type, nodes: rows.flatMap(({ nodes }) => nodes) };
}

export function lookupsIn(joins: readonly Join[]): UsedLookup[] {
  return joins.flatMap((join) => [join, ...lookupsIn(join.joins)]);
}

/** `binders` has an entry for each lookup, by its name. */
export function createJoinSelector(binders: ReadonlyMap<string, Bind>): SelectJoins {
  const joinsIn: SelectJoins = (scope, within, caller, path = []) =>
    fieldsSelectedIn(scope, within).flatMap((selected) => {
      const { field, args, slot } = selected;
      const lookup = `${getNamedType(within.type)}.${field.name}`;
      const params = binders.get(lookup)?.(args, caller);
      if (!params) return joinsIn(scope, selected, caller, [...path, field.name]);
      const isChosen = field.args.some((arg) => !isDeepStrictEqual(args[arg.name], defaultOf(arg)));
      return { lookup, params, path, slot, isChosen, joins: joinsIn(scope, selected, caller) };
    });
  return binders.size === 0 ? () => [] : joinsIn;
}
