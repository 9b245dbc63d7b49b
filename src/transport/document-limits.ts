import {
  type ASTNode,
  type DocumentNode,
  GraphQLError,
  Kind,
  type OperationDefinitionNode,
  parse,
  type SelectionSetNode,
  type Source,
  visit,
} from 'graphql';
import type { GraphQLParams } from 'graphql-yoga';
import type { Settings } from '../settings.ts';
import { badRequest, type JsonSize, MAX_NESTING, measureJson } from './request-memory.ts';

/** Validation compares every two fields that share a name, so its cost is their number squared. */
const MAX_REPEATS = 100;
/** An alias is written once for every row. */
const LONGEST_NAME = 128;
/** An error's location needs an index of all the lines before it. */
const LINES_PER_TOKEN = 4;
/** Coercing an object or list is slow, and `{},` is only three bytes. Variables may have one for this many bytes of their limit. */
const BYTES_PER_CONTAINER = 8;
/** The heap that the repeats of variables may take, as a multiple of the limit on a request. */
const REPEATED_REQUESTS = 8;

/** How often each variable is used in a document, with its fragments spread. */
const variableUses = new WeakMap<DocumentNode, ReadonlyMap<string, number>>();

function refuse(message: string): never {
  throw new GraphQLError(message, {
    extensions: { code: 'BAD_USER_INPUT', http: { status: 400, spec: true } },
  });
}

/** Walks the document as it would run, with fragments spread, and stops at the first limit that it passes. */
function checkSize(
  document: DocumentNode,
  { maxDepth, maxAliases, maxTokens, maxRequestBytes }: Settings,
): void {
  const fragments = new Map(
    document.definitions.flatMap((node) =>
      node.kind === Kind.FRAGMENT_DEFINITION ? [[node.name.value, node]] : [],
    ),
  );
  /** By the id of the parent and the field's name in the response. */
  const fields = new Map<string, { id: number; repeats: number }>();
  let selections = 0;
  let aliases = 0;
  const uses = new Map<string, number>();
  let values = 0;
  let literalLength = 0;

  function countArguments(node: ASTNode): void {
    visit(node, {
      enter(value): void {
        if (value.kind === Kind.VARIABLE) uses.set(value.name.value, (uses.get(value.name.value) ?? 0) + 1);
        if ('value' in value && typeof value.value === 'string') literalLength += value.value.length;
        if (++values > maxTokens * 10 || literalLength > maxRequestBytes)
          refuse('With its fragments spread, the arguments in the document are too large.');
      },
    });
  }

  function walk(set: SelectionSetNode, parent: number, depth: number, spread: readonly string[]): void {
    for (const node of set.selections) {
      if (++selections > maxTokens)
        refuse(`With its fragments spread, the document has more than ${maxTokens} fields.`);
      node.directives?.forEach(countArguments);
      if (node.kind === Kind.FIELD) {
        node.arguments?.forEach(countArguments);
        const name = (node.alias ?? node.name).value;
        if (name.length > LONGEST_NAME)
          refuse(`A name in the document is longer than ${LONGEST_NAME} characters.`);
        const field = fields.getOrInsertComputed(`${parent} ${name}`, () => ({ id: selections, repeats: 0 }));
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
  variableUses.set(document, uses);
}

/** Values and types may nest too, which the parser survives but whatever reads them later may not. */
function checkNesting(document: DocumentNode): void {
  const opening: unknown[] = [Kind.LIST, Kind.OBJECT, Kind.LIST_TYPE];
  let depth = 0;
  visit(document, {
    enter({ kind }): void {
      if (opening.includes(kind) && ++depth > MAX_NESTING)
        refuse(`A value is nested more than ${MAX_NESTING} deep.`);
    },
    leave({ kind }): void {
      if (opening.includes(kind)) depth--;
    },
  });
}

function hasMore(pattern: RegExp, text: string, most: number): boolean {
  for (let count = 0; pattern.test(text);) if (++count > most) return true;
  return false;
}

/** Parses a client's document, or refuses it before validation can spend long on it. */
export function parseWithinLimits(source: string | Source, settings: Settings): DocumentNode {
  const { maxTokens } = settings;
  const tooLong = (): never => refuse(`The document has more than ${maxTokens} tokens.`);
  const text = typeof source === 'string' ? source : source.body;
  // The parser's limit leaves comments out, although it keeps each of them.
  if (hasMore(/#[^\r\n]*/g, text, maxTokens)) tooLong();
  const maxLines = maxTokens * LINES_PER_TOKEN;
  if (hasMore(/\r\n?|\n/g, text, maxLines)) refuse(`The document has more than ${maxLines} lines.`);
  try {
    const document = parse(source, { maxLexicalTokens: maxTokens });
    checkNesting(document);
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

/**
 * Drops the variables that the operation does not declare, and refuses the others if they cost too much.
 * `received` is the size of `params`. Gives the heap that the request takes from now on.
 */
export function trimVariables(
  params: GraphQLParams,
  received: JsonSize,
  document: DocumentNode,
  { variableDefinitions = [] }: OperationDefinitionNode,
  { maxRequestBytes }: Settings,
): number {
  const given = params.variables;
  if (!given) return received.bytes;
  const used = variableDefinitions
    .map(({ variable }) => variable.name.value)
    .filter((name) => Object.hasOwn(given, name));
  const hasUnused = used.length < Object.keys(given).length;
  if (hasUnused) params.variables = Object.fromEntries(used.map((name) => [name, given[name]]));
  const { bytes, containers } = hasUnused ? measureJson(params) : received;
  const maxContainers = Math.floor(maxRequestBytes / BYTES_PER_CONTAINER);
  if (containers > maxContainers)
    throw badRequest(`The request has more than ${maxContainers} objects and lists.`);

  let repeatedBytes = 0;
  for (const name of used) {
    const repeats = (variableUses.get(document)?.get(name) ?? 1) - 1;
    if (repeats > 0) repeatedBytes += repeats * measureJson(given[name]).bytes;
  }
  if (repeatedBytes > maxRequestBytes * REPEATED_REQUESTS)
    throw badRequest('The document uses a large variable too many times.');
  return bytes + repeatedBytes;
}
