import { Mismatch } from '../clickhouse/values/mismatch.ts';
import { trimQuery } from '../sql/statements.ts';
import { findPhrase, tokenize } from '../sql/tokens.ts';

/** The SQL, ready to go between brackets. Throws a `Mismatch` unless it is one SELECT. */
export function selectOf(written: string): string {
  const sql = trimQuery(written);
  const tokens = tokenize(sql);
  const first = tokens.find(({ text }) => text !== '(')?.text.toUpperCase();
  if (first === undefined) throw new Mismatch('the SQL is empty.', 'Write one SELECT.');
  const [semicolon] = findPhrase(tokens, ';');
  if (semicolon !== undefined) {
    throw new Mismatch(
      `the SQL has several statements: ${JSON.stringify(tokens[semicolon + 1]?.text)} follows a semicolon.`,
      'Keep one SELECT; settings go in its SETTINGS clause.',
    );
  }
  if (!['SELECT', 'WITH', 'FROM'].includes(first)) {
    throw new Mismatch(
      `the SQL starts with ${first}.`,
      'Write one SELECT. A mutation with @insert writes rows.',
    );
  }
  if (tokens.some(({ depth }) => depth < 0)) {
    throw new Mismatch(
      'the SQL closes a bracket that it never opened.',
      'Remove it, or add the opening one.',
    );
  }
  return sql;
}
