import type { GraphQLFieldResolver } from 'graphql';
import { builtInResolver } from '../delivery/built-ins.ts';
import type { Context, Operation } from '../delivery/context.ts';
import type { Session } from '../guard/session.ts';
import { createJoiner, type Joiner } from '../loaders/lookups.ts';
import type { Args, LookupPlan } from '../plans/plan.ts';
import type { Backend } from './backend.ts';
import type { Bind } from './binding.ts';
import { slotOf } from './select-joins.ts';

type Parent = Readonly<Record<string, unknown>>;

/** Beyond its promise, loading one parent's matches keeps this much, and takes the time of this many fields. */
const LOAD_BYTES = 2048;
const LOAD_FIELDS = 5;

interface Snapshot {
  readonly session: Session;
  readonly joiner: Joiner;
}

/**
 * A view's or feed's rows come with their lookups joined. Any other parent, such as an entity, gets a
 * snapshot, which the parents that are resolved together share.
 */
export function lookupResolver(
  { services, plans, open, charge }: Backend,
  { definition }: LookupPlan,
  bind: Bind,
): GraphQLFieldResolver<Parent, Context> {
  const snapshots = new WeakMap<Operation, Promise<Snapshot>>();

  async function startSnapshot({ caller, operation }: Context): Promise<Snapshot> {
    // Forgotten at once, so that the next event of a subscription reads afresh.
    setImmediate(() => snapshots.delete(operation));
    await charge(caller);
    const session = open({
      view: definition.name,
      established: false,
      signal: operation.lifetime.signal,
      // Thousands of fields may go on executing with one answer.
      afterAnswer: () => operation.whenWritable(),
    });
    return {
      session,
      joiner: createJoiner(services, plans.lookups, session, undefined, operation.answer.openCharge()),
    };
  }

  async function load(parent: Parent, args: Args, context: Context): Promise<unknown> {
    const { caller, operation } = context;
    const params = bind(args, caller);
    operation.answer.grow(0, LOAD_FIELDS, LOAD_BYTES);
    const snapshot = snapshots.getOrInsertComputed(operation, () => startSnapshot(context));
    const { session, joiner } = await snapshot;
    const matches = await joiner.load(definition.name, params, parent);
    if (session.mayLag) {
      operation.answer.read({ live: { stale: true, asOf: new Date(session.startedAtMs).toISOString() } });
    }
    return matches;
  }

  const slot = (args: Args): string => slotOf(definition.field.name, args);
  return builtInResolver<Parent>({ kind: 'slot', slotOf: slot }, (parent, args, context) => {
    const joined = parent[slot(args)];
    return joined === undefined ? load(parent, args, context) : joined;
  });
}
