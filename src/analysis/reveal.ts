import {
  clauseFrom,
  nameOf,
  parameterOf,
  spells,
  splitAt,
  type Token,
  textOf,
  tokenize,
} from '../sql/tokens.ts';
import { settingClausesIn } from './settings.ts';

// EXPLAIN QUERY TREE leaves some things out. These rewrite SQL, without changing its meaning, so that it shows them.
// `read-nodes.ts` knows the wrappers by their marks, and takes them off again. The rewritten SQL is never run.

export const PARAMETER_MARK = 'livehouse parameter at ';
export const SUBQUERY_MARK = 'livehouse subquery';
export const ARGUMENT_MARK = 'livehouse_argument_';

const ENDS_TABLE =
  /^((PRE)?WHERE|GROUP|HAVING|WINDOW|QUALIFY|ORDER|LIMIT|OFFSET|SETTINGS|UNION|INTERSECT|EXCEPT|SELECT|ON|USING|JOIN|GLOBAL|INNER|LEFT|RIGHT|FULL|CROSS|PASTE|ARRAY|ALL|ANY|ASOF|SEMI|ANTI|[,)]|)$/i;

/** Offers each token in turn. `replace` may give other text for the tokens from there up to `last`. */
export function rewrite(
  sql: string,
  replace: (tokens: readonly Token[], at: number) => { last: number; text: string } | undefined,
): string {
  const tokens = tokenize(sql);
  let result = '';
  let copied = 0;
  for (const [at, { start }] of tokens.entries()) {
    const edit = start >= copied ? replace(tokens, at) : undefined;
    if (!edit) continue;
    result += `${sql.slice(copied, start)} ${edit.text}`;
    copied = tokens[edit.last]?.end ?? sql.length;
  }
  return result + sql.slice(copied);
}

/** The tokens between the bracket at `open` and the one that closes it. */
export function bracketed(tokens: readonly Token[], open: number): Token[] {
  return tokens[open + 1]?.text === ')' ? [] : clauseFrom(tokens, open + 1);
}

/** A parameter shows only as its value. So each use is put in a call that has the same value, and a mark. */
export function revealParameters(sql: string): string {
  const inSettings = new Set(settingClausesIn(sql).flatMap((item) => item.map(({ start }) => start)));
  return rewrite(sql, (tokens, at) => {
    const token = tokens[at] as Token;
    const isValue = token.kind === 'parameter' && parameterOf(token).type !== 'Identifier';
    if (!isValue || inSettings.has(token.start)) return undefined;
    return { last: at, text: `tupleElement(tuple(${token.text}, '${PARAMETER_MARK}${token.start}'), 1)` };
  });
}

/**
 * A parameterised view shows without its arguments, so a subquery that selects them is joined to it.
 * The query in `view()` shows unresolved, so it becomes a plain subquery.
 */
export function revealViews(sql: string, takesParameters: (name: string) => boolean): string {
  return rewrite(sql, (tokens, at) => {
    const open = at + (tokens[at + 1]?.text === '.' ? 3 : 1);
    if (tokens[open]?.text !== '(' || !startsTable(tokens, at)) return undefined;
    const name = tokens.slice(at, open).map((token) => nameOf(token) ?? token.text);
    const inside = bracketed(tokens, open);
    const last = open + inside.length + 1;
    const revealed = (part: readonly Token[]): string => revealViews(textOf(sql, part), takesParameters);
    if (name.join('') === 'view') {
      // Unlike a subquery, it does not see the WITH queries around it.
      const names = inside.map(nameOf);
      const isHidden = tokens
        .slice(0, at)
        .some((token, index) => names.includes(nameOf(token) ?? '') && namesWithQuery(tokens, index));
      return isHidden ? undefined : { last, text: `(${revealed(inside)})` };
    }
    if (!takesParameters(name.join(''))) return undefined;
    const args = splitAt(inside, ',').map(
      ([key, , ...value]) => `toString(${revealed(value)}) AS \`${ARGUMENT_MARK}${nameOf(key)}\``,
    );
    const call = textOf(sql, tokens.slice(at, last + 1));
    const alias = ENDS_TABLE.test(tokens[last + 1]?.text ?? '') ? ` AS ${tokens[open - 1]?.text}` : '';
    return {
      last,
      text: `(SELECT __view.* FROM (SELECT ${args}) AS __arguments, ${call} AS __view)${alias}`,
    };
  });
}

/** A scalar subquery that gives an array shows only as a hash. So a second one, which counts its rows, goes with it. */
export function revealScalars(sql: string): string {
  return rewrite(sql, (tokens, at) => {
    const isQuery = tokens[at]?.text === '(' && /^(SELECT|WITH)$/i.test(tokens[at + 1]?.text ?? '');
    if (!isQuery || !startsValue(tokens, at)) return undefined;
    const inside = bracketed(tokens, at);
    const query = textOf(sql, inside);
    const text = `tupleElement(tuple((${query}), '${SUBQUERY_MARK}', (SELECT count() FROM (${revealScalars(query)}))), 1)`;
    return { last: at + inside.length + 1, text };
  });
}

/** Whether a table is expected here: after FROM, after JOIN, or after a comma that follows one of them. */
export function startsTable(tokens: readonly Token[], at: number): boolean {
  const { depth } = tokens[at] as Token;
  const clause = tokens
    .slice(0, at)
    .findLastIndex(
      (token) =>
        token.depth < depth ||
        (token.depth === depth && /^(SELECT|FROM|JOIN|BY|WINDOW|WITH)$/i.test(token.text)),
    );
  const isInFrom =
    spells(tokens, clause, 'FROM') ||
    (spells(tokens, clause, 'JOIN') && !spells(tokens, clause - 1, 'ARRAY'));
  return isInFrom && (clause === at - 1 || tokens[at - 1]?.text === ',');
}

/** Whether the bracket here opens a value, rather than a table, a set or a part of a union. */
function startsValue(tokens: readonly Token[], at: number): boolean {
  const before = tokens[at - 1]?.text ?? 'UNION';
  if (before === '(') return startsValue(tokens, at - 1);
  const isOfUnion = /^(ALL|DISTINCT)$/i.test(before) && !spells(tokens, at - 2, 'SELECT');
  return (
    !isOfUnion &&
    !startsTable(tokens, at) &&
    !/^(AS|MATERIALIZED|IN|EXISTS|ANY|UNION|INTERSECT|EXCEPT)$/i.test(before)
  );
}

function namesWithQuery(tokens: readonly Token[], at: number): boolean {
  return spells(tokens, at + 1, 'AS (') || spells(tokens, at + 1, 'AS MATERIALIZED');
}
