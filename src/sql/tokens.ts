import { unquote } from './quote.ts';

export interface Token {
  /** A `word` is a keyword or a bare name; an `identifier` is a quoted name; a `parameter` is `{name:Type}`. */
  readonly kind: 'word' | 'identifier' | 'string' | 'number' | 'parameter' | 'symbol';
  /** As written. */
  readonly text: string;
  readonly start: number;
  readonly end: number;
  /** How many brackets are open around it. A bracket has the depth of what surrounds it. */
  readonly depth: number;
}

const PATTERNS = {
  blank: /\s+|(?:--|\/\/|#[ !])[^\n]*/y,
  string: /'[^'\\]*(?:(?:\\[\s\S]|'')[^'\\]*)*'?|‘[^’]*’?|(\$\w*\$)[\s\S]*?\1/y,
  identifier: /"[^"\\]*(?:(?:\\[\s\S]|"")[^"\\]*)*"?|`[^`\\]*(?:(?:\\[\s\S]|``)[^`\\]*)*`?|“[^”]*”?/y,
  parameter: /\{\s*[a-z_][\w$]*(?:\.\w+)*\s*:(?:[^{}']|'(?:[^'\\]|\\.)*')+\}/iy,
  number: /(?:0x[\da-f_]+|0b[01_]+|\d[\d_]*(?:\.\d*)?(?:e[+-]?\d+)?)(?![\w$])/iy,
  word: /[\p{L}\p{N}_$]+/uy,
  symbol: /<=>|<=|>=|<>|!=|==|->|::|\|\||[\s\S]/uy,
};
const KINDS = Object.keys(PATTERNS) as (keyof typeof PATTERNS)[];

/** Splits ClickHouse SQL into tokens, leaving out blanks and comments. Bad SQL is ClickHouse's to refuse. */
export function tokenize(sql: string): Token[] {
  const tokens: Token[] = [];
  let depth = 0;
  for (let start = 0; start < sql.length;) {
    const [kind, end] = scan(sql, start);
    if (kind !== 'blank') {
      const text = sql.slice(start, end);
      if (/^[)\]}]$/.test(text)) depth--;
      tokens.push({ kind, text, start, end, depth });
      if (/^[([{]$/.test(text)) depth++;
    }
    start = end;
  }
  return tokens;
}

function scan(sql: string, start: number): [kind: keyof typeof PATTERNS, end: number] {
  const commentEnd = sql.startsWith('/*', start) && endOfComment(sql, start);
  if (commentEnd) return ['blank', commentEnd];
  const kind =
    KINDS.find((name) => {
      PATTERNS[name].lastIndex = start;
      return PATTERNS[name].test(sql);
    }) ?? 'symbol';
  return [kind, PATTERNS[kind].lastIndex];
}

/** Block comments nest. One that never closes is not a comment, so that it cannot hide the rest of the SQL. */
function endOfComment(sql: string, start: number): number | undefined {
  let open = 0;
  for (const { 0: mark, index } of sql.slice(start).matchAll(/\/\*|\*\//g)) {
    open += mark === '/*' ? 1 : -1;
    if (open === 0) return start + index + 2;
  }
  return undefined;
}

/** Whether the tokens from `index` on spell a phrase such as `ORDER BY` or `IN (`, given in upper case. */
export function spells(tokens: readonly Token[], index: number, phrase: string): boolean {
  return phrase.split(' ').every((word, offset) => tokens[index + offset]?.text.toUpperCase() === word);
}

/** Where each occurrence of a phrase starts: at one depth, or at any. */
export function findPhrase(tokens: readonly Token[], phrase: string, depth?: number): number[] {
  return tokens.flatMap((token, index) =>
    (depth === undefined || token.depth === depth) && spells(tokens, index, phrase) ? [index] : [],
  );
}

/** The tokens from `index` up to the first of the `stops` at that depth, or the end of the enclosing brackets. */
export function clauseFrom(tokens: readonly Token[], index: number, stops: readonly string[] = []): Token[] {
  const rest = tokens.slice(index);
  const level = rest[0]?.depth ?? 0;
  const end = rest.findIndex(
    ({ depth }, at) => depth < level || (depth === level && stops.some((stop) => spells(rest, at, stop))),
  );
  return end < 0 ? rest : rest.slice(0, end);
}

/** Splits at a symbol, outside any brackets that open among the tokens. Empty pieces are left out. */
export function splitAt(tokens: readonly Token[], symbol: string): Token[][] {
  const pieces: Token[][] = [[]];
  for (const token of tokens) {
    if (token.text === symbol && token.depth === tokens[0]?.depth) pieces.push([]);
    else pieces.at(-1)?.push(token);
  }
  return pieces.filter((piece) => piece.length > 0);
}

const AFTER_SELECT = ['FROM', 'WHERE', 'GROUP BY', 'ORDER BY', 'LIMIT', 'SETTINGS', 'UNION', 'INTERSECT'];

/** What the first SELECT outside brackets selects, item by item. */
export function selectItemsOf(tokens: readonly Token[]): Token[][] {
  const [select] = findPhrase(tokens, 'SELECT', 0);
  if (select === undefined) return [];
  const start = select + (spells(tokens, select + 1, 'DISTINCT') ? 2 : 1);
  return splitAt(clauseFrom(tokens, start, AFTER_SELECT), ',');
}

/** The name that a bare or quoted identifier stands for. */
export function nameOf(token: Token | undefined): string | undefined {
  if (token?.kind === 'identifier') return unquote(token.text);
  return token?.kind === 'word' ? token.text : undefined;
}

/** The items of a list that are a name and nothing more. */
export function bareNamesIn(list: readonly Token[]): string[] {
  return splitAt(list, ',').flatMap(([name, ...rest]) => (rest.length === 0 ? (nameOf(name) ?? []) : []));
}

/** The two halves of a `{name:Type}` token. */
export function parameterOf({ text }: Token): { name: string; type: string } {
  const colon = text.indexOf(':');
  return { name: text.slice(1, colon).trim(), type: text.slice(colon + 1, -1).trim() };
}

/** The SQL from the first of the tokens to the last, as written. */
export function textOf(sql: string, tokens: readonly Token[]): string {
  return sql.slice(tokens[0]?.start ?? 0, tokens.at(-1)?.end ?? 0);
}

/** How many lines come before an offset. */
export function linesBefore(sql: string, offset: number): number {
  return sql.slice(0, offset).split('\n').length - 1;
}
