import type { GraphQLFieldConfig, GraphQLFieldResolver } from 'graphql';
import { updatesFieldOf } from '../catalog/expand.ts';
import { builtInResolver, type FieldCall, Prefetched, type StreamField } from '../delivery/built-ins.ts';
import type { Context } from '../delivery/context.ts';
import { nextUpdate, UpdateStream } from '../delivery/updates.ts';
import type { FeedRequest } from '../feeds/feed.ts';
import type { Requester } from '../live/admission.ts';
import type { Mailbox, Update } from '../live/mailbox.ts';
import type { Manner } from '../live/subscriber.ts';
import type { Args, FeedPlan, Streamed, ViewPlan } from '../plans/plan.ts';
import type { FeedField, View } from './backend.ts';
import { binderOf } from './binding.ts';
import { lookupsIn, resultOf, type SelectJoins } from './select-joins.ts';

export type Subscribe = (args: Args, caller: Requester, call: FieldCall, as: Manner) => Promise<Mailbox>;

type Part = StreamField['part'];
type Open = StreamField['open'];
type SubscriptionFields = Record<string, Pick<GraphQLFieldConfig<Update, Context>, 'subscribe' | 'resolve'>>;

/** A copy, because the user's resolvers and plugins could write one client's data into rows that all share. */
function ownCopy(update: Update, part: Part, { operation }: Context): unknown {
  if (update.error) throw update.error;
  operation.answer.read(update);
  return structuredClone(update[part]);
}

/** Makes the mailbox close with the operation, even if nobody comes to read it. */
function closingAtEnd(open: Open): Open {
  return async (args, context, call) => {
    const mailbox = await open(args, context, call);
    context.operation.lifetime.onEnd(() => mailbox.close());
    return mailbox;
  };
}

function requesterOf({ caller, operation }: Context): Requester {
  return operation.previous ? { ...caller, isMoving: true } : caller;
}

function subscriptionFields(name: string, openerOf: (part: Part) => Open): SubscriptionFields {
  const resolversOf = (field: string, part: Part): SubscriptionFields[string] => {
    const openMailbox = closingAtEnd(openerOf(part));
    const open: Open = async (args, context, call) => {
      const mailbox = await openMailbox(args, context, call);
      mailbox.isStale = context.operation.previous?.mailbox.isStale ?? false;
      Object.assign(context.operation, { opened: { field, mailbox }, previous: undefined });
      return mailbox;
    };
    const subscribe: GraphQLFieldResolver<Update, Context> = async (_, args, context, info) =>
      new UpdateStream(await open(args, context, info), context.operation, (update) => update);
    return {
      subscribe,
      resolve: builtInResolver<Update>({ kind: 'stream', part, open, subscribe }, (update, _, context) =>
        ownCopy(update, part, context),
      ),
    };
  };
  const updates = updatesFieldOf(name);
  return { [name]: resolversOf(name, 'data'), [updates]: resolversOf(updates, 'envelope') };
}

export function subscriberOfView(plan: Streamed<ViewPlan>, view: View, selectJoins: SelectJoins): Subscribe {
  const bind = binderOf(plan);
  return async (args, caller, call, as) => {
    const params = bind(args, caller);
    const joins = selectJoins(call, resultOf(call, as === 'diffs'), caller);
    return (await view.get(plan.vary(params, lookupsIn(joins)), caller)).subscribe({
      params,
      joins,
      caller,
      as,
    });
  };
}

/** The three fields of a view or a board. */
export function viewResolvers(
  name: string,
  subscribe: Subscribe,
): { subscription: SubscriptionFields; query: GraphQLFieldResolver<unknown, Context> } {
  const openerOf =
    (as: Manner): Open =>
    (args, context, call) =>
      subscribe(args, requesterOf(context), call, as);
  const open = closingAtEnd(openerOf('query'));

  async function read(args: Args, context: Context, call: FieldCall): Promise<Update> {
    const mailbox = await open(args, context, call);
    const update = await nextUpdate(mailbox, context.operation);
    mailbox.close();
    return update ?? {};
  }

  return {
    subscription: subscriptionFields(name, (part) => openerOf(part === 'envelope' ? 'diffs' : 'results')),
    query: builtInResolver({ kind: 'stream', part: 'data', open }, async (root, args, context, info) =>
      ownCopy(root instanceof Prefetched ? root.update : await read(args, context, info), 'data', context),
    ),
  };
}

export function feedResolvers(
  plan: Streamed<FeedPlan>,
  feed: FeedField,
  selectJoins: SelectJoins,
): SubscriptionFields {
  const bind = binderOf(plan);
  return subscriptionFields(
    plan.definition.name,
    (part) =>
      async ({ last, after, ...args }, context, call) => {
        const [caller, previous] = [requesterOf(context), context.operation.previous?.mailbox];
        const params = bind(args, caller);
        const joins = selectJoins(call, resultOf(call, part === 'envelope'), caller);
        const start = { last, after } as Pick<FeedRequest, 'last' | 'after'>;
        return (await feed.get(plan.vary(params, []), caller)).subscribe({
          ...start,
          params,
          joins,
          caller,
          previous,
        });
      },
  );
}
