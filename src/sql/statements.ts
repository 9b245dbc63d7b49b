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
 * Rewrites a query so that it can go between brackets, where ClickHouse takes no FORMAT clause, no closing
 * semicolon, comma or comment, and no SETTINGS after a bracketed query. Its line numbers stay as they are.
 */
export function trimQuery(sql: string): string {
  const trimmed = dropFormat(sql);
  const { query, settings } = splitSettings(trimmed);
  const tokens = tokenize(query);
  if (!settings) return tokens.at(-1)?.text === ',' ? query.slice(0, -1) : query;
  return endsInBracketedQuery(tokens) ? `SELECT * FROM (${query})${trimmed.slice(query.length)}` : trimmed;
}

function dropFormat(sql: string): string {
  const all = tokenize(sql);
  const tokens = all.slice(0, all.findLastIndex(({ text }) => text !== ';') + 1);
  const format = findPhrase(tokens, 'FORMAT', 0).findLast((index) => startsFormat(tokens, index));
  if (format === undefined) return sql.slice(0, tokens.at(-1)?.end ?? 0);
  const [before, after] = [sql.slice(0, tokens[format - 1]?.end), tokens.slice(format + 2)];
  if (after.length === 0) return before;
  // There may be settings on both sides of the FORMAT clause.
  return splitSettings(before).settings
    ? `${before}, ${textOf(sql, after.slice(1))}`
    : `${before} ${textOf(sql, after)}`;
}

/** `format` and `settings` are also fine names for a column or a table, as in `ORDER BY format DESC`. */
function startsClause(tokens: readonly Token[], index: number): boolean {
  const name = tokens[index + 1];
  return (
    name?.kind === 'word' &&
    !/^(ASC|DESC|ASCENDING|DESCENDING|FINAL|END)$/i.test(name.text) &&
    !/^(SELECT|FROM|JOIN|AS|[,.])$/i.test(tokens[index - 1]?.text ?? ',')
  );
}

function startsFormat(tokens: readonly Token[], index: number): boolean {
  return (
    startsClause(tokens, index) && (index + 2 === tokens.length || spells(tokens, index + 2, 'SETTINGS'))
  );
}

/** A setting that is named without a value is switched on. */
function startsSettings(tokens: readonly Token[], index: number): boolean {
  const next = tokens[index + 2]?.text ?? ',';
  return next === '=' || (next === ',' && startsClause(tokens, index));
}

function endsInBracketedQuery(tokens: readonly Token[]): boolean {
  const open = findPhrase(tokens, '(', 0).at(-1);
  if (open === undefined || tokens.at(-1)?.text !== ')') return false;
  const first = tokens.slice(open).find(({ text }) => text !== '(');
  return (
    /^(UNION|INTERSECT|EXCEPT|ALL|DISTINCT|)$/i.test(tokens[open - 1]?.text ?? '') &&
    /^(SELECT|WITH|FROM)$/i.test(first?.text ?? '')
  );
}

/** Parts a trimmed query from its closing SETTINGS clause, which is empty if it has none. */
export function splitSettings(sql: string): { query: string; settings: string } {
  const tokens = tokenize(sql);
  const index = findPhrase(tokens, 'SETTINGS', 0).findLast((at) => startsSettings(tokens, at));
  const clause = index === undefined ? [] : tokens.slice(index);
  const isClosing = ['SELECT', 'FROM'].every((word) => findPhrase(clause, word).length === 0);
  if (index === undefined || !isClosing) return { query: sql, settings: '' };
  return { query: sql.slice(0, tokens[index - 1]?.end ?? 0), settings: textOf(sql, clause) };
}
