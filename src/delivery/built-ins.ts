import type { GraphQLField, GraphQLFieldResolver, GraphQLResolveInfo } from 'graphql';
import type { Mailbox, Update } from '../live/mailbox.ts';
import type { Args } from '../plans/plan.ts';
import type { Context } from './context.ts';
import { metered } from './metering.ts';
import type { Scope } from './projection.ts';

/** As much of a resolver's `info` as our resolvers read. */
export type FieldCall = Scope & Pick<GraphQLResolveInfo, 'fieldNodes' | 'returnType'>;

/** A root field that reads a view or a feed. */
export interface StreamField {
  readonly kind: 'stream';
  /** The part of each update that is the field's value. */
  readonly part: 'data' | 'envelope';
  /** The field's `subscribe` resolver, if it is a subscription. */
  readonly subscribe?: unknown;
  open(args: Args, context: Context, call: FieldCall): Promise<Mailbox>;
}

/** What one of our own resolvers does, stated so that it can be done without the GraphQL executor. */
export type BuiltIn =
  | StreamField
  /** A lookup or a panel, whose value its parent holds already. */
  | { readonly kind: 'slot'; slotOf(args: Args): string }
  | { readonly kind: 'insert'; insert(args: Args, context: Context): Promise<number> };

/** Keyed by the function, so that a resolver which a user has replaced or wrapped is no longer built in. */
const builtIns = new WeakMap<object, BuiltIn>();

export function builtInResolver<Source>(
  builtIn: BuiltIn,
  resolve: GraphQLFieldResolver<Source, Context>,
): GraphQLFieldResolver<Source, Context> {
  const resolver = metered(resolve);
  builtIns.set(resolver, builtIn);
  return resolver;
}

export function builtInOf({ resolve, subscribe }: GraphQLField<unknown, unknown>): BuiltIn | undefined {
  const builtIn = resolve && builtIns.get(resolve);
  return builtIn?.kind === 'stream' && builtIn.subscribe !== subscribe ? undefined : builtIn;
}

/** The root value of a query whose one root field has been read already. */
export class Prefetched {
  constructor(readonly update: Update) {}
}
