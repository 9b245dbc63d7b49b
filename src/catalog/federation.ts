import { concatAST, type DocumentNode, parse, visit } from 'graphql';

/** Federation 2.4 brought subscriptions. */
const LEAST_MINOR_VERSION = 4;

/** The federation directives that need no import, each with the minor version that has it in full. */
const MINOR_VERSIONS: Readonly<Record<string, number>> = {
  key: 0,
  requires: 0,
  provides: 0,
  external: 0,
  shareable: 0,
  extends: 0,
  tag: 0,
  inaccessible: 0,
  composeDirective: 1,
  interfaceObject: 3,
  authenticated: 5,
  requiresScopes: 5,
  policy: 6,
  override: 7,
  cost: 9,
  listSize: 9,
};

export const FEDERATION_DIRECTIVES: readonly string[] = ['link', ...Object.keys(MINOR_VERSIONS)];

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
  const imported = Object.entries(MINOR_VERSIONS).filter(([name]) => used.has(name));
  const minor = Math.max(LEAST_MINOR_VERSION, ...imported.map(([, version]) => version));
  const names = JSON.stringify(imported.map(([name]) => `@${name}`));
  const link = `extend schema @link(url: "https://specs.apollo.dev/federation/v2.${minor}", import: ${names})`;
  return concatAST([parse(link, { noLocation: true }), document]);
}
