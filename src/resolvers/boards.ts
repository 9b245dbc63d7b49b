import type { GraphQLFieldResolver } from 'graphql';
import { compileClaims } from '../access/claims.ts';
import { builtInResolver } from '../delivery/built-ins.ts';
import type { Context } from '../delivery/context.ts';
import { ClientError } from '../errors.ts';
import type { Args, BoardPlan } from '../plans/plan.ts';
import type { Board } from './backend.ts';
import { binderOf } from './binding.ts';
import { fieldsSelectedIn, lookupsIn, resultOf, type SelectJoins, slotOf } from './select-joins.ts';
import type { Subscribe } from './streams.ts';

/** Finds the panels that an operation selects, and joins those who have selected the same. */
export function subscriberOfBoard(plan: BoardPlan, board: Board, selectJoins: SelectJoins): Subscribe {
  const binders = new Map([...plan.panels].map(([name, panel]) => [name, binderOf(panel)]));
  const applyClaims = compileClaims(plan.definition.field.args);
  return async (args, caller, call, as) => {
    // Each panel checks the token too, but there may be none.
    applyClaims(args, caller);
    const selected = fieldsSelectedIn(call, resultOf(call, as === 'diffs')).flatMap((one) => {
      const params = binders.get(one.field.name)?.({ ...args, ...one.args }, caller);
      return params ? { ...one, panel: one.field.name, params } : [];
    });
    const joins = selected.flatMap((one) => selectJoins(call, one, caller, [one.slot]));
    const { params, positions, variation } = plan.select(selected, lookupsIn(joins));
    const panels = Object.fromEntries(selected.map(({ slot }, at) => [slot, positions[at] as number]));
    return (await board.get(variation, caller)).subscribe({ params, joins, panels, caller, as });
  };
}

/** A board's result comes with its panels filled in. */
export function panelResolver(name: string): GraphQLFieldResolver<Args, Context> {
  const slot = (args: Args): string => slotOf(name, args);
  return builtInResolver<Args>({ kind: 'slot', slotOf: slot }, (board, args) => {
    if (slot(args) in board) return board[slot(args)];
    throw new ClientError('BAD_USER_INPUT', `The panel "${name}" can be read only through its board.`);
  });
}
