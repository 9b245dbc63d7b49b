import type { IResolvers } from '@graphql-tools/utils';
import { getNamedType, isObjectType } from 'graphql';
import type { Catalog } from '../catalog/definitions.ts';
import { nearMiss, type Problem, placeOf, SchemaError } from '../catalog/problems.ts';
import { rowTypeOf } from '../catalog/read-fields.ts';
import { isOurScalar } from '../catalog/scalars.ts';
import { OperatorError } from '../errors.ts';

/** The `Type.field` of each of the user's resolvers. */
export function resolvedFields(resolvers: IResolvers): Set<string> {
  return new Set(
    Object.entries(resolvers).flatMap(([type, fields]) =>
      Object.keys(fields).map((name) => `${type}.${name}`),
    ),
  );
}

/** A resolver that would never be called may be the one that guards something. */
function refuseUnused({ declared }: Catalog, resolvers: IResolvers): void {
  for (const [typeName, fields] of Object.entries(resolvers)) {
    if (isOurScalar(typeName))
      throw new OperatorError(`${typeName} is Livehouse's scalar. Give yours another name.`);
    const type = declared.getType(typeName);
    if (type && !isObjectType(type)) continue;
    const known = Object.keys(type?.getFields() ?? {});
    const unknown = Object.keys(fields).find((name) => !name.startsWith('__') && !known.includes(name));
    if (unknown === undefined) continue;
    const guess = type ? nearMiss(unknown, known) : nearMiss(typeName, Object.keys(declared.getTypeMap()));
    const message = `There is a resolver for ${typeName}.${unknown}, but the schema folder declares no such field.`;
    throw new OperatorError(guess ? `${message} ${guess}` : message);
  }
}

/** Refuses a root field that nothing would answer, and resolvers that would not do what they seem to. */
export function checkResolvers(catalog: Catalog, resolvers: IResolvers): void {
  refuseUnused(catalog, resolvers);
  const { declared, views, boards, feeds, lookups, inserts } = catalog;
  const resolved = resolvedFields(resolvers);
  const panels = boards.flatMap((board) => board.panels);
  const ours = new Set(
    [...views, ...boards, ...panels, ...feeds, ...lookups, ...inserts].map(({ field }) => field),
  );
  const keys = new Set(
    views.flatMap(({ field, key = [] }) => key.map((name) => `${rowTypeOf(field)}.${name}`)),
  );
  const roots: unknown[] = [
    declared.getQueryType(),
    declared.getMutationType(),
    declared.getSubscriptionType(),
    ...boards.map(({ field }) => getNamedType(field.type)),
  ];
  const problems: Problem[] = [];
  for (const type of Object.values(declared.getTypeMap()).filter(isObjectType)) {
    for (const field of Object.values(type.getFields())) {
      const name = `${type}.${field.name}`;
      const report = (message: string, mend: string): void =>
        void problems.push({ place: placeOf(field.astNode), message, mend });
      if (resolved.has(name) && ours.has(field)) {
        report(`${name} has both a directive and a resolver.`, 'Keep one of them.');
      } else if (resolved.has(name) && keys.has(name)) {
        report(`${name} is in a view's key, and has a resolver.`, 'Compute it in the SQL.');
      } else if (!resolved.has(name) && !ours.has(field) && roots.includes(type)) {
        report(
          `Nothing answers ${name}.`,
          'Use @live or @feed on Subscription, @live on a board, @insert on Mutation, or a resolver through createGateway.',
        );
      }
    }
  }
  if (problems.length > 0) throw new SchemaError(problems);
}
