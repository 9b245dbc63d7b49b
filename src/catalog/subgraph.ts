import { buildSubgraphSchema, type GraphQLResolverMap } from '@apollo/subgraph';
import type { IResolvers } from '@graphql-tools/utils';
import { type DocumentNode, GraphQLSchema } from 'graphql';
import { OperatorError } from '../errors.ts';
import { linkFederation } from './federation.ts';
import { SchemaError } from './problems.ts';
import { withScalars } from './scalars.ts';
import { problemsOfBuild } from './subgraph-problems.ts';

/** Builds the schema that is served: the published one, with `_service` and `_entities`. */
export function buildSubgraph(published: DocumentNode, resolvers: IResolvers = {}): GraphQLSchema {
  const schema = build(linkFederation(published), resolvers as GraphQLResolverMap);
  if (schema instanceof GraphQLSchema) return withScalars(schema, resolvers);
  throw new OperatorError(
    'graphql is loaded twice, as happens under tsx. Run the program with node, or with node --import=tsx/esm.',
  );
}

function build(typeDefs: DocumentNode, resolvers: GraphQLResolverMap): GraphQLSchema {
  try {
    return buildSubgraphSchema([{ typeDefs, resolvers }]);
  } catch (error) {
    const problems = problemsOfBuild(typeDefs, error as Error);
    throw problems.length > 0 ? new SchemaError(problems) : error;
  }
}
