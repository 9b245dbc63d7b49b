import { quoteIdentifier, quoteString } from '../sql/quote.ts';
import type { Expression } from './tree.ts';

/** What printed SQL calls the source with this `id`. */
export function aliasOf(id: string): string {
  return `__table${id}`;
}

/**
 * An expression as SQL. Within one statement, equal texts mean equal expressions, so proofs compare by it too.
 * `replace` may give other SQL for any node, outermost first. Subqueries and constants without a value are
 * only hinted at, in a way that ClickHouse refuses.
 */
export function print(node: Expression, replace?: (node: Expression) => string | undefined): string {
  const list = (nodes: readonly Expression[]): string =>
    `(${nodes.map((one) => print(one, replace)).join(', ')})`;
  const replacement = replace?.(node);
  if (replacement !== undefined) return replacement;
  switch (node.kind) {
    case 'column':
      return `${aliasOf(node.source)}.${quoteIdentifier(node.name)}`;
    case 'variable':
      return node.name;
    case 'parameter':
      return `{${node.name}:${node.type}}`;
    case 'constant':
      if (node.value === undefined) return `<constant ${node.type}>`;
      // The cast keeps the type, and keeps a number from being taken for the position of a column.
      return node.type === 'String' ? node.value : `_CAST(${node.value}, ${quoteString(node.type)})`;
    case 'lambda':
      return `(${node.variables.join(', ')}) -> ${print(node.body, replace)}`;
    case 'call': {
      const frame = node.frame.map((one) => print(one, replace));
      const partition =
        node.partitionBy.length > 0 ? `PARTITION BY ${list(node.partitionBy).slice(1, -1)} ` : '';
      const window =
        node.role === 'window'
          ? ` OVER (${partition}${node.frameSql?.replace(/\?/g, () => frame.shift() ?? '')})`
          : '';
      return `${node.name}${node.parameters.length > 0 ? list(node.parameters) : ''}${list(node.args)}${window}`;
    }
    default:
      return `<${node.kind} ${node.id}>`;
  }
}

/** The printed form of a source's column, as the query around the source sees it. */
export function printColumn(source: string, name: string): string {
  return print({ kind: 'column', source, name, type: '', definition: [] });
}
