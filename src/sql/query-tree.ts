import type { Database, Statement } from '../clickhouse/database.ts';

/** One line of `EXPLAIN QUERY TREE`, with the lines indented under it. */
export interface TreeNode {
  /** A node's kind (`QUERY`, `TABLE`, `FUNCTION`, `COLUMN`), or a heading as printed (`GROUP BY`). */
  readonly label: string;
  /** Such as `id`, `table_name` or `function_name`. A heading has none. */
  readonly attributes: Readonly<Record<string, string | undefined>>;
  readonly children: TreeNode[];
}

/**
 * The query as ClickHouse understands it, before any optimising: names, positions and `*` resolved, operators as
 * calls. With no passes it is only parsed.
 */
export async function readQueryTree(
  database: Database,
  { sql, params }: Statement,
  passes: 0 | 1 = 1,
): Promise<TreeNode> {
  const lines = await database.rows<[string]>({
    sql: `EXPLAIN QUERY TREE passes = ${passes} ${sql}`,
    params,
  });
  const open: TreeNode[] = [];
  for (const [line] of lines) {
    const text = line.trimStart();
    if (!text) continue;
    const depth = (line.length - text.length) / 2;
    const node = parseLine(text);
    open[depth - 1]?.children.push(node);
    if (depth > 0 || open.length === 0) open[depth] = node;
  }
  return open[0] as TreeNode;
}

function parseLine(text: string): TreeNode {
  const [, label, rest] = /^([A-Z_ ]+) (id: \d.*)$/s.exec(text) ?? [];
  if (!label || !rest) return { label: text, attributes: {}, children: [] };
  const pairs = rest.split(/, (?=[a-z_]+: )/).map((pair) => pair.split(/: (.*)/s));
  return { label, attributes: Object.fromEntries(pairs), children: [] };
}

/** The nodes under one of a node's headings, such as `WHERE` or `ARGUMENTS`, with a `LIST` unwrapped. */
export function under(node: TreeNode, heading: string): TreeNode[] {
  const nodes = node.children.find(({ label }) => label === heading)?.children ?? [];
  return nodes[0]?.label === 'LIST' ? nodes[0].children : nodes;
}

/** The node and all below it, parents first. What is below a node that `stopAt` accepts is left out. */
export function descendants(node: TreeNode, stopAt?: (node: TreeNode) => boolean): TreeNode[] {
  return [node, ...node.children.flatMap((child) => (stopAt?.(child) ? child : descendants(child, stopAt)))];
}
