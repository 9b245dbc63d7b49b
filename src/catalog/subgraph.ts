import { buildSubgraph as validateSubgraph } from '@apollo/federation-internals';
import { buildSubgraphSchema, type GraphQLResolverMap } from '@apollo/subgraph';
import type { IResolvers } from '@graphql-tools/utils';
import { type DocumentNode, GraphQLError, GraphQLSchema } from 'graphql';
import { OperatorError } from '../errors.ts';
import { linkFederation } from './federation.ts';
import { problemOf, SchemaError } from './problems.ts';
import { withScalars } from './scalars.ts';

/**
 * Holds the schema against the rules of federation, which `buildSubgraphSchema` leaves to composition. `_entities`
 * rests on them: it takes from a caller just the fields that valid keys name.
 */
export function checkSubgraph(published: DocumentNode): void {
  try {
    validateSubgraph('livehouse', '', linkFederation(published));
  } catch (error) {
    if (!(error instanceof GraphQLError)) throw error;
    const { causes = [error] } = error as { causes?: GraphQLError[] };
    // Generated twins have no place, and repeat the mistakes of their originals.
    const placed = causes.filter(({ locations }) => locations);
    const problems = (placed.length > 0 ? placed : causes).map(problemOf);
    throw new SchemaError(
      problems.map((problem) => ({ ...problem, message: problem.message.replace('[livehouse] ', '') })),
    );
  }
}

/** Builds the schema that is served: the published one, with `_service` and `_entities`. */
export function buildSubgraph(published: DocumentNode, resolvers: IResolvers = {}): GraphQLSchema {
  const typeDefs = linkFederation(published);
  const schema = buildSubgraphSchema([{ typeDefs, resolvers: resolvers as GraphQLResolverMap }]);
  if (schema instanceof GraphQLSchema) return withScalars(schema, resolvers);
  throw new OperatorError(
    'graphql is loaded twice, as happens under tsx. Run the program with node, or with node --import=tsx/esm.',
  );
}
