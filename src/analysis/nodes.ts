import type { Bound } from '../clickhouse/database.ts';
import { quoteString } from '../sql/quote.ts';
import type { Call, Constant, Expression, Unknown } from './tree.ts';

export function call(name: string, args: readonly Expression[]): Call {
  return { kind: 'call', name, role: 'ordinary', type: '', parameters: [], args, partitionBy: [], frame: [] };
}

export function stringOf(text: string): Constant {
  return { kind: 'constant', type: 'String', value: quoteString(text) };
}

export function unknown(within: string, reason: string, children: readonly Expression[] = []): Unknown {
  return { kind: 'unknown', id: '', within, reason, children };
}

/** The value that an expression had when the statement was read, if it is constant. */
export function knownValueOf(node: Expression | undefined): Bound | undefined {
  return node && 'value' in node ? node.value : undefined;
}
