import { descendants, type TreeNode, under } from '../sql/query-tree.ts';

const DEFINING = ['source_id', 'column_name', 'function_name', 'constant_value'];

export function isQuery({ label }: TreeNode): boolean {
  return label === 'QUERY' || label === 'UNION';
}

/** The same for two nodes that are the same expression. */
export function signatureOf({ label, attributes, children }: TreeNode): string {
  const facts = DEFINING.flatMap((name) => attributes[name] ?? []);
  return JSON.stringify([label, ...facts]) + (label === 'COLUMN' ? '' : `(${children.map(signatureOf)})`);
}

/** The signature of a table's or subquery's column, as the query around it sees it. */
export function columnSignature(source: TreeNode, name: string): string {
  return signatureOf({
    label: 'COLUMN',
    attributes: { source_id: source.attributes.id, column_name: name },
    children: [],
  });
}

/** The names of a query's columns. Each is printed with its type, and both may hold spaces. */
export function columnNamesOf(query: TreeNode): string[] {
  const [first] = under(query, 'QUERIES');
  if (first) return columnNamesOf(first);
  const lines = under(query, 'PROJECTION COLUMNS');
  return under(query, 'PROJECTION').map(({ attributes }, index) => {
    const type = attributes.result_type ?? attributes.constant_value_type;
    return lines[index]?.label.slice(0, -` ${type}`.length) ?? '';
  });
}

/** The conditions that are joined by AND. Sample parameters may have folded them into a constant. */
export function conjunctsOf(node: TreeNode): TreeNode[] {
  const [unfolded] = node.label === 'CONSTANT' ? under(node, 'EXPRESSION') : [];
  if (unfolded) return conjunctsOf(unfolded);
  return node.attributes.function_name === 'and' ? under(node, 'ARGUMENTS').flatMap(conjunctsOf) : [node];
}

/** The pairs of expressions that a condition, or a USING list, holds equal. */
export function equalitiesOf(conditions: readonly TreeNode[]): string[][] {
  return conditions.flatMap(conjunctsOf).flatMap((node) => {
    if (node.attributes.function_name === 'equals') return [under(node, 'ARGUMENTS').map(signatureOf)];
    const using = node.label === 'COLUMN' ? under(node, 'EXPRESSION') : [];
    return using.length === 2 ? [using.map(signatureOf)] : [];
  });
}

/** The calls in a query's own clauses, without those of its subqueries. */
export function callsOf(query: TreeNode): TreeNode[] {
  return descendants(query, isQuery).filter(({ label }) => label === 'FUNCTION');
}

export function isAggregating(query: TreeNode): boolean {
  const calls = callsOf(query);
  return (
    under(query, 'GROUP BY').length > 0 ||
    calls.some(({ attributes }) => attributes.function_type === 'aggregate')
  );
}

/** The sides of a join, or the one source of an ARRAY JOIN. A table or subquery has none. */
export function sidesOf({ children }: TreeNode): TreeNode[] {
  return children.filter(({ label }) => label.endsWith('TABLE EXPRESSION')).flatMap((side) => side.children);
}
