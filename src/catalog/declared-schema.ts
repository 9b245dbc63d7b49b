import {
  type ASTNode,
  buildASTSchema,
  type DefinitionNode,
  type DocumentNode,
  GraphQLError,
  type GraphQLSchema,
  isExecutableDefinitionNode,
  isInputType,
  Kind,
  specifiedDirectives,
  typeFromAST,
  validateInputLiteral,
  visit,
} from 'graphql';
import { validateSDL } from 'graphql/validation/validate.js';
import { directiveOn, isOurDirective, PRELUDE } from './directives.ts';
import { FEDERATION_DIRECTIVES, hasLink } from './federation.ts';
import { nearMiss, placeOf, problemOf, type Report } from './problems.ts';
import { withScalars } from './scalars.ts';

const ROOT_TYPES = ['Query', 'Mutation', 'Subscription'];

function identity(node: DefinitionNode): string {
  return `${node.kind} ${'name' in node ? node.name?.value : ''}`;
}

/**
 * One document from the prelude and all files. Any file may say `type Subscription` or `extend type`, and
 * may repeat our scalars and directives for an editor's sake. Operations kept in the folder are ignored.
 */
export function mergeDefinitions(definitions: readonly DefinitionNode[]): DocumentNode {
  const supplied = new Set(PRELUDE.definitions.map(identity));
  const own = definitions.filter(
    (node) => !supplied.has(identity(node)) && !isExecutableDefinitionNode(node),
  );
  const defined = new Set(own.map(identity));
  const roots = new Set<string>();
  const merged = own.map((node): DefinitionNode => {
    if (node.kind !== Kind.OBJECT_TYPE_DEFINITION && node.kind !== Kind.OBJECT_TYPE_EXTENSION) return node;
    const name = node.name.value;
    // Extending a type that is defined nowhere is how a subgraph adds to another's entity.
    const isOrphan = !defined.has(`${Kind.OBJECT_TYPE_DEFINITION} ${name}`);
    if (!ROOT_TYPES.includes(name) && !isOrphan) return node;
    const kind = roots.has(name) ? Kind.OBJECT_TYPE_EXTENSION : Kind.OBJECT_TYPE_DEFINITION;
    roots.add(name);
    return { ...node, kind };
  });
  return { kind: Kind.DOCUMENT, definitions: [...PRELUDE.definitions, ...merged] };
}

/** Checks our directives' arguments and the names of all others, and drops those that are not defined here. */
function checkDirectives(document: DocumentNode, report: Report): DocumentNode {
  const defined = [
    ...specifiedDirectives.map(({ name }) => name),
    ...document.definitions.flatMap((node) =>
      node.kind === Kind.DIRECTIVE_DEFINITION ? node.name.value : [],
    ),
  ];
  const linked = hasLink(document);
  return visit(document, {
    Directive(node): ASTNode | null {
      const name = node.name.value;
      try {
        if (isOurDirective(name)) directiveOn({ astNode: { directives: [node] } }, name);
      } catch (error) {
        if (!(error instanceof GraphQLError)) throw error;
        report(problemOf(error));
        return null;
      }
      if (defined.includes(name)) return node;
      if (!linked && !FEDERATION_DIRECTIVES.includes(name)) {
        const mend = nearMiss(name, [...defined, ...FEDERATION_DIRECTIVES]);
        report({ place: placeOf(node), message: `Unknown directive "@${name}".`, mend });
      }
      return null;
    },
  });
}

/** Our scalars judge their defaults here. Later on, a bad default would pass for none. */
function checkDefaults(document: DocumentNode, schema: GraphQLSchema, report: Report): void {
  visit(document, {
    InputValueDefinition({ name, type: typeNode, defaultValue }): void {
      const type = typeFromAST(schema, typeNode);
      if (!defaultValue || !isInputType(type)) return;
      validateInputLiteral(defaultValue, type, ({ message }) =>
        report({ place: placeOf(name), message: `The default of "${name.value}" is not valid. ${message}` }),
      );
    },
  });
}

/** Builds the schema as declared, or reports why it cannot be built. */
export function buildDeclaredSchema(document: DocumentNode, report: Report): GraphQLSchema | undefined {
  let valid = true;
  const reject: Report = (problem) => {
    valid = false;
    report(problem);
  };
  for (const error of validateSDL(checkDirectives(document, reject))) reject(problemOf(error));
  if (!valid) return undefined;
  try {
    const schema = withScalars(buildASTSchema(document, { assumeValidSDL: true }));
    checkDefaults(document, schema, report);
    return schema;
  } catch (error) {
    if (!(error instanceof GraphQLError)) throw error;
    report(problemOf(error));
    return undefined;
  }
}
