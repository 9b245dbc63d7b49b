import type { Database, Statement } from '../clickhouse/database.ts';
import { descendants, readQueryTree, type TreeNode, under } from '../sql/query-tree.ts';
import { unquote } from '../sql/quote.ts';
import { tokenize } from '../sql/tokens.ts';

/** Something that one query names. A table's name may lack its database. */
export type Reference =
  | { readonly kind: 'table'; readonly name: string }
  /** A table, or else a `WITH` name. */
  | { readonly kind: 'identifier'; readonly name: string }
  | { readonly kind: 'merge'; readonly database: string | undefined; readonly pattern: string }
  | { readonly kind: 'clock' }
  /** Its contents may change with no sign in the system tables. */
  | { readonly kind: 'opaque'; readonly name: string };

const CLOCK = /^(now|now64|nowInBlock|nowInBlock64|current_timestamp|localtimestamp|utc_?timestamp)$/i;
const TAKES_TABLE = /^(dictGet|dictHas$|dictIsIn$|joinGet|dictionary$)/;
const TAKES_SET = /^(global)?(not)?(null)?in$/i;
/** Table functions that read nothing but their arguments. */
const SELF_CONTAINED =
  /^(view|numbers(_mt)?|zeros(_mt)?|(SQLStandard)?values|null|format|generate_?series|primes)$/i;

/** What a query names, without looking inside views. */
export async function readReferences(database: Database, statement: Statement): Promise<Reference[]> {
  return descendants(await readQueryTree(database, statement)).flatMap(referencesOf);
}

/** The same for a view's stored query. With parameters it cannot be resolved, so it is only parsed. */
export function readViewReferences(database: Database, select: string): Promise<Reference[]> {
  const parameters = tokenize(select).filter(({ kind }) => kind === 'parameter');
  const blanked = parameters.reduceRight(
    (sql, { start, end }) => `${sql.slice(0, start)}\`{}.{}\`${sql.slice(end)}`,
    select,
  );
  return readReferences(database, { sql: parameters.length > 0 ? `run_passes = 0 ${blanked}` : select });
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
  if (TAKES_SET.test(called))
    return operands
      .slice(1)
      .flatMap(identified)
      .filter(({ name }) => name !== '{}.{}');
  if (TAKES_TABLE.test(called) && first) return [{ kind: 'table', name: first }];
  if (!table_function_name || SELF_CONTAINED.test(called)) return [];
  if (called === 'merge' && first && (operands.length === 1 || second)) {
    return [{ kind: 'merge', database: second && first, pattern: second ?? first }];
  }
  // Unresolved, a parameterised view looks like a table function.
  return [called.includes('.') ? { kind: 'table', name: called } : { kind: 'opaque', name: `${called}()` }];
}

function identified({
  attributes: { identifier },
}: TreeNode): { kind: 'table' | 'identifier'; name: string }[] {
  return identifier ? [{ kind: identifier.includes('.') ? 'table' : 'identifier', name: identifier }] : [];
}

/** The text of a name or a string constant. */
function spelling({ attributes: { identifier, constant_value } }: TreeNode): string | undefined {
  return constant_value?.startsWith("'") ? unquote(constant_value) : identifier;
}
