import { addResolversToSchema } from '@graphql-tools/schema';
import { type IResolvers, mergeDeep } from '@graphql-tools/utils';
import { type GraphQLSchema, getNamedType, isIntrospectionType, isObjectType } from 'graphql';
import { compileClaims } from '../access/claims.ts';
import type { Catalog, Definition, Pace } from '../catalog/definitions.ts';
import { buildSubgraph } from '../catalog/subgraph.ts';
import { builtInResolver } from '../delivery/built-ins.ts';
import type { Context } from '../delivery/context.ts';
import { metered } from '../delivery/metering.ts';
import type { Args } from '../plans/plan.ts';
import type { Backend, Board, FeedField, View } from './backend.ts';
import { type Bind, binderOf } from './binding.ts';
import { panelResolver, subscriberOfBoard } from './boards.ts';
import { checkRepresentations, entityResolvers } from './entities.ts';
import { lookupResolver } from './lookups.ts';
import { createJoinSelector } from './select-joins.ts';
import { feedResolvers, type Subscribe, subscriberOfView, viewResolvers } from './streams.ts';

type FieldResolvers = Record<string, Record<string, unknown>>;

function ourResolvers({ declared }: Catalog, backend: Backend): FieldResolvers {
  const { plans, views, boards, feeds, inserter, charge } = backend;
  const resolvers: FieldResolvers = {};
  // Each is given as `{ resolve }`: a bare function would be replaced by a bound copy, which is not built in.
  const add = (type: unknown, fields: object): void => {
    resolvers[`${type}`] = { ...resolvers[`${type}`], ...fields };
  };

  const binders = new Map([...plans.lookups].map(([name, plan]) => [name, binderOf(plan)]));
  const selectJoins = createJoinSelector(binders);
  for (const [name, plan] of plans.lookups) {
    const { parent, field } = plan.definition;
    add(parent, { [field.name]: { resolve: lookupResolver(backend, plan, binders.get(name) as Bind) } });
  }
  const addView = ({ name, query: hasTwin }: Definition & Pace, subscribe: Subscribe): void => {
    const { subscription, query } = viewResolvers(name, subscribe);
    add(declared.getSubscriptionType(), subscription);
    if (hasTwin) add(declared.getQueryType() ?? 'Query', { [name]: { resolve: query } });
  };
  for (const plan of plans.views)
    addView(plan.definition, subscriberOfView(plan, views.get(plan.definition.name) as View, selectJoins));
  for (const plan of plans.boards) {
    const { definition } = plan;
    addView(definition, subscriberOfBoard(plan, boards.get(definition.name) as Board, selectJoins));
    for (const name of plan.panels.keys())
      add(getNamedType(definition.field.type), { [name]: { resolve: panelResolver(name) } });
  }
  for (const plan of plans.feeds) {
    add(
      declared.getSubscriptionType(),
      feedResolvers(plan, feeds.get(plan.definition.name) as FeedField, selectJoins),
    );
  }
  for (const plan of plans.inserts) {
    const applyClaims = compileClaims(plan.definition.field.args);
    const insert = async (args: Args, { caller }: Context): Promise<number> => {
      await charge(caller);
      return inserter.insert(plan, applyClaims(args, caller), caller);
    };
    const resolve = builtInResolver({ kind: 'insert', insert }, (_, args, context) => insert(args, context));
    add(declared.getMutationType(), { [plan.definition.name]: { resolve } });
  }
  return resolvers;
}

/** The served schema, with our resolvers and the user's. */
export function buildExecutableSchema(catalog: Catalog, backend: Backend, own: IResolvers): GraphQLSchema {
  const schema = buildSubgraph(catalog.published, mergeDeep([entityResolvers(catalog.declared), own]));
  checkRepresentations(schema);
  for (const type of Object.values(schema.getTypeMap()).filter(isObjectType)) {
    if (isIntrospectionType(type)) continue;
    for (const field of Object.values(type.getFields())) field.resolve &&= metered(field.resolve);
  }
  const resolvers = ourResolvers(catalog, backend) as IResolvers;
  return addResolversToSchema({ schema, resolvers, updateResolversInPlace: true });
}
