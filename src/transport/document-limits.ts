import { type DocumentNode, GraphQLError, Kind, parse, type SelectionSetNode, type Source } from 'graphql';
import type { Settings } from '../settings.ts';

/** Validation compares every two fields that share a name, so its cost is their number squared. */
const MAX_REPEATS = 100;
/** An alias is written once for every row. */
const LONGEST_NAME = 128;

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
  /** By the id of the parent and the field's name in the response. */
  const fields = new Map<string, { id: number; repeats: number }>();
  let selections = 0;
  let aliases = 0;

  function walk(set: SelectionSetNode, parent: number, depth: number, spread: readonly string[]): void {
    for (const node of set.selections) {
      if (++selections > maxTokens)
        refuse(`With its fragments spread, the document has more than ${maxTokens} fields.`);
      if (node.kind === Kind.FIELD) {
        const name = (node.alias ?? node.name).value;
        if (name.length > LONGEST_NAME)
          refuse(`A name in the document is longer than ${LONGEST_NAME} characters.`);
        const field = fields.get(`${parent} ${name}`) ?? { id: selections, repeats: 0 };
        fields.set(`${parent} ${name}`, field);
        if (++field.repeats > MAX_REPEATS)
          refuse(`The document selects one field more than ${MAX_REPEATS} times.`);
        if (depth > maxDepth) refuse(`The document is nested more than ${maxDepth} fields deep.`);
        if (node.alias && ++aliases > maxAliases) refuse(`The document has more than ${maxAliases} aliases.`);
        if (node.selectionSet) walk(node.selectionSet, field.id, depth + 1, spread);
      } else if (node.kind === Kind.INLINE_FRAGMENT) {
        walk(node.selectionSet, parent, depth, spread);
      } else {
        // A fragment that is unknown, or that spreads itself, is left for validation to report.
        const name = node.name.value;
        const fragment = fragments.get(name);
        unspread.delete(fragment);
        if (fragment && !spread.includes(name)) walk(fragment.selectionSet, parent, depth, [...spread, name]);
      }
    }
  }

  // Operations come first, so that only the fragments that none of them uses are walked by themselves.
  const unspread = new Set<unknown>(document.definitions);
  const ordered = document.definitions.toSorted((a, b) => b.kind.localeCompare(a.kind));
  for (const [position, node] of ordered.entries()) {
    if ('selectionSet' in node && unspread.has(node)) walk(node.selectionSet, -position, 1, []);
  }
}

/** The parser's limit leaves comments out, although it keeps each of them. */
function hasMoreComments(text: string, most: number): boolean {
  const comment = /#[^\r\n]*/g;
  for (let count = 0; comment.test(text); ) if (++count > most) return true;
  return false;
}

/** Parses a client's document, or refuses it before validation can spend long on it. */
export function parseWithinLimits(source: string | Source, settings: Settings): DocumentNode {
  const { maxTokens } = settings;
  const tooLong = (): never => refuse(`The document has more than ${maxTokens} tokens.`);
  if (hasMoreComments(typeof source === 'string' ? source : source.body, maxTokens)) tooLong();
  try {
    const document = parse(source, { maxTokens });
    checkSize(document, settings);
    return document;
  } catch (error) {
    if (error instanceof RangeError) refuse('The document is nested too deeply.');
    if (!(error instanceof GraphQLError)) throw error;
    if (error.message.endsWith('Parsing aborted.')) tooLong();
    error.extensions.code ??= 'GRAPHQL_PARSE_FAILED';
    throw error;
  }
}
