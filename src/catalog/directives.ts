import { readFileSync } from 'node:fs';
import {
  buildASTSchema,
  type DirectiveNode,
  type DocumentNode,
  type GraphQLArgument,
  type GraphQLDirective,
  type GraphQLInputField,
  getDirectiveValues,
  getNamedType,
  isInputObjectType,
  Kind,
  parse,
  Source,
} from 'graphql';
import type {
  AccessDirectiveArgs,
  AmongDirectiveArgs,
  BoardDirectiveArgs,
  ClaimDirectiveArgs,
  FeedDirectiveArgs,
  InsertDirectiveArgs,
  LiveDirectiveArgs,
  LookupDirectiveArgs,
  RangeDirectiveArgs,
  TenantDirectiveArgs,
  ValueDirectiveArgs,
} from '../generated/directives.ts';

/** Our directives and scalars. */
export const PRELUDE: DocumentNode = parse(
  new Source(readFileSync(new URL('../../schema/livehouse.graphql', import.meta.url), 'utf8'), 'livehouse'),
);

const prelude = buildASTSchema(PRELUDE);

interface Directives {
  live: LiveDirectiveArgs;
  board: BoardDirectiveArgs;
  feed: FeedDirectiveArgs;
  lookup: LookupDirectiveArgs;
  insert: InsertDirectiveArgs;
  claim: ClaimDirectiveArgs;
  among: AmongDirectiveArgs;
  tenant: TenantDirectiveArgs;
  access: AccessDirectiveArgs;
  range: RangeDirectiveArgs;
  value: ValueDirectiveArgs;
}

export type DirectiveName = keyof Directives;

/** A field, argument, input field or enum value. */
export interface Declared {
  readonly astNode?: { readonly directives?: readonly DirectiveNode[] } | null;
}

/** The arguments of one of our directives, with their defaults, or undefined if it is not there. */
export function directiveOn<Name extends DirectiveName>(
  { astNode }: Declared,
  name: Name,
): Directives[Name] | undefined {
  const directive = prelude.getDirective(name) as GraphQLDirective;
  return getDirectiveValues(directive, astNode ?? {}) as Directives[Name] | undefined;
}

export function isOurDirective(name: string): name is DirectiveName {
  return PRELUDE.definitions.some(
    (node) => node.kind === Kind.DIRECTIVE_DEFINITION && node.name.value === name,
  );
}

/** Whether the directive is on an argument or input field, or on any input field within it. */
export function reachesDirective(
  input: GraphQLArgument | GraphQLInputField,
  name: DirectiveName,
  seen = new Set<unknown>(),
): boolean {
  if (directiveOn(input, name)) return true;
  const type = getNamedType(input.type);
  if (!isInputObjectType(type) || seen.has(type)) return false;
  seen.add(type);
  return Object.values(type.getFields()).some((field) => reachesDirective(field, name, seen));
}
