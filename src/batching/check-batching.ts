import type { Report } from '../catalog/problems.ts';
import type { Database } from '../clickhouse/database.ts';
import { placeInSql } from '../plans/parameters.ts';
import type { QueryPlan } from '../plans/plan.ts';
import { descendants, readQueryTree, type TreeNode, under } from '../sql/query-tree.ts';
import { findPhrase, linesBefore, parameterOf, type Token, tokenize } from '../sql/tokens.ts';
import { columnNamesOf } from './expressions.ts';
import { type Refusal, refusalsFor } from './refusals.ts';
import { Refused, Separation } from './separation.ts';
import { readViewTrees } from './views.ts';

/**
 * Reports SQL in which a value of the array `parameter` might get other rows in a batch than alone.
 * It is for `batchBy` views and for lookups.
 */
export async function checkBatching(
  database: Database,
  plan: QueryPlan,
  parameter: string,
  report: Report,
): Promise<void> {
  const { sql, definition, sources } = plan;
  const tokens = tokenize(sql);
  const uses = tokens.filter((token) => token.kind === 'parameter' && parameterOf(token).name === parameter);
  // One for each way to fill the Identifier parameters, which may name any column.
  for (const { params } of sources.statements.filter((statement) => statement.sql === sql)) {
    const tree = await readQueryTree(database, { sql: labelUses(sql, uses), params });
    const refusal = refusalOf(
      tree,
      await readViewTrees(database, tree),
      tokens,
      uses,
      plan.keyColumns[0] as string,
      parameter,
    );
    if (!refusal) continue;
    const { message, mend, phrase, use = uses[0] } = refusal;
    const culprit = (phrase && tokens[findPhrase(tokens, phrase).at(-1) ?? -1]) || use;
    const place = placeInSql(definition, linesBefore(sql, culprit?.start ?? 0));
    return report({ place, message: `${definition.name}: ${message}`, mend });
  }
}

function refusalOf(
  tree: TreeNode,
  views: ReadonlyMap<TreeNode, TreeNode>,
  tokens: readonly Token[],
  uses: readonly Token[],
  column: string,
  parameter: string,
): (Refusal & { readonly use?: Token }) | undefined {
  const refusals = refusalsFor(column, parameter);
  const interpolates = findPhrase(tokens, 'INTERPOLATE').length > 0;
  const separation = new Separation((node) => useOf(node) !== undefined, refusals, interpolates);
  try {
    // ClickHouse moves the filter into a view, so what is refused before the filter is refused there too.
    for (const view of views.values()) separation.ownersOf(view);
    const owners = separation.ownersOf(tree);
    const nodes = descendants(tree);
    // A use that the tree does not show has gone into a view's parameter, where it could do anything.
    const use = uses.find((_, index) => {
      const shown = nodes.filter((node) => useOf(node) === index);
      return shown.length === 0 || shown.some((node) => !separation.filters.has(node));
    });
    if (use) return { ...refusals.misplaced, use };
    return owners.includes(columnNamesOf(tree).indexOf(column)) ? undefined : refusals.notReturned;
  } catch (error) {
    if (error instanceof Refused) return error.refusal;
    throw error;
  }
}

/** The tree shows only a parameter's value. So each use is wrapped in a call that has the same value, and a label. */
function labelUses(sql: string, uses: readonly Token[]): string {
  return uses.reduceRight(
    (text, use, index) =>
      `${text.slice(0, use.start)}arraySlice(${use.text}, 1, length('livehouse use ${index}'))${text.slice(use.end)}`,
    sql,
  );
}

/** Which of the labelled uses this node is. */
function useOf(node: TreeNode): number | undefined {
  const [call] = node.label === 'CONSTANT' ? under(node, 'EXPRESSION') : [];
  const length = call?.attributes.function_name === 'arraySlice' ? under(call, 'ARGUMENTS')[2] : undefined;
  const label = length && descendants(length).at(-1)?.attributes.constant_value;
  const index = /^'livehouse use (\d+)'$/.exec(label ?? '')?.[1];
  return index === undefined ? undefined : Number(index);
}
