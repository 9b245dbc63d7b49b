import { clauseFrom, nameOf, splitAt, type Token, textOf, tokenize } from './tokens.ts';

// These take SQL as ClickHouse's `formatQuery` prints it. There a word in capitals is a keyword, and never a name.

/** One SELECT within a statement, without its WITH clause. */
export interface Select {
  readonly tokens: readonly Token[];
  /** The items of its own WITH clause, as SQL. Empty if it has none. */
  readonly own: string;
  /** The same for each query around it, outermost first. An item that it is itself part of is left out. */
  readonly outer: readonly string[];
}

const CLAUSES =
  /^(SELECT|FROM|PREWHERE|WHERE|GROUP|HAVING|WINDOW|QUALIFY|ORDER|LIMIT|OFFSET|FETCH|SETTINGS)$/;

/** Each SELECT comes before those within it. */
export function selectsIn(sql: string): Select[] {
  const found: Select[] = [];
  const listOf = (items: readonly Token[][]): string => items.map((item) => textOf(sql, item)).join(', ');

  function visit(tokens: readonly Token[], outer: readonly string[]): void {
    let first: Token[][] | undefined;
    for (const member of membersOf(tokens)) {
      const at = member.findIndex(({ text, depth }) => text === 'SELECT' && depth === member[0]?.depth);
      const written = at > 0 ? splitAt(member.slice(1, at), ',') : [];
      // The WITH of a union's first SELECT holds for the others too.
      const items = [...(first ?? []), ...written];
      first ??= written;
      const within = (except?: Token[]): string[] =>
        [...outer, listOf(items.filter((item) => item !== except))].filter(Boolean);
      if (at >= 0) found.push({ tokens: member.slice(at), own: listOf(items), outer });
      visitBrackets(member.slice(Math.max(at, 0)), within());
      for (const item of written) visitBrackets(item, within(item));
    }
  }

  function visitBrackets(tokens: readonly Token[], outer: readonly string[]): void {
    for (const [at, { text, depth }] of tokens.entries()) {
      const isOpening = /^[([]$/.test(text) && depth === tokens[0]?.depth;
      if (isOpening && tokens[at + 1]?.depth !== depth) visit(clauseFrom(tokens, at + 1), outer);
    }
  }

  visit(tokenize(sql), []);
  return found;
}

/** The queries that UNION, INTERSECT and EXCEPT combine. After `*`, EXCEPT names columns instead. */
function membersOf(tokens: readonly Token[]): Token[][] {
  const members: Token[][] = [[]];
  for (const [at, token] of tokens.entries()) {
    const last = members.at(-1) as Token[];
    const isOperator = token.depth === tokens[0]?.depth && /^(UNION|INTERSECT|EXCEPT)$/.test(token.text);
    const next = isOperator && tokens.slice(at + 1).find(({ text }) => !/^(ALL|DISTINCT|\()$/.test(text));
    if (next && /^(SELECT|WITH)$/.test(next.text)) members.push([]);
    else if (last.length > 0 || !/^(ALL|DISTINCT)$/.test(token.text)) last.push(token);
  }
  return members.filter(({ length }) => length > 0);
}

/** Each clause of a SELECT, starting with its keyword. */
export function clausesOf({ tokens }: Select): Token[][] {
  const clauses: Token[][] = [];
  for (const token of tokens) {
    if (token.depth === tokens[0]?.depth && CLAUSES.test(token.text)) clauses.push([]);
    clauses.at(-1)?.push(token);
  }
  return clauses;
}

/** Some SQL in the place of a SELECT, as a statement that can run by itself. */
export function standingAlone({ own, outer }: Select, sql: string): string {
  return outer.reduceRight(
    (inner, items) => `WITH ${items} SELECT * FROM (${inner})`,
    own ? `WITH ${own} ${sql}` : sql,
  );
}

/** A name from a WITH clause that something else is called too. ClickHouse looks it up from where it is used. */
export function nameDefinedTwice(sql: string): string | undefined {
  const tokens = tokenize(sql);
  const defined = tokens.flatMap(({ text }, at) => {
    if (text !== 'AS') return [];
    const isQuery = /^(\(|MATERIALIZED)$/.test(tokens[at + 1]?.text ?? '');
    return nameOf(tokens[at + (isQuery ? -1 : 1)]) ?? [];
  });
  const items = selectsIn(sql).flatMap(({ own }) => splitAt(tokenize(own), ','));
  return items
    .map((item) => nameOf(item.at(-1)) ?? nameOf(item[0]))
    .find((name = '') => defined.indexOf(name) !== defined.lastIndexOf(name));
}

/** Replaces ranges of a text, which must not overlap. */
export function edited(sql: string, edits: readonly { start: number; end: number; text: string }[]): string {
  return edits
    .toSorted((a, b) => b.start - a.start)
    .reduce((result, { start, end, text }) => result.slice(0, start) + text + result.slice(end), sql);
}

export function rangeOf(tokens: readonly Token[]): { start: number; end: number } {
  return { start: tokens[0]?.start ?? 0, end: tokens.at(-1)?.end ?? 0 };
}
