import { clauseFrom, findPhrase, nameOf, splitAt, type Token, textOf, tokenize } from '../../sql/tokens.ts';

// These read SQL as ClickHouse prints it. There each clause starts a line, and in the canonical form every
// operator is a call and every column is qualified, so that equal expressions are equal texts.

/** What the canonical form calls a query's first table. */
const TABLE_ALIAS = '__table1';

export interface Clause {
  readonly keyword: string;
  readonly body: string;
}

export function clausesOf(printed: string): Clause[] {
  return printed.split(/\n(?=[A-Z])/).map((text) => {
    const keyword = /^(SELECT DISTINCT|[A-Z]+ BY|[A-Z]+)\b/.exec(text)?.[0] ?? '';
    return { keyword, body: text.slice(keyword.length).trim() };
  });
}

export function printClauses(clauses: readonly Clause[]): string {
  return clauses.map(({ keyword, body }) => `${keyword} ${body}`).join('\n');
}

export function bodyOf(clauses: readonly Clause[], keyword: string): string {
  return clauses.find((clause) => clause.keyword === keyword)?.body ?? '';
}

/** An item that was named by its position keeps its alias, though nothing refers to that. */
export function withoutAliases({ keyword, body }: Clause): Clause {
  if (!keyword.endsWith(' BY') && keyword !== 'LIMIT') return { keyword, body };
  const tokens = tokenize(body);
  const cut = (text: string, at: number): string =>
    text.slice(0, tokens[at - 1]?.end) + text.slice(tokens[at + 1]?.end);
  return { keyword, body: findPhrase(tokens, 'AS').reduceRight(cut, body) };
}

export function itemsOf(list: string): string[] {
  return splitAt(tokenize(list), ',').map((tokens) => textOf(list, tokens));
}

/** A column, or a call such as `quantile(0.9)(x)`. */
export interface Term {
  readonly text: string;
  readonly name: string;
  /** A call's last pair of brackets, without them. A column has none. */
  readonly args?: string;
  /** An aggregate's first pair of brackets, with them, if it has two. */
  readonly parameters?: string;
}

function termAt(sql: string, tokens: readonly Token[], index: number): Term | undefined {
  const [first, second, third] = tokens.slice(index, index + 3);
  if (first?.kind !== 'word') return undefined;
  if (first.text === TABLE_ALIAS && second?.text === '.') {
    return { text: sql.slice(first.start, third?.end), name: nameOf(third) ?? '' };
  }
  const brackets: string[] = [];
  let end = first.end;
  for (let open = index + 1; tokens[open]?.text === '(' && tokens[open]?.start === end; ) {
    const close = open + 1 + (tokens[open + 1]?.text === ')' ? 0 : clauseFrom(tokens, open + 1).length);
    brackets.push(sql.slice(end, tokens[close]?.end));
    end = tokens[close]?.end ?? sql.length;
    open = close + 1;
  }
  const args = brackets.pop()?.slice(1, -1);
  if (args === undefined) return undefined;
  return { text: sql.slice(first.start, end), name: first.text, args, parameters: brackets[0] };
}

/** Offers every term, outermost first. What is inside a replaced term is not offered. */
export function replaceTerms(sql: string, replace: (term: Term) => string | undefined): string {
  const tokens = tokenize(sql);
  let result = '';
  let copied = 0;
  for (const [index, { start }] of tokens.entries()) {
    const term = start >= copied ? termAt(sql, tokens, index) : undefined;
    const replacement = term && replace(term);
    if (!term || replacement === undefined) continue;
    result += sql.slice(copied, start) + replacement;
    copied = start + term.text.length;
  }
  return result + sql.slice(copied);
}

function termsIn(sql: string): Term[] {
  const terms: Term[] = [];
  replaceTerms(sql, (term) => void terms.push(term));
  return terms;
}

/** The outermost terms that pass a test, once each. */
export function outermost(sql: string, test: (term: Term) => boolean): Term[] {
  const found = new Map<string, Term>();
  replaceTerms(sql, (term) => (test(term) ? found.set(term.text, term) && '' : undefined));
  return [...found.values()];
}

export function columnsIn(sql: string): string[] {
  return termsIn(sql).flatMap(({ name, args }) => (args === undefined ? name : []));
}

export function functionsIn(sql: string): string[] {
  return termsIn(sql).flatMap(({ name, args }) => (args === undefined ? [] : name));
}

/** The call that makes up the whole of an expression, if one does. */
export function callOf(expression: string): { name: string; args: string[] } | undefined {
  const term = termAt(expression, tokenize(expression), 0);
  if (term?.text !== expression || term.args === undefined) return undefined;
  return { name: term.name, args: itemsOf(term.args) };
}

export function conjunctsOf(condition: string): string[] {
  const call = callOf(condition);
  if (call?.name === 'and') return call.args.flatMap(conjunctsOf);
  return condition ? [condition] : [];
}
