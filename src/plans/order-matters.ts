import {
  clauseFrom,
  findPhrase,
  nameOf,
  selectItemsOf,
  splitAt,
  type Token,
  tokenize,
} from '../sql/tokens.ts';

const AFTER_ORDER = ['LIMIT', 'OFFSET', 'FETCH', 'SETTINGS', 'INTERPOLATE', 'UNION', 'EXCEPT', 'INTERSECT'];
const AFTER_TERM = ['ASC', 'ASCENDING', 'DESC', 'DESCENDING', 'NULLS', 'COLLATE', 'WITH FILL'];

function spelling(tokens: readonly Token[]): string {
  return tokens.map((token) => nameOf(token) ?? token.text).join(' ');
}

/**
 * Whether the SQL sorts by something that the `shown` columns do not hold. If it does not, the same rows in
 * another order can only be ties, or no order at all. In doubt it says true, which costs a message at worst.
 */
export function orderMatters(sql: string, columns: readonly string[], shown: readonly string[]): boolean {
  const tokens = tokenize(sql);
  const aliased = selectItemsOf(tokens).filter((item) => item.at(-2)?.text.toUpperCase() === 'AS');
  const aliases = new Map(aliased.map((item) => [spelling(item.slice(0, -2)), nameOf(item.at(-1))]));

  const isShown = (term: readonly Token[]): boolean => {
    const text = spelling(term);
    if (term[0]?.depth !== 0) return shown.includes(text) && ![...aliases.values()].includes(text);
    if (text.toUpperCase() === 'ALL') return columns.every((column) => shown.includes(column));
    const names = [text, aliases.get(text), columns[Number(text) - 1], text.replaceAll(' ', '')];
    return shown.some((column) => names.includes(column));
  };
  return decidingSorts(tokens).some((index) =>
    splitAt(clauseFrom(tokens, index + 2, AFTER_ORDER), ',').some(
      (term) => !isShown(clauseFrom(term, 0, AFTER_TERM)),
    ),
  );
}

/** Where the ORDER BY clauses are that can set the result's order: a subquery's shows unless rows are regrouped. */
function decidingSorts(tokens: readonly Token[]): number[] {
  const outer = findPhrase(tokens, 'ORDER BY', 0);
  if (outer.length > 0 || findPhrase(tokens, 'GROUP BY', 0).length > 0) return outer;
  return findPhrase(tokens, 'ORDER BY').filter((index) => {
    const { depth } = tokens[index] as Token;
    const opening = tokens.slice(0, index).findLastIndex((token) => token.depth < depth);
    return (
      /^(FROM|AS|ALL|\()$/i.test(tokens[opening - 1]?.text ?? '(') &&
      /^(SELECT|WITH)$/i.test(tokens[opening + 1]?.text ?? '')
    );
  });
}
