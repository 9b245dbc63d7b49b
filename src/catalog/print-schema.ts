import { buildASTSchema, extendSchema, graphqlSync, parse, printSchema } from 'graphql';
import type { Catalog } from './definitions.ts';
import { buildSubgraph } from './subgraph.ts';

/** GraphQL wants a Query type. Where the schema has none, this much is served. */
const BARE_QUERY = parse(`
  type Query { _service: _Service! }
  type _Service { sdl: String }
  extend schema { query: Query }`);

/** The SDL for clients and their code generators; or, as a subgraph, for composition. */
export function printPublicSchema({ published }: Catalog, { subgraph = false } = {}): string {
  if (subgraph) {
    const { data } = graphqlSync({ schema: buildSubgraph(published), source: '{ _service { sdl } }' });
    return (data as { _service: { sdl: string } })._service.sdl;
  }
  const schema = buildASTSchema(published, { assumeValidSDL: true });
  return printSchema(schema.getQueryType() ? schema : extendSchema(schema, BARE_QUERY));
}
