import {
  type DocumentNode,
  type InputValueDefinitionNode,
  Kind,
  print,
  type ValueNode,
  visit,
} from 'graphql';
import { directiveOn, isOurDirective, PRELUDE } from './directives.ts';

/** A router or client that does not know our scalars would read a default as a float, and round it. */
function withExactDefault(node: InputValueDefinitionNode): InputValueDefinitionNode {
  if (!node.defaultValue || !/\b(BigInt|Decimal)\b/.test(print(node.type))) return node;
  const asText = ({ value }: { value: string }): ValueNode => ({ kind: Kind.STRING, value });
  return { ...node, defaultValue: visit(node.defaultValue, { IntValue: asText, FloatValue: asText }) };
}

/** Takes out all that clients must not see: our directives with their SQL, and whatever a claim fills. */
export function publish(expanded: DocumentNode): DocumentNode {
  const mentioned = new Set<string>();
  const hidden = visit(expanded, {
    DirectiveDefinition: (node) => (isOurDirective(node.name.value) ? null : undefined),
    Directive: (node) => (isOurDirective(node.name.value) ? null : undefined),
    InputValueDefinition: (node) => (directiveOn({ astNode: node }, 'claim') ? null : withExactDefault(node)),
    SchemaExtension: {
      leave: (node) => (node.directives?.length || node.operationTypes?.length ? undefined : null),
    },
    NamedType: (node) => void mentioned.add(node.name.value),
  });
  return visit(hidden, {
    ScalarTypeDefinition: (node) =>
      PRELUDE.definitions.includes(node) && !mentioned.has(node.name.value) ? null : undefined,
  });
}
