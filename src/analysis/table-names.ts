import { ClientError } from '../errors.ts';

const LONGEST_NAME = 1000;

/** Reads `table` or `database.table` as people type it, quoted or not. Gives undefined for junk. */
export function readTableName(text: string): string | undefined {
  if (text.length > LONGEST_NAME) return undefined;
  const name = text.trim().replace(/[`"]/g, '');
  return /^\P{Cc}+$/u.test(name) ? name : undefined;
}

export function requireTableName(text: string): string {
  const name = readTableName(text);
  if (!name) throw new ClientError('BAD_USER_INPUT', 'Name a table as "table" or "database.table".');
  return name;
}

/** The names that a `database.table` answers to. A bare name stands for that table in every database. */
export function namesOf(table: string): [qualified: string, bare: string] {
  return [table, table.slice(table.indexOf('.') + 1)];
}
