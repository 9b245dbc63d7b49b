import type { GraphQLFieldConfig, GraphQLFieldResolver } from 'graphql';
import { updatesFieldOf } from '../catalog/expand.ts';
import { builtInResolver, type FieldCall, Prefetched, type StreamField } from '../delivery/built-ins.ts';
import type { Context } from '../delivery/context.ts';
import { nextUpdate, UpdateStream } from '../delivery/updates.ts';
import type { Feed, FeedRequest } from '../feeds/feed.ts';
import type { LiveView, ViewRequest } from '../live/live-view.ts';
import type { Update } from '../live/mailbox.ts';
import type { Args, QueryPlan } from '../plans/plan.ts';
import { binderOf } from './binding.ts';
import type { SelectJoins } from './select-joins.ts';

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

function subscriptionFields(name: string, openerOf: (part: Part) => Open): SubscriptionFields {
  const field = (part: Part): SubscriptionFields[string] => {
    const open = closingAtEnd(openerOf(part));
    const subscribe: GraphQLFieldResolver<Update, Context> = async (_, args, context, info) =>
      new UpdateStream(await open(args, context, info), context.operation, (update) => update);
    return {
      subscribe,
      resolve: builtInResolver<Update>({ kind: 'stream', part, open, subscribe }, (update, _, context) =>
        ownCopy(update, part, context),
      ),
    };
  };
  return { [name]: field('data'), [updatesFieldOf(name)]: field('envelope') };
}

export function viewResolvers(
  plan: QueryPlan,
  view: LiveView,
  selectJoins: SelectJoins,
): { subscription: SubscriptionFields; query: GraphQLFieldResolver<unknown, Context> } {
  const bind = binderOf(plan);
  const openerOf =
    (as: ViewRequest['as']): Open =>
    (args, { caller }, call) =>
      view.subscribe({
        params: bind(args, caller),
        joins: selectJoins(call, caller, as === 'diffs'),
        caller,
        as,
      });
  const open = closingAtEnd(openerOf('query'));

  async function read(args: Args, context: Context, call: FieldCall): Promise<Update> {
    const mailbox = await open(args, context, call);
    const update = await nextUpdate(mailbox, context.operation);
    mailbox.close();
    return update ?? {};
  }

  return {
    subscription: subscriptionFields(plan.definition.name, (part) =>
      openerOf(part === 'envelope' ? 'diffs' : 'results'),
    ),
    query: builtInResolver({ kind: 'stream', part: 'data', open }, async (root, args, context, info) =>
      ownCopy(root instanceof Prefetched ? root.update : await read(args, context, info), 'data', context),
    ),
  };
}

export function feedResolvers(plan: QueryPlan, feed: Feed, selectJoins: SelectJoins): SubscriptionFields {
  const bind = binderOf(plan);
  return subscriptionFields(
    plan.definition.name,
    (part) =>
      ({ last, after, ...args }, { caller }, call) =>
        feed.subscribe({
          params: bind(args, caller),
          joins: selectJoins(call, caller, part === 'envelope'),
          last: last as FeedRequest['last'],
          after: after as FeedRequest['after'],
          caller,
        }),
  );
}
