import type { Caller } from '../access/caller.ts';
import { compileClaims } from '../access/claims.ts';
import type { Params } from '../clickhouse/database.ts';
import type { Args, QueryPlan } from '../plans/plan.ts';

/** Turns a field's arguments and the caller's claims into the parameters of its query. */
export type Bind = (args: Args, caller: Caller) => Params;

export function binderOf(plan: QueryPlan): Bind {
  const applyClaims = compileClaims(plan.definition.args);
  return (args, caller) => plan.bind(args, (whole) => applyClaims(whole, caller));
}
