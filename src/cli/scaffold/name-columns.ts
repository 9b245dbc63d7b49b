import { fold } from '../../plans/match-name.ts';
import { quoteIdentifier } from '../../sql/quote.ts';
import { splitSettings } from '../../sql/statements.ts';
import { nameOf, selectItemsOf, spells, type Token, tokenize } from '../../sql/tokens.ts';

export function isGraphQLName(name: string): boolean {
  return /^(?!__)[a-z_]\w*$/i.test(name);
}

/** `shop_id`, `ShopID` and `sum(amount)` give `shopId`, `shopId` and `sumAmount`. Empty if no name results. */
export function camelCase(text: string): string {
  const words = text.match(/[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+/g) ?? [];
  const name = words
    .map((word, index) => (index > 0 ? capitalise(word.toLowerCase()) : word.toLowerCase()))
    .join('');
  return isGraphQLName(name) ? name : '';
}

export function capitalise(name: string): string {
  return name.charAt(0).toUpperCase() + name.slice(1);
}

/** Hands out names that differ from the `taken` ones and from each other, even in case and underscores. */
export function namer(taken: readonly string[] = []): (wish: string) => string {
  const used = new Set(taken.map(fold));
  return (wish) => {
    let name = wish || 'column';
    for (let count = 2; used.has(fold(name)); count++) name = `${wish || 'column'}${count}`;
    used.add(fold(name));
    return name;
  };
}

/** Whether a select item is surely one expression without a name. */
function isUnnamed(item: readonly Token[]): boolean {
  const top = item.filter(({ depth }) => depth === 0);
  const isMany = top.some(
    ({ text }, index) =>
      /^(COLUMNS|APPLY|EXCEPT|REPLACE|untuple)$/i.test(text) || (text === '*' && index === top.length - 1),
  );
  const endsInName = nameOf(item.at(-1)) !== undefined && !/^[-+*/%<>=|!]+$/.test(item.at(-2)?.text ?? '');
  return !isMany && !endsInName;
}

/** Adds `AS name` to the expressions that the query selects, leaving the rest of it as it is written. */
export function aliasExpressions(sql: string): string {
  const tokens = tokenize(sql);
  // An alias would hide any column of its name.
  const fresh = namer(
    tokens.flatMap((token, at) => (spells(tokens, at + 1, '(') ? [] : (nameOf(token) ?? []))),
  );
  const items = selectItemsOf(tokens);
  const aliases = items.filter(isUnnamed).map((item) => {
    const words = item.flatMap((token) => nameOf(token) ?? []);
    return { end: item.at(-1)?.end, name: fresh(camelCase(words.slice(0, 3).join(' '))) };
  });
  // ClickHouse allows a comma after the last item only while that has no alias.
  const after = tokens[tokens.indexOf(items.at(-1)?.at(-1) as Token) + 1];
  return aliases.reduceRight(
    (text, { end, name }) => `${text.slice(0, end)} AS ${name}${text.slice(end)}`,
    after?.text === ',' ? sql.slice(0, after.start) + sql.slice(after.end) : sql,
  );
}

/** The field that a column or tuple element fills under its own name, if there is one. */
export function fieldNameOf(name: string, siblings: readonly string[]): string | undefined {
  const camel = camelCase(name);
  const isSure =
    fold(camel) === fold(name) && siblings.every((other) => other === name || fold(other) !== fold(name));
  return camel && isSure ? camel : isGraphQLName(name) ? name : undefined;
}

/** Puts the query inside one that renames the columns that no field could match, if it has any. */
export function renameColumns(sql: string, columns: readonly string[]): string {
  const usable = columns.filter((column) => fieldNameOf(column, columns));
  if (usable.length === columns.length) return sql;
  const fresh = namer(usable);
  const items = columns.map(
    (column) => quoteIdentifier(column) + (usable.includes(column) ? '' : ` AS ${fresh(camelCase(column))}`),
  );
  const { query, settings } = splitSettings(sql);
  return `SELECT ${items.join(', ')} FROM (\n${query}\n) ${settings}`.trimEnd();
}
