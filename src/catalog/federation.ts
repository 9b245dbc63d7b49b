import { concatAST, type DocumentNode, parse, visit } from 'graphql';

/** The federation directives that need no import, each with the minor version of Federation 2 to link for it. */
const MINOR_VERSIONS: ReadonlyMap<string, number> = new Map([
  ...['key', 'requires', 'provides', 'external', 'shareable', 'extends', 'tag', 'inaccessible'].map(
    (name) => [name, 3] as const,
  ),
  ['interfaceObject', 3],
  ['composeDirective', 3],
  ['authenticated', 5],
  ['requiresScopes', 5],
  ['policy', 6],
  ['override', 7],
  ['cost', 9],
  ['listSize', 9],
]);

export const FEDERATION_DIRECTIVES: readonly string[] = ['link', ...MINOR_VERSIONS.keys()];

function directivesUsed(document: DocumentNode): Set<string> {
  const names = new Set<string>();
  visit(document, { Directive: (node) => void names.add(node.name.value) });
  return names;
}

/** With a `@link` of their own, users may import anything, under any name. */
export function hasLink(document: DocumentNode): boolean {
  return directivesUsed(document).has('link');
}

/** Makes the document a Federation 2 subgraph that imports the directives it uses. */
export function linkFederation(document: DocumentNode): DocumentNode {
  if (hasLink(document)) return document;
  const used = directivesUsed(document);
  const imported = [...MINOR_VERSIONS].filter(([name]) => used.has(name));
  const minor = Math.max(3, ...imported.map(([, version]) => version));
  const names = JSON.stringify(imported.map(([name]) => `@${name}`));
  const link = `extend schema @link(url: "https://specs.apollo.dev/federation/v2.${minor}", import: ${names})`;
  return concatAST([parse(link, { noLocation: true }), document]);
}
