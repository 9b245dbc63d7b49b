import type { IResolvers } from '@graphql-tools/utils';
import { type GraphQLSchema, isObjectType, Kind } from 'graphql';

/**
 * A representation comes from the caller, and lookups would take any field in it for a row's. So an entity
 * starts from just the fields that its `@key` and `@requires` name.
 */
export function entityResolvers(declared: GraphQLSchema): IResolvers {
  const resolvers: IResolvers = {};
  for (const type of Object.values(declared.getTypeMap()).filter(isObjectType)) {
    const fieldNodes = Object.values(type.getFields()).map(({ astNode }) => astNode);
    const names = [type.astNode, ...type.extensionASTNodes, ...fieldNodes]
      .flatMap((node) => node?.directives ?? [])
      .filter(({ name }) => !name.value.endsWith('provides'))
      .flatMap((directive) => directive.arguments ?? [])
      .flatMap(
        ({ name, value }) =>
          (name.value === 'fields' && value.kind === Kind.STRING && value.value.match(/\w+/g)) || [],
      );
    if (names.length === 0) continue;
    resolvers[type.name] = {
      __resolveReference: (reference: unknown): unknown => JSON.parse(JSON.stringify(reference, names)),
    };
  }
  return resolvers;
}
