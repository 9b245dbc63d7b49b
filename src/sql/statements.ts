import { findPhrase, linesBefore, spells, splitAt, type Token, textOf, tokenize } from './tokens.ts';

/** A script's statements, without semicolons or surrounding comments, each with its first line from 1. */
export function splitStatements(script: string): { sql: string; line: number }[] {
  let line = 1;
  let counted = 0;
  return splitAt(tokenize(script), ';').map((tokens) => {
    const start = tokens[0]?.start ?? 0;
    line += linesBefore(script.slice(counted, start), start);
    counted = start;
    return { sql: textOf(script, tokens), line };
  });
}

/**
 * Drops the FORMAT clause and any closing semicolons and comments, so that the query can go between brackets.
 * What comes before the query stays, and so do its line numbers.
 */
export function trimQuery(sql: string): string {
  const all = tokenize(sql);
  const tokens = all.slice(0, all.findLastIndex(({ text }) => text !== ';') + 1);
  const format = findPhrase(tokens, 'FORMAT', 0).findLast((index) => startsFormat(tokens, index));
  if (format === undefined) return sql.slice(0, tokens.at(-1)?.end ?? 0);
  return `${sql.slice(0, tokens[format - 1]?.end)} ${textOf(sql, tokens.slice(format + 2))}`.trimEnd();
}

/** `format` is also a fine name for a column or a table, as in `ORDER BY format DESC`. */
function startsFormat(tokens: readonly Token[], index: number): boolean {
  const name = tokens[index + 1];
  return (
    name?.kind === 'word' &&
    !/^(ASC|DESC|ASCENDING|DESCENDING|FINAL|END)$/i.test(name.text) &&
    !/^(SELECT|FROM|JOIN|AS|[,.])$/i.test(tokens[index - 1]?.text ?? ',') &&
    (index + 2 === tokens.length || spells(tokens, index + 2, 'SETTINGS'))
  );
}

/** Parts a trimmed query from its closing SETTINGS clause, which is empty if it has none. */
export function splitSettings(sql: string): { query: string; settings: string } {
  const tokens = tokenize(sql);
  const index = findPhrase(tokens, 'SETTINGS', 0).findLast((at) => tokens[at + 2]?.text === '=');
  const clause = index === undefined ? [] : tokens.slice(index);
  if (index === undefined || findPhrase(clause, 'SELECT').length > 0) return { query: sql, settings: '' };
  return { query: textOf(sql, tokens.slice(0, index)), settings: textOf(sql, clause) };
}
