import { textOf } from '../sql/tokens.ts';
import { print } from './print.ts';
import { bracketed, rewrite } from './reveal.ts';
import type { Call, Expression, Node } from './tree.ts';
import { findAll, nodesOf } from './walk.ts';

/** An expression that reads no row, so that ClickHouse can work it out by itself. */
export interface Constant {
  readonly sql: string;
  /** For people. */
  readonly label: string;
  readonly parameters: readonly string[];
  readonly readsClock: boolean;
}

interface Clock {
  /** Its name in the tree, then its other spellings. */
  readonly names: readonly [string, ...string[]];
  /** It changes only at midnight. */
  readonly isDaily?: boolean;
  /** Its value at a given DateTime64, as SQL. */
  readonly at?: (time: string, args: string) => string;
}

const CLOCKS: readonly Clock[] = [
  {
    names: ['now', 'current_timestamp', 'localtimestamp'],
    at: (time, zone) => `toDateTime(${time}${zone && `, ${zone}`})`,
  },
  { names: ['now64'], at: (time, args) => `toDateTime64(${time}, ${args || 3})` },
  { names: ['today', 'current_date', 'curdate'], isDaily: true, at: (time) => `toDate(${time})` },
  { names: ['yesterday'], isDaily: true, at: (time) => `minus(toDate(${time}), 1)` },
  { names: ['nowInBlock'] },
  { names: ['nowInBlock64'] },
  { names: ['UTCTimestamp', 'UTC_timestamp'] },
  { names: ['localtime'] },
];

const BY_NAME = new Map(CLOCKS.flatMap((clock) => clock.names.map((name) => [name.toLowerCase(), clock])));

/** The function that reads the time under this name, in any spelling. */
export function clockNamed(name: string): Clock | undefined {
  return BY_NAME.get(name.toLowerCase());
}

/** Whether the time is read, other than as today's date. */
export function readsClock(nodes: readonly Node[]): boolean {
  return findAll('call', nodes).some(({ name }) => clockNamed(name) && !clockNamed(name)?.isDaily);
}

/** Whether each reading of the time can be replaced with another time. */
export function isPredictable(nodes: readonly Node[]): boolean {
  return findAll('call', nodes).every(
    (call) => !clockNamed(call.name) || (clockNamed(call.name)?.at && isConstant(call)),
  );
}

/** Whether an expression reads no row and no table, and can be written back as SQL. */
export function isConstant(expression: Node): boolean {
  return nodesOf([expression], (node) => node.kind !== 'call').every((node) => {
    if (node.kind === 'call') return node.role === 'ordinary' && !node.reads && node.name !== 'arrayJoin';
    return node.kind === 'parameter' || (node.kind === 'constant' && node.value !== undefined);
  });
}

export function constantOf(expression: Expression): Constant {
  const parameters = [...new Set(findAll('parameter', [expression]).map(({ name }) => name))];
  return {
    sql: print(expression),
    label: print(expression, (node) => (node.kind === 'constant' ? node.value : undefined)),
    parameters,
    readsClock: hasClock(expression),
  };
}

/** The outermost expressions that read the clock and no row. */
export function clockConstantsIn(nodes: readonly Node[]): Call[] {
  const isOutermost = (node: Node): boolean =>
    node.kind === 'call' && (isConstant(node) || clockNamed(node.name) !== undefined);
  return findAll('call', nodes, isOutermost).filter((call) => isOutermost(call) && hasClock(call));
}

export function hasClock(expression: Expression): boolean {
  return findAll('call', [expression]).some(({ name }) => clockNamed(name));
}

/** Whether a word reads the time even without brackets, unless a column has that name. */
export function isBareClock(word: string): boolean {
  return clockNamed(word) !== undefined && !/^(now|today|yesterday)/i.test(word);
}

/** Has SQL take the time from an expression, in whatever spelling it asks for it. */
export function withClockAt(time: string, sql: string): string {
  return rewrite(sql, (tokens, at) => {
    const name = tokens[at]?.text ?? '';
    const valueAt = clockNamed(name)?.at;
    if (!valueAt) return undefined;
    if (tokens[at + 1]?.text !== '(')
      return isBareClock(name) ? { last: at, text: valueAt(time, '') } : undefined;
    const args = bracketed(tokens, at + 1);
    return { last: at + args.length + 2, text: valueAt(time, textOf(sql, args)) };
  });
}
