import { type DocumentNode, GraphQLError, Kind, parse, type SelectionSetNode, type Source } from 'graphql';
import type { Settings } from '../settings.ts';

/** Validation compares every two fields that share a name, so its cost is their number squared. */
const MAX_REPEATS = 100;

function refuse(message: string): never {
  throw new GraphQLError(message, {
    extensions: { code: 'BAD_USER_INPUT', http: { status: 400, spec: true } },
  });
}

/** Walks the document as it would run, with fragments spread, and stops at the first limit that it passes. */
function checkSize(document: DocumentNode, { maxDepth, maxAliases, maxTokens }: Settings): void {
  const fragments = new Map(
    document.definitions.flatMap((node) =>
      node.kind === Kind.FRAGMENT_DEFINITION ? [[node.name.value, node]] : [],
    ),
  );
  const repeats = new Map<string, number>();
  let selections = 0;
  let aliases = 0;

  function walk(set: SelectionSetNode, path: string, depth: number, spread: readonly string[]): void {
    for (const node of set.selections) {
      if (++selections > maxTokens)
        refuse(`With its fragments spread, the document has more than ${maxTokens} fields.`);
      if (node.kind === Kind.FIELD) {
        const here = `${path}.${(node.alias ?? node.name).value}`;
        const repeat = (repeats.get(here) ?? 0) + 1;
        repeats.set(here, repeat);
        if (repeat > MAX_REPEATS) refuse(`The document selects one field more than ${MAX_REPEATS} times.`);
        if (depth > maxDepth) refuse(`The document is nested more than ${maxDepth} fields deep.`);
        if (node.alias && ++aliases > maxAliases) refuse(`The document has more than ${maxAliases} aliases.`);
        if (node.selectionSet) walk(node.selectionSet, here, depth + 1, spread);
      } else if (node.kind === Kind.INLINE_FRAGMENT) {
        walk(node.selectionSet, path, depth, spread);
      } else {
        // A fragment that is unknown, or that spreads itself, is left for validation to report.
        const name = node.name.value;
        const fragment = fragments.get(name);
        unspread.delete(fragment);
        if (fragment && !spread.includes(name)) walk(fragment.selectionSet, path, depth, [...spread, name]);
      }
    }
  }

  // Operations come first, so that only the fragments that none of them uses are walked by themselves.
  const unspread = new Set<unknown>(document.definitions);
  const ordered = document.definitions.toSorted((a, b) => b.kind.localeCompare(a.kind));
  for (const [position, node] of ordered.entries()) {
    if ('selectionSet' in node && unspread.has(node)) walk(node.selectionSet, `${position}`, 1, []);
  }
}

/** Parses a client's document, or refuses it before validation can spend long on it. */
export function parseWithinLimits(source: string | Source, settings: Settings): DocumentNode {
  try {
    const document = parse(source, { maxTokens: settings.maxTokens });
    checkSize(document, settings);
    return document;
  } catch (error) {
    if (error instanceof RangeError) refuse('The document is nested too deeply.');
    if (error instanceof GraphQLError && error.message.endsWith('Parsing aborted.')) {
      refuse(`The document has more than ${settings.maxTokens} tokens.`);
    }
    throw error;
  }
}
