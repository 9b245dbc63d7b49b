import { isDeepStrictEqual } from 'node:util';
import type { Database, Statement } from '../../clickhouse/database.ts';
import { quoteString } from '../../sql/quote.ts';
import { familyOf, type Precision, precisionOf } from './aggregates.ts';
import { NOW_PARAMETER, pinClock, readClockUse } from './clock.ts';
import { checkClauses, checkDeterminism, checkForm } from './eligibility.ts';
import {
  bodyOf,
  type Clause,
  clausesOf,
  columnsIn,
  conjunctsOf,
  itemsOf,
  outermost,
  printClauses,
  replaceTerms,
  type Term,
  withoutAliases,
} from './expressions.ts';
import { Ineligible } from './ineligible.ts';
import { listParts, type Table } from './parts.ts';
import { combine, mergeStatement, partialSql, type Stages } from './stages.ts';

/** An eligible query with its parameters filled in, taken apart. It holds for one definition of its table. */
export interface Split extends Stages {
  /** Constants such as `today()`. States hold only while these keep their values. */
  readonly steady: readonly string[];
  readonly table: Table;
  readonly definition: string;
  /** The query as written, for holding results against. */
  readonly written: readonly Clause[];
  /** Of each column of the result. */
  readonly precisions: readonly Precision[];
}

type Column = [name: string, type: string];

/** Prints a query with its aliases, positions and parameters resolved. */
const CANONICAL = 'EXPLAIN SYNTAX run_query_tree_passes = 1, query_tree_passes = 1';

/** Rejects with `Ineligible` unless merging kept states is sure to give what the query gives. */
export async function splitQuery(database: Database, { sql, params }: Statement): Promise<Split> {
  const aggregateNames = await checkForm(database, { sql, params });
  const clauses = (await printed(database, { sql: `${CANONICAL} ${sql}`, params })).map(withoutAliases);
  const table = checkClauses(clauses);
  // Listed before all that depends on the definition, so that a later change to it is noticed.
  const { definition, now } = await listParts(database, table, []);

  const from = bodyOf(clauses, 'FROM');
  const conditions = ['PREWHERE', 'WHERE'].flatMap((keyword) => conjunctsOf(bodyOf(clauses, keyword)));
  const keys = itemsOf(bodyOf(clauses, 'GROUP BY'));
  const later = clauses.filter(({ keyword }) => !/^(FROM|(PRE)?WHERE|GROUP BY)$/.test(keyword));
  const aggregates = outermost(
    printClauses(later),
    ({ name, args }) => args !== undefined && aggregateNames.has(name),
  );
  // Which groups pass would be chance, and the self-check would take that for a mismatch.
  const sampled = aggregates.find(
    ({ name, text }) => familyOf(name) === 'loose' && bodyOf(clauses, 'HAVING').includes(text),
  );
  if (sampled) throw new Ineligible(`its HAVING reads ${sampled.name}(), which differs between runs`);
  const final = later.map(({ keyword, body }) => ({ keyword, body: overStates(body, keys, aggregates) }));

  const others = [...keys, ...aggregates.map(({ args }) => args ?? '')];
  const kept = [...conditions, ...others].join(', ');
  await checkDeterminism(database, table, { written: sql, kept, final: printClauses(final) });
  const { steady, window } = await readClockUse(database, conditions, others);
  const filters = conditions.filter((condition) => !window?.conditions.includes(condition));
  const partial = { from, filters, keys, aggregates, window };

  const describe = (statement: Statement): Promise<Column[]> =>
    columnsOf(database, { ...statement, params: { ...params, [NOW_PARAMETER]: now } });
  const times = window && [window.time, ...window.lower, ...window.upper];
  const timeColumns = times ? await describe({ sql: `SELECT ${times.join()} FROM ${from}` }) : [];
  if (!timeColumns.every(([, type]) => /^(Nullable\()?DateTime/.test(type))) {
    throw new Ineligible('it compares the clock with something that is not a DateTime');
  }
  const states = await describe({ sql: partialSql(partial, '0', []) });
  const stages = { ...partial, final, structure: states.map((column) => column.join(' ')).join() };
  const columns = await describe({ sql });
  if (!isDeepStrictEqual(columns, await describe(mergeStatement(stages, [], undefined)))) {
    throw new Ineligible('its merged states would not have the same column types');
  }

  const stateTypes = new Map(
    aggregates.map((term, at) => [term, states.at(at - aggregates.length)?.[1] ?? '']),
  );
  const precisions = itemsOf(clauses[0]?.body ?? '').map((item, at) =>
    precisionOf(item, columns[at]?.[1] ?? '', stateTypes),
  );
  const written = await printed(database, { sql: `SELECT formatQuery(${quoteString(pinClock(sql))})` });
  return { ...stages, steady, table, definition, written, precisions };
}

async function printed(database: Database, statement: Statement): Promise<Clause[]> {
  return clausesOf((await database.rows<[line: string]>(statement)).join('\n'));
}

async function columnsOf(database: Database, statement: Statement): Promise<Column[]> {
  const rows = await database.rows<Column>({ ...statement, sql: `DESCRIBE (${statement.sql}\n)` });
  return rows.map(([name, type]) => [name, type]);
}

/** Has a clause read the keys and the merged aggregates from the states, instead of from the table. */
function overStates(body: string, keys: readonly string[], aggregates: readonly Term[]): string {
  return replaceTerms(body, (term) => {
    const aggregate = aggregates.findIndex(({ text }) => text === term.text);
    if (aggregate >= 0) return combine(term, 'Merge', `__state${aggregate}`);
    // A constant stays as it is, since some functions take nothing else.
    if (keys.includes(term.text) && columnsIn(term.text).length > 0) return `__key${keys.indexOf(term.text)}`;
    if (term.args === undefined)
      throw new Ineligible(`it reads ${term.name} outside its keys and aggregates`);
    return undefined;
  });
}
