import { Lineage } from '../analysis/lineage.ts';
import { readTableName } from '../analysis/table-names.ts';
import type { Database } from '../clickhouse/database.ts';
import { parametersIn } from '../plans/parameters.ts';
import { descendants, readQueryTree, type TreeNode } from '../sql/query-tree.ts';

/** A query tree stops at an ordinary view. This gives the tree of each one without parameters that it reads, at any depth. */
export async function readViewTrees(database: Database, tree: TreeNode): Promise<Map<TreeNode, TreeNode>> {
  const lineage = await Lineage.read(database);
  const views = new Map<TreeNode, TreeNode>();
  const trees = [tree];
  for (const outer of trees) {
    for (const node of descendants(outer)) {
      const table = lineage.find(readTableName(node.attributes.table_name ?? '') ?? '');
      if (table?.engine !== 'View' || parametersIn(table.select).length > 0) continue;
      const inner = await readQueryTree(database, { sql: table.select });
      views.set(node, inner);
      trees.push(inner);
    }
  }
  return views;
}
