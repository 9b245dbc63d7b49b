import type { GraphQLField, GraphQLFieldResolver, GraphQLResolveInfo } from 'graphql';
import type { Args } from '../plans/plan.ts';
import type { Context } from './context.ts';
import type { Update } from './mailbox.ts';
import type { Scope } from './projection.ts';

/** As much of a resolver's `info` as our resolvers read. */
export type FieldCall = Scope & Pick<GraphQLResolveInfo, 'fieldNodes' | 'returnType'>;

/** What one of our resolvers does, stated so that the fast path can do it without calling the resolver. */
export type Role =
  | { readonly kind: 'subscription'; readonly part: 'data' | 'envelope'; readonly subscribe: unknown }
  | { readonly kind: 'query'; read(args: Args, context: Context, call: FieldCall): Promise<Update> }
  | { readonly kind: 'lookup'; slotOf(args: Args): string };

/** Keyed by the function, so that a resolver which a user has replaced or wrapped has no role. */
const roles = new WeakMap<object, Role>();

export function withRole<Source>(
  role: Role,
  resolve: GraphQLFieldResolver<Source, Context>,
): GraphQLFieldResolver<Source, Context> {
  roles.set(resolve, role);
  return resolve;
}

export function roleOf({ resolve, subscribe }: GraphQLField<unknown, unknown>): Role | undefined {
  const role = resolve && roles.get(resolve);
  return role?.kind === 'subscription' && role.subscribe !== subscribe ? undefined : role;
}

/** The root value of an execution whose one root field has been fetched already. */
export class Fetched {
  constructor(readonly update: Update) {}
}
