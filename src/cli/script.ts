import { OperatorError } from '../errors.ts';
import { splitStatements } from '../sql/statements.ts';
import { findPhrase, spells, tokenize } from '../sql/tokens.ts';

export interface InsertedRows {
  readonly format: string;
  /** The statement up to its rows. */
  readonly head: string;
  readonly isEmpty: boolean;
  /** In CSV and the like, a quote, a dash or a semicolon is data, so the text must not be read as SQL. */
  readonly isRaw: boolean;
}

/** The rows that follow the first statement, if that is an `INSERT ... VALUES` or `INSERT ... FORMAT name`. */
export function insertedRows(sql: string): InsertedRows | undefined {
  const tokens = tokenize(sql);
  if (!spells(tokens, 0, 'INSERT')) return undefined;
  // After SELECT, FORMAT can be a column's name. Only input() reads rows there.
  const mark = findPhrase(tokens, 'INPUT (').length > 0 ? /^(FORMAT|;)$/i : /^(FORMAT|VALUES|SELECT|;)$/i;
  const index = tokens.findIndex(({ text, depth }) => depth === 0 && mark.test(text));
  const format = spells(tokens, index, 'FORMAT')
    ? tokens[index + 1]
    : spells(tokens, index, 'VALUES') && tokens[index];
  if (!format) return undefined;
  return {
    format: format.text,
    head: sql.slice(0, format.end),
    isEmpty: /^[\s;]*$/.test(sql.slice(format.end)),
    isRaw: !/^(VALUES$|JSON)/i.test(format.text),
  };
}

/** Splits a script. `source` names it in a refusal. */
export function statementsOf(script: string, source: string): { sql: string; line: number }[] {
  const statements = splitStatements(script);
  for (const { sql, line } of statements) {
    const rows = insertedRows(sql);
    if (!rows?.isRaw) continue;
    throw new OperatorError(
      `${source}:${line}: A script cannot hold rows in ${rows.format}.\n  Write VALUES, or load them with: livehouse sql "${rows.head}" < FILE`,
    );
  }
  return statements;
}
