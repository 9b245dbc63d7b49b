import type { Database, Statement } from '../clickhouse/database.ts';
import { descendants, readQueryTree, type TreeNode, under } from '../sql/query-tree.ts';
import { unquote } from '../sql/quote.ts';
import { parameterOf, type Token, tokenize } from '../sql/tokens.ts';

/** Something that one query names. A table's name may lack its database. */
export type Reference =
  | { readonly kind: 'table'; readonly name: string }
  /** A table, or else a `WITH` name. */
  | { readonly kind: 'identifier'; readonly name: string }
  | { readonly kind: 'merge'; readonly database: string | undefined; readonly pattern: string }
  | { readonly kind: 'clock' }
  /** A parameterised view, or else a function whose source cannot be watched. */
  | { readonly kind: 'call'; readonly name: string };

const CLOCK = /^(now|now64|nowInBlock|nowInBlock64|current_timestamp|localtimestamp|utc_?timestamp)$/i;
const TAKES_TABLE = /^(dictGet|dictHas$|dictIsIn$|joinGet|dictionary$)/;
const TAKES_SET = /^(global)?(not)?(null)?in$/i;
/** Table functions that read nothing but their arguments. */
const SELF_CONTAINED =
  /^(view|numbers(_mt)?|zeros(_mt)?|(SQLStandard)?values|null|format|generate_?series|primes)$/i;

/** What a query names, without looking inside views. */
export async function readReferences(database: Database, statement: Statement): Promise<Reference[]> {
  const resolved = descendants(await readQueryTree(database, statement)).flatMap(referencesOf);
  const parsed = descendants(await readQueryTree(database, statement, 0));
  // Resolving a parameterised view drops its arguments, which may read the clock or a table.
  const hasArguments = parsed.some(
    (node) =>
      node.label === 'TABLE_FUNCTION' && under(node, 'ARGUMENTS')[0]?.attributes.function_name === 'equals',
  );
  return hasArguments ? [...resolved, ...parsed.flatMap(referencesOf)] : resolved;
}

/** The same for a view's stored query. With parameters it cannot be resolved, so it is only parsed. */
export async function readViewReferences(database: Database, select: string): Promise<Reference[]> {
  const parameters = tokenize(select).filter(({ kind }) => kind === 'parameter');
  const sql = parameters.reduceRight(
    (text, token) => `${text.slice(0, token.start)}${standIn(token)}${text.slice(token.end)}`,
    select,
  );
  if (parameters.length === 0) return readReferences(database, { sql });
  return descendants(await readQueryTree(database, { sql }, 0)).flatMap(referencesOf);
}

/** A table that a parameter names must come out as one that cannot be found, and so be polled. */
function standIn(parameter: Token): string {
  return parameterOf(parameter).type === 'Identifier' ? 'parameter.table' : 'NULL';
}

function referencesOf(node: TreeNode): Reference[] {
  const { table_name, table_function_name, function_name, identifier } = node.attributes;
  if (table_name) return [{ kind: 'table', name: table_name }];
  if (/JOIN TREE|TABLE EXPRESSION/.test(node.label)) return node.children.flatMap(identified);
  if (CLOCK.test(function_name ?? identifier ?? '')) return [{ kind: 'clock' }];

  const called = table_function_name ?? function_name;
  if (!called) return [];
  const operands = under(node, 'ARGUMENTS');
  const [first, second] = operands.map(spelling);
  if (TAKES_SET.test(called)) return operands.slice(1).flatMap(identified);
  if (TAKES_TABLE.test(called))
    return [first ? { kind: 'table', name: first } : { kind: 'call', name: called }];
  if (!table_function_name || SELF_CONTAINED.test(called)) return [];
  if (called === 'merge' && first && (operands.length === 1 || second)) {
    return [{ kind: 'merge', database: second && first, pattern: second ?? first }];
  }
  return [{ kind: 'call', name: called }];
}

function identified({ attributes: { identifier } }: TreeNode): Reference[] {
  return identifier ? [{ kind: identifier.includes('.') ? 'table' : 'identifier', name: identifier }] : [];
}

/** The text of a name or a string constant. */
function spelling({ attributes: { identifier, constant_value } }: TreeNode): string | undefined {
  return constant_value?.startsWith("'") ? unquote(constant_value) : identifier;
}
