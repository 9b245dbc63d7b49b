import type { IResolvers } from '@graphql-tools/utils';
import { type GraphQLSchema, isObjectType, isUnionType, Kind } from 'graphql';
import type { Context } from '../delivery/context.ts';
import { ClientError } from '../errors.ts';

/** Resolving one representation takes as much time and memory as executing this many fields. */
const REPRESENTATION_FIELDS = 8;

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

/** Makes `_entities` check all its representations first. Otherwise each bad one would cost an error of its own. */
export function checkRepresentations(schema: GraphQLSchema): void {
  const field = schema.getQueryType()?.getFields()._entities;
  const union = schema.getType('_Entity');
  const resolve = field?.resolve;
  if (!field || !resolve || !isUnionType(union)) return;
  const entities = union.getTypes().flatMap((type) => [type, ...type.getInterfaces()]);
  const names = new Set<unknown>(entities.map(({ name }) => name));
  field.resolve = (root, args, context: Context, info) => {
    const representations: { __typename?: unknown }[] = args.representations;
    if (!representations.every(({ __typename }) => names.has(__typename))) {
      throw new ClientError('BAD_USER_INPUT', 'Each representation needs the __typename of an entity.');
    }
    const { answer } = context.operation;
    answer.grow(0, representations.length * REPRESENTATION_FIELDS);
    return answer.failure ? [] : resolve(root, args, context, info);
  };
}
