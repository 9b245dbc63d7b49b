import { buildSubgraphSchema, FederationError, GraphQLSchemaValidationError } from '@apollo/subgraph';
import {
  type ConstDirectiveNode,
  type DocumentNode,
  FieldsOnCorrectTypeRule,
  GraphQLError,
  type GraphQLNamedType,
  type GraphQLSchema,
  getNamedType,
  isInterfaceType,
  isObjectType,
  Kind,
  parse,
  ScalarLeafsRule,
  validate,
  visit,
} from 'graphql';
import { validateSDL } from 'graphql/validation/validate.js';
import { type Problem, placeOf, problemOf, type Report } from './problems.ts';

const WITH_FIELDS = /(?:^|__)(key|requires|provides)$/;

/** Finds the places for an error of `buildSubgraphSchema`. Gives none if the document is not at fault. */
export function problemsOfBuild(document: DocumentNode, error: Error): Problem[] {
  const links: ConstDirectiveNode[] = [];
  visit(document, {
    Directive: (node) => void (node.name.value === 'link' && links.push(node as ConstDirectiveNode)),
  });
  if (error instanceof FederationError) return [{ place: placeOf(links.at(-1)), message: error.message }];
  const causes =
    error instanceof GraphQLSchemaValidationError ? error.errors : causesOf(error, document, links);
  // Generated twins have no place, and repeat the mistakes of their originals.
  const placed = causes.filter(({ locations }) => locations);
  return (placed.length > 0 ? placed : causes).map(problemOf);
}

/** Misused directives come as one text with no places. Validating against the linked directives finds them again. */
function causesOf(
  { message }: Error,
  document: DocumentNode,
  directives: ConstDirectiveNode[],
): GraphQLError[] {
  const linked = buildSubgraphSchema({
    kind: Kind.DOCUMENT,
    definitions: [{ kind: Kind.SCHEMA_EXTENSION, directives }],
  });
  return validateSDL(document, linked).filter((cause) => message.includes(cause.message));
}

/** Checks what `@key`, `@requires` and `@provides` select. Otherwise only composition would. */
export function checkFieldSets(schema: GraphQLSchema, report: Report): void {
  function check(directive: ConstDirectiveNode, parent: GraphQLNamedType, provided = parent): void {
    const [, name] = WITH_FIELDS.exec(directive.name.value) ?? [];
    const fields = directive.arguments?.find((argument) => argument.name.value === 'fields')?.value;
    if (!name || fields?.kind !== Kind.STRING) return;
    for (const { message } of errorsIn(schema, name === 'provides' ? provided : parent, fields.value))
      report({ place: placeOf(directive), message: `In @${name}: ${message}` });
  }
  for (const type of Object.values(schema.getTypeMap())) {
    if (!isObjectType(type) && !isInterfaceType(type)) continue;
    for (const node of [type.astNode, ...type.extensionASTNodes])
      for (const directive of node?.directives ?? []) check(directive, type);
    for (const field of Object.values(type.getFields()))
      for (const directive of field.astNode?.directives ?? [])
        check(directive, type, getNamedType(field.type));
  }
}

function errorsIn(schema: GraphQLSchema, type: GraphQLNamedType, fields: string): readonly GraphQLError[] {
  try {
    const fragment = parse(`fragment Fields on ${type} { ${fields}\n}`);
    return validate(schema, fragment, [FieldsOnCorrectTypeRule, ScalarLeafsRule]);
  } catch (error) {
    if (error instanceof GraphQLError) return [error];
    throw error;
  }
}
