import type { GraphQLFieldConfig, GraphQLFieldResolver } from 'graphql';
import { updatesFieldOf } from '../catalog/expand.ts';
import type { Context } from '../delivery/context.ts';
import type { Mailbox, Update } from '../delivery/mailbox.ts';
import { Fetched, type FieldCall, withRole } from '../delivery/roles.ts';
import { ClientError } from '../errors.ts';
import type { Feed, FeedRequest } from '../feeds/feed.ts';
import type { LiveView, ViewRequest } from '../live/live-view.ts';
import type { Args, QueryPlan } from '../plans/plan.ts';
import type { Settings } from '../settings.ts';
import { binderOf } from './binding.ts';
import type { SelectJoins } from './select-joins.ts';

type Part = 'data' | 'envelope';
type Subscribe = (part: Part, args: Args, context: Context, call: FieldCall) => Promise<Mailbox>;
type SubscriptionFields = Record<string, Pick<GraphQLFieldConfig<Update, Context>, 'subscribe' | 'resolve'>>;

/** A copy, because the user's resolvers and plugins could write one client's data into rows that all share. */
function ownCopy(update: Update, part: Part, { operation }: Context): unknown {
  if (update.error) throw update.error;
  operation.served.push(update);
  return structuredClone(update[part]);
}

function subscriptionFields(name: string, open: Subscribe): SubscriptionFields {
  const field = (part: Part): SubscriptionFields[string] => {
    const subscribe: GraphQLFieldResolver<Update, Context> = (_, args, context, info) =>
      open(part, args, context, info);
    const role = { kind: 'subscription', part, subscribe } as const;
    return {
      subscribe,
      resolve: withRole<Update>(role, (update, _, context) => ownCopy(update, part, context)),
    };
  };
  return { [name]: field('data'), [updatesFieldOf(name)]: field('envelope') };
}

/** Aliases would otherwise multiply a cached result at no cost to the client. */
function checkTotal(updates: readonly Update[], { maxResultRows, maxResultBytes }: Settings): void {
  const rows = updates.reduce((sum, { data }) => sum + (Array.isArray(data) ? data.length : 0), 0);
  const bytes = updates.reduce((sum, update) => sum + (update.bytes ?? 0), 0);
  if (rows > maxResultRows || bytes > maxResultBytes) {
    throw new ClientError('RESULT_TOO_LARGE', 'The results in this query are too large together.');
  }
}

/** The next update, after which the seat is given up; or sooner, when the client goes. */
async function takeOne(mailbox: Mailbox, { operation }: Context): Promise<Update> {
  const leave = (): void => mailbox.close();
  try {
    const ready = mailbox.take();
    if (ready) return ready;
    operation.signal.addEventListener('abort', leave);
    if (operation.signal.aborted) leave();
    return (await mailbox.next()).value ?? {};
  } finally {
    leave();
  }
}

export function viewResolvers(
  settings: Settings,
  plan: QueryPlan,
  view: LiveView,
  selectJoins: SelectJoins,
): { subscription: SubscriptionFields; query: GraphQLFieldResolver<unknown, Context> } {
  const bind = binderOf(plan);
  const join = (as: ViewRequest['as'], args: Args, { caller }: Context, call: FieldCall): Promise<Mailbox> =>
    view.subscribe({
      params: bind(args, caller),
      joins: selectJoins(call, caller, as === 'diffs'),
      caller,
      as,
    });

  async function read(args: Args, context: Context, call: FieldCall): Promise<Update> {
    return takeOne(await join('query', args, context, call), context);
  }

  return {
    subscription: subscriptionFields(plan.definition.name, (part, ...request) =>
      join(part === 'envelope' ? 'diffs' : 'results', ...request),
    ),
    query: withRole({ kind: 'query', read }, async (root, args, context, info) => {
      const update = root instanceof Fetched ? root.update : await read(args, context, info);
      checkTotal([...context.operation.served, update], settings);
      return ownCopy(update, 'data', context);
    }),
  };
}

export function feedResolvers(plan: QueryPlan, feed: Feed, selectJoins: SelectJoins): SubscriptionFields {
  const bind = binderOf(plan);
  return subscriptionFields(plan.definition.name, (part, { last, after, ...args }, { caller }, call) =>
    feed.subscribe({
      params: bind(args, caller),
      joins: selectJoins(call, caller, part === 'envelope'),
      last: last as FeedRequest['last'],
      after: after as FeedRequest['after'],
      caller,
    }),
  );
}
