import type { Bound, Database, Statement } from '../clickhouse/database.ts';

/** One line of `EXPLAIN QUERY TREE`, with the lines indented under it. */
export interface Line {
  /** A node's kind (`QUERY`, `TABLE`, `FUNCTION`, `COLUMN`), or a heading as printed (`GROUP BY`). */
  readonly label: string;
  /** Such as `id`, `table_name` or `function_name`. A heading has none. */
  readonly attributes: Readonly<Record<string, string | undefined>>;
  readonly children: Line[];
}

/** The attributes and headings of each kind of node that `read-nodes.ts` reads, or knows to be of no account. */
const KNOWN: Readonly<Record<string, RegExp>> = {
  QUERY:
    /^(is_(subquery|cte|materialized|recursive_with|correlated|distinct|limit_with_ties|group_by_with_totals)|cte_name|group_by_type|CORRELATED COLUMNS|PROJECTION( COLUMNS)?|JOIN TREE|(PRE)?WHERE|(GROUP|ORDER) BY|HAVING|WINDOW|QUALIFY|INTERPOLATE|(LIMIT BY )?(LIMIT|OFFSET)|LIMIT BY|SETTINGS .*)$/s,
  UNION:
    /^(is_(subquery|cte|materialized|recursive_cte|correlated)|recursive_cte_table|cte_name|union_mode|CORRELATED COLUMNS|QUERIES)$/,
  TABLE: /^((temporary_)?table_name|final|sample_(size|offset)|MATERIALIZED CTE SUBQUERY)$/,
  TABLE_FUNCTION: /^(table_function_name|final|sample_(size|offset)|ARGUMENTS|SETTINGS .*)$/s,
  JOIN: /^(locality|strictness|kind|(LEFT|RIGHT) TABLE EXPRESSION|JOIN EXPRESSION)$/,
  'CROSS JOIN': /^TABLE EXPRESSION$/,
  ARRAY_JOIN: /^(is_left|TABLE EXPRESSION|JOIN EXPRESSIONS)$/,
  COLUMN: /^(column_name|result_type|source_id|EXPRESSION)$/,
  CONSTANT: /^(constant_value(_type)?|EXPRESSION)$/,
  FUNCTION: /^(function_(name|type)|result_type|PARAMETERS|ARGUMENTS|WINDOW)$/,
  LAMBDA: /^(ARGUMENTS|EXPRESSION)$/,
  SORT: /^((nulls_)?sort_direction|collator|with_fill|EXPRESSION.*|FILL (FROM|TO|STEP|STALENESS))$/s,
};

/** `name: value`, up to the next one. A string, as in a constant or an enum's type, may hold any text. */
const ATTRIBUTE = /([a-z_]+) ?: ((?:(?<=[ ([])'(?:[^'\\]|\\.)*'|(?!, [a-z_]+ ?: ).)*)/gs;

/** Runs only the first pass, which resolves names and optimises nothing. */
export async function explain(database: Database, statement: Statement): Promise<Line> {
  const rows = await database.rows<[string]>({
    ...statement,
    sql: `EXPLAIN QUERY TREE passes = 1 ${statement.sql}`,
  });
  const open: Line[] = [];
  for (const [row] of rows) {
    const text = row.trim();
    if (!text) continue;
    const depth = row.indexOf(text) / 2;
    const line = parseLine(text);
    open[depth - 1]?.children.push(line);
    if (depth > 0 || open.length === 0) open[depth] = line;
  }
  return open[0] as Line;
}

function parseLine(text: string): Line {
  const [, label, rest] = /^([A-Z_ ]+) (id: \d.*)$/s.exec(text) ?? [];
  if (!label || !rest) return { label: text, attributes: {}, children: [] };
  const pairs = [...rest.matchAll(ATTRIBUTE)].map(([, name, value]) => [name, value]);
  return { label, attributes: Object.fromEntries(pairs), children: [] };
}

/** The first thing about a node that is not understood, such as a clause that a later ClickHouse has added. */
export function unknownPartOf({ label, attributes, children }: Line): string | undefined {
  const parts = [...Object.keys(attributes), ...children.map((child) => child.label)];
  const known = KNOWN[label];
  return known ? parts.find((part) => part !== 'id' && part !== 'alias' && !known.test(part)) : label;
}

/** The nodes under a heading, such as `WHERE` or `ARGUMENTS`, with lists unwrapped. */
export function under(line: Line | undefined, heading: string | RegExp): Line[] {
  const unwrap = (one: Line): Line[] => (one.label === 'LIST' ? one.children.flatMap(unwrap) : [one]);
  return (line?.children ?? [])
    .filter(({ label }) => (typeof heading === 'string' ? label === heading : heading.test(label)))
    .flatMap(({ children }) => children.flatMap(unwrap));
}

/** The pieces of a printed constant: a string, a number after its type, and the marks of arrays and tuples. */
const PIECE = /'(?:[^'\\\uFFFD]|\\.)*'|(?:U?Int\d+|Bool|Float64)_[\w.+-]+|Array_\[|Tuple_\(|NULL|[\])]|, /gs;

/** A printed constant such as `Array_[UInt64_1]` as SQL. Undefined if it holds anything that might not read back. */
export function literalOf(printed: string): Bound | undefined {
  if (printed.replace(PIECE, '') !== '') return undefined;
  return printed.replace(PIECE, (piece) =>
    piece
      .replace(/^Float64_(-?\d+)$/, '$1.')
      .replace(/^Tuple_/, 'tuple')
      .replace(/^[A-Z][A-Za-z\d]*_/, ''),
  );
}
