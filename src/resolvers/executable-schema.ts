import { addResolversToSchema } from '@graphql-tools/schema';
import { type IResolvers, mergeDeep } from '@graphql-tools/utils';
import type { GraphQLSchema } from 'graphql';
import { compileClaims } from '../access/claims.ts';
import type { Catalog } from '../catalog/definitions.ts';
import { type Problem, placeOf, SchemaError } from '../catalog/problems.ts';
import { buildSubgraph } from '../catalog/subgraph.ts';
import type { Context } from '../delivery/context.ts';
import { OperatorError } from '../errors.ts';
import type { Feed } from '../feeds/feed.ts';
import type { LiveView } from '../live/live-view.ts';
import type { Args } from '../plans/plan.ts';
import type { Backend } from './backend.ts';
import { type Bind, binderOf } from './binding.ts';
import { entityResolvers } from './entities.ts';
import { lookupResolver } from './lookups.ts';
import { createJoinSelector } from './select-joins.ts';
import { feedResolvers, viewResolvers } from './streams.ts';

type FieldResolvers = Record<string, Record<string, unknown>>;

/** The `Type.field` of each of the user's resolvers. */
export function resolvedFields(resolvers: IResolvers): Set<string> {
  return new Set(
    Object.entries(resolvers).flatMap(([type, fields]) =>
      Object.keys(fields).map((name) => `${type}.${name}`),
    ),
  );
}

/** Refuses a root field that nothing would answer, and a resolver that would displace one of ours. */
export function checkResolvers(catalog: Catalog, resolved: ReadonlySet<string>): void {
  const { declared, views, feeds, lookups, inserts } = catalog;
  const ours = new Set([...views, ...feeds, ...lookups, ...inserts].map(({ field }) => field));
  const roots = [declared.getQueryType(), declared.getMutationType(), declared.getSubscriptionType()];
  const problems: Problem[] = [];
  for (const type of new Set([...roots, ...lookups.map(({ parent }) => parent)])) {
    for (const field of Object.values(type?.getFields() ?? {})) {
      const name = `${type}.${field.name}`;
      const place = placeOf(field.astNode);
      if (ours.has(field) && resolved.has(name)) {
        problems.push({
          place,
          message: `${name} has both a directive and a resolver.`,
          mend: 'Keep one of them.',
        });
      } else if (roots.includes(type) && !ours.has(field) && !resolved.has(name)) {
        const mend =
          'Use @live or @feed on Subscription, @insert on Mutation, or a resolver through createGateway.';
        problems.push({ place, message: `Nothing answers ${name}.`, mend });
      }
    }
  }
  if (problems.length > 0) throw new SchemaError(problems);
}

function ourResolvers({ declared }: Catalog, backend: Backend): FieldResolvers {
  const { plans, views, feeds, inserter, charge } = backend;
  const resolvers: FieldResolvers = {};
  // Each is given as `{ resolve }`: a bare function would be replaced by a bound copy, and lose its role.
  const add = (type: unknown, fields: object): void => {
    resolvers[`${type}`] = { ...resolvers[`${type}`], ...fields };
  };

  const binders = new Map([...plans.lookups].map(([name, plan]) => [name, binderOf(plan)]));
  const selectJoins = createJoinSelector(binders);
  for (const [name, plan] of plans.lookups) {
    const { parent, field } = plan.definition;
    add(parent, { [field.name]: { resolve: lookupResolver(backend, plan, binders.get(name) as Bind) } });
  }
  for (const plan of plans.views) {
    const { name, query: hasTwin } = plan.definition;
    const { subscription, query } = viewResolvers(plan, views.get(name) as LiveView, selectJoins);
    add(declared.getSubscriptionType(), subscription);
    if (hasTwin) add(declared.getQueryType() ?? 'Query', { [name]: { resolve: query } });
  }
  for (const plan of plans.feeds) {
    add(
      declared.getSubscriptionType(),
      feedResolvers(plan, feeds.get(plan.definition.name) as Feed, selectJoins),
    );
  }
  for (const plan of plans.inserts) {
    const fillClaims = compileClaims(plan.definition.field.args);
    add(declared.getMutationType(), {
      async [plan.definition.name](_: unknown, args: Args, { caller }: Context): Promise<number> {
        await charge(caller);
        return inserter.insert(plan, fillClaims(args, caller), caller);
      },
    });
  }
  return resolvers;
}

/** The served schema, with our resolvers and the user's. */
export function buildExecutableSchema(catalog: Catalog, backend: Backend, own: IResolvers): GraphQLSchema {
  const schema = buildSubgraph(catalog.published, mergeDeep([entityResolvers(catalog.declared), own]));
  for (const name of Object.keys(own)) {
    if (!schema.getType(name))
      throw new OperatorError(`There are resolvers for ${name}, but the schema has no such type.`);
  }
  const resolvers = ourResolvers(catalog, backend) as IResolvers;
  return addResolversToSchema({ schema, resolvers, updateResolversInPlace: true });
}
