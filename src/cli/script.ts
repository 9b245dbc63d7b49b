import { OperatorError } from '../errors.ts';
import { splitStatements } from '../sql/statements.ts';
import {
  clauseFrom,
  findPhrase,
  nameOf,
  spells,
  splitAt,
  type Token,
  textOf,
  tokenize,
} from '../sql/tokens.ts';

export interface InsertedRows {
  readonly format: string;
  /** The statement up to its rows. */
  readonly head: string;
  readonly isEmpty: boolean;
  /** In CSV and the like, a quote, a dash or a semicolon is data, so the text must not be read as SQL. */
  readonly isRaw: boolean;
  /** Undefined unless the rows go straight into a table. `rest` is its SETTINGS and FORMAT clauses. */
  readonly target: { table: string; columns: string[] | undefined; rest: string } | undefined;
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
    target: targetOf(sql, tokens.slice(0, tokens.indexOf(format) + 1)),
  };
}

function targetOf(sql: string, head: readonly Token[]): InsertedRows['target'] {
  const start = spells(head, 2, 'TABLE') ? 3 : 2;
  const end = start + (head[start + 1]?.text === '.' ? 3 : 1);
  const listed = head[end]?.text === '(' ? clauseFrom(head, end + 1) : undefined;
  const rest = head.slice(listed ? end + listed.length + 2 : end);
  if (!/^(SETTINGS|FORMAT)$/i.test(rest[0]?.text ?? '') || findPhrase(rest, 'SELECT').length > 0)
    return undefined;
  const columns =
    listed && splitAt(listed, ',').map((name) => name.map((one) => nameOf(one) ?? one.text).join(''));
  return { table: textOf(sql, head.slice(start, end)), columns, rest: textOf(sql, rest) };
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
