import { unquote } from '../sql/quote.ts';
import { clauseFrom, findPhrase, nameOf, splitAt, type Token, textOf, tokenize } from '../sql/tokens.ts';

export interface Setting {
  readonly name: string;
  /** Without quotes, and with `true` and `false` as 1 and 0. */
  readonly value: string;
  /** Where it is written in the SQL. */
  readonly offset: number;
}

const AFTER_SETTINGS = ['UNION', 'INTERSECT', 'EXCEPT'];

/** The tokens of each `name = value`. The query tree will not do: it drops some settings, and rewrites others. */
export function settingClausesIn(sql: string): Token[][] {
  const tokens = tokenize(sql);
  // The word may also be the name of a column or a table.
  const isClause = (at: number): boolean =>
    tokens[at + 2]?.text === '=' || !/^(SELECT|FROM|JOIN|BY|AS|[,.(])$/i.test(tokens[at - 1]?.text ?? ',');
  return findPhrase(tokens, 'SETTINGS')
    .filter(isClause)
    .flatMap((at) => splitAt(clauseFrom(tokens, at, AFTER_SETTINGS).slice(1), ','))
    .filter(([name, sign]) => nameOf(name) !== undefined && (sign?.text ?? '=') === '=');
}

export function settingsIn(sql: string): Setting[] {
  return settingClausesIn(sql).map(([name, , ...tokens]) => {
    const text = tokens[0]?.kind === 'string' ? unquote(tokens[0].text) : textOf(sql, tokens) || '1';
    const value = text.replace(/^true$/i, '1').replace(/^false$/i, '0');
    return { name: nameOf(name) as string, value, offset: name?.start ?? 0 };
  });
}
