import { textOf } from '../sql/tokens.ts';
import { bracketed, rewrite } from './reveal.ts';
import type { Node } from './tree.ts';
import { findAll } from './walk.ts';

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

/** Has SQL take the time from an expression, in whatever spelling it asks for it. */
export function withClockAt(time: string, sql: string): string {
  return rewrite(sql, (tokens, at) => {
    const name = tokens[at]?.text ?? '';
    const valueAt = clockNamed(name)?.at;
    if (!valueAt) return undefined;
    if (tokens[at + 1]?.text !== '(') {
      // Without brackets, the short names are those of columns.
      return /^(now|today|yesterday)/i.test(name) ? undefined : { last: at, text: valueAt(time, '') };
    }
    const args = bracketed(tokens, at + 1);
    return { last: at + args.length + 2, text: valueAt(time, textOf(sql, args)) };
  });
}
