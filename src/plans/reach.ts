import {
  type GraphQLArgument,
  type GraphQLField,
  type GraphQLInputField,
  type GraphQLNamedType,
  getNamedType,
  isEnumType,
  print,
} from 'graphql';
import type { Definition, LookupDefinition, SqlDefinition } from '../catalog/definitions.ts';
import { digest } from '../digest.ts';
import { allTextsOf } from './parameters.ts';

type Member = GraphQLField<unknown, unknown> | GraphQLInputField | GraphQLArgument;

function membersOf(type: GraphQLNamedType): Member[] {
  return 'getFields' in type ? Object.values(type.getFields()) : [];
}

/** Every type that a field's value or arguments can hold, through lookups too. */
function typesReached({ field }: Definition): Set<GraphQLNamedType> {
  const typesOf = (member: Member): GraphQLNamedType[] =>
    [member, ...('args' in member ? member.args : [])].map(({ type }) => getNamedType(type));
  const types = new Set(typesOf(field));
  for (const type of types) for (const next of membersOf(type).flatMap(typesOf)) types.add(next);
  return types;
}

export function lookupsReached(
  definition: Definition,
  lookups: readonly LookupDefinition[],
): LookupDefinition[] {
  const types = typesReached(definition);
  return lookups.filter(({ parent }) => types.has(parent));
}

/** A hash of all that the schema says about a field's results. `queries` are the field itself, or its panels. */
export function fingerprintOf(
  definition: Definition,
  lookups: readonly LookupDefinition[],
  queries: readonly SqlDefinition[],
): string {
  const types = [...typesReached(definition)];
  const members = types.flatMap<{ astNode?: Parameters<typeof print>[0] | null }>((type) =>
    isEnumType(type) ? type.getValues() : membersOf(type),
  );
  return digest(
    types.map(({ name }) => name),
    [definition.field, ...members].map(({ astNode }) => astNode && print(astNode)),
    [...queries, ...lookupsReached(definition, lookups)].map((one) => [
      one.name,
      one.tenantColumn,
      allTextsOf(one).map(({ sql }) => sql),
    ]),
  );
}

export function variantFingerprintOf(fingerprint: string, key: string): string {
  return `${fingerprint}.${digest(key)}`;
}

/** The fingerprint of the field that a variant is of. */
export function fieldFingerprintOf(fingerprint: string): string {
  return fingerprint.split('.')[0] as string;
}
