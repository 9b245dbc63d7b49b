import type { Database, Statement } from '../../clickhouse/database.ts';
import { descendants, readQueryTree } from '../../sql/query-tree.ts';
import { quoteString } from '../../sql/quote.ts';
import { nameOf, tokenize } from '../../sql/tokens.ts';
import { familyOf } from './aggregates.ts';
import { isClock } from './clock.ts';
import { bodyOf, type Clause, columnsIn, functionsIn, itemsOf, printClauses } from './expressions.ts';
import { Ineligible } from './ineligible.ts';
import { about, type Table } from './parts.ts';

const CLAUSES = /^(SELECT( DISTINCT)?|FROM|(PRE)?WHERE|GROUP BY|HAVING|ORDER BY|LIMIT|OFFSET)$/;

/** Holds the query's form to the rule, and gives the names of its aggregates. */
export async function checkForm(database: Database, statement: Statement): Promise<Set<string>> {
  const [root, ...nodes] = descendants(await readQueryTree(database, statement));
  const count = (label: RegExp): number => nodes.filter((node) => label.test(node.label)).length;
  const called = (type: string): string[] =>
    nodes.flatMap(({ attributes }) => (attributes.function_type === type && attributes.function_name) || []);

  if (root?.label !== 'QUERY' || count(/^(QUERY|UNION)$/)) throw new Ineligible('it has a subquery or UNION');
  if (count(/JOIN$/)) throw new Ineligible('it has a join');
  if (count(/^TABLE$/) !== 1 || count(/^TABLE_FUNCTION$/)) throw new Ineligible('it does not read one table');
  if (called('window').length > 0) throw new Ineligible('it has a window function');
  if (count(/^INTERPOLATE$/)) throw new Ineligible('it has INTERPOLATE');
  const aggregates = new Set(called('aggregate'));
  if (aggregates.size === 0 && !count(/^GROUP BY$/)) throw new Ineligible('it does not aggregate');
  const doubtful = [...aggregates].find((name) => !familyOf(name));
  if (doubtful) throw new Ineligible(`${doubtful}() is not known to be independent of the order of rows`);
  return aggregates;
}

/** Holds the canonical clauses to the rule, and gives the table that they read. */
export function checkClauses(clauses: readonly Clause[]): Table {
  const other = clauses.find(({ keyword }) => !CLAUSES.test(keyword));
  if (other) throw new Ineligible(`it has a ${other.keyword} clause`);
  const modifier = /(?:^|BY)\s+(WITH (?:TOTALS|ROLLUP|CUBE)|GROUPING SETS)/m.exec(printClauses(clauses));
  if (modifier) throw new Ineligible(`it has ${modifier[1]}`);
  // Sent back as it is printed, a number would be taken for a column's position.
  const sorts = clauses.map(({ keyword, body }) =>
    keyword === 'ORDER BY' ? body : (body.split(/\bBY\b/)[1] ?? ''),
  );
  if (
    sorts
      .slice(1)
      .flatMap(itemsOf)
      .some((item) => /^-?\d/.test(item))
  ) {
    throw new Ineligible('it sorts or limits by a constant');
  }
  const [database, , name, , , modifies] = tokenize(bodyOf(clauses, 'FROM'));
  if (modifies) throw new Ineligible(`it has ${modifies.text}`);
  return { database: nameOf(database) ?? '', name: nameOf(name) ?? '' };
}

interface Expressions {
  /** The SQL as its author wrote it. */
  readonly written: string;
  /** The canonical expressions that go into the states. */
  readonly kept: string;
  /** The canonical expressions that are worked out from the states, at each refresh. */
  readonly final: string;
}

type Column = [name: string, defaultKind: string, defaultExpression: string];

/** Refuses whatever could give another value for the same part under the same table definition. */
export async function checkDeterminism(database: Database, table: Table, sql: Expressions): Promise<void> {
  const columns = await database.rows<Column>({
    sql: `SELECT name, default_kind, default_expression FROM system.columns WHERE ${about(table)}`,
  });
  const used = columnsIn(sql.kept);
  const virtual = used.find((name) => name.startsWith('_') && columnsNamed(columns, name).length === 0);
  if (virtual) throw new Ineligible(`it reads the virtual column ${virtual}`);
  if (columnsNamed(columns, '_part').length > 0) throw new Ineligible('its table has a column named _part');

  // A default may be worked out from other columns. Iterating a Set also visits what is added meanwhile.
  const reached = new Set(used.flatMap((name) => columnsNamed(columns, name)));
  for (const [, , expression] of reached) {
    for (const token of tokenize(expression)) {
      for (const column of columnsNamed(columns, nameOf(token) ?? '')) reached.add(column);
    }
  }

  const volatile = await volatileFunctions(database);
  const volatileIn = (text: string): string[] =>
    functionsIn(text).filter((name) => volatile.has(name.toLowerCase()));
  const [refused] = [
    ...volatileIn(sql.kept).filter((name) => !isClock(name)),
    ...volatileIn(sql.final).filter((name) => !isClock(name) && !name.startsWith('dict')),
    // The canonical form hides a user's function, which can be replaced at any time.
    ...volatileIn(sql.written).filter((name) => volatile.get(name.toLowerCase()) !== 'System'),
  ];
  if (refused) throw new Ineligible(`${refused}() may give another value for the same rows`);

  for (const [name, kind, expression] of reached) {
    const varies = volatileIn(expression).length > 0 || /\b(current_|localtime)/i.test(expression);
    if (varies && (kind === 'ALIAS' || !(await isStoredEverywhere(database, table, name)))) {
      throw new Ineligible(`the column ${name} is worked out as it is read, from ${expression}`);
    }
  }
}

/** The column of that name, or the one that holds that subcolumn. */
function columnsNamed(columns: readonly Column[], name: string): Column[] {
  return columns.filter(([column]) => name === column || name.startsWith(`${column}.`));
}

/** Each one's origin, by its name in lower case. */
async function volatileFunctions(database: Database): Promise<Map<string, string>> {
  const sql = `SELECT lower(name), toString(origin) FROM system.functions
    WHERE NOT is_aggregate AND NOT ifNull(deterministic, 0)`;
  return new Map(await database.rows<[string, string]>({ sql }));
}

/** A column that was added later is missing from older parts, where its default is evaluated on each read. */
async function isStoredEverywhere(database: Database, table: Table, column: string): Promise<boolean> {
  const lacking = await database.rows({
    sql: `SELECT name FROM system.parts_columns WHERE ${about(table)} AND active AND rows > 0
      GROUP BY name HAVING NOT countIf(column = ${quoteString(column)}) LIMIT 1`,
  });
  return lacking.length === 0;
}
