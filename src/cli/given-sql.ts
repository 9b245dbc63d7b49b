import { text } from 'node:stream/consumers';
import { OperatorError } from '../errors.ts';

/** The SQL of a command: its argument, or else its standard input. */
export async function givenSql(argument: string | undefined): Promise<string> {
  const sql = argument ?? (process.stdin.isTTY ? '' : await text(process.stdin));
  if (!sql.trim()) throw new OperatorError('Give the SQL in quotes as an argument, or on standard input.');
  // In a file whose lines end in CR alone, ClickHouse would take all that follows `--` for a comment.
  return argument !== undefined || sql.includes('\n') ? sql : sql.replaceAll('\r', '\n');
}
