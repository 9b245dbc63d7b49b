import { buildSubgraphSchema } from '@apollo/subgraph';
import type { IResolvers } from '@graphql-tools/utils';
import { type DocumentNode, GraphQLError, type GraphQLSchema } from 'graphql';
import { linkFederation } from './federation.ts';
import { problemOf, SchemaError } from './problems.ts';
import { withScalars } from './scalars.ts';

type SubgraphModule = Exclude<Parameters<typeof buildSubgraphSchema>[0], DocumentNode | unknown[]>;

/** Builds the schema that is served: the published one, with `_service` and `_entities`. */
export function buildSubgraph(published: DocumentNode, resolvers: IResolvers = {}): GraphQLSchema {
  try {
    return withScalars(
      buildSubgraphSchema({ typeDefs: linkFederation(published), resolvers } as SubgraphModule),
    );
  } catch (error) {
    if (!(error instanceof GraphQLError)) throw error;
    const { causes = [error] } = error as { causes?: GraphQLError[] };
    // Generated twins have no place, and repeat the mistakes of their originals.
    const placed = causes.filter(({ locations }) => locations);
    const problems = (placed.length > 0 ? placed : causes).map(problemOf);
    throw new SchemaError(
      problems.map((problem) => ({ ...problem, message: problem.message.replace('[<unnamed>] ', '') })),
    );
  }
}
