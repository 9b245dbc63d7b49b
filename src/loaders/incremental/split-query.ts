import type { Database, Statement } from '../../clickhouse/database.ts';
import { quoteString } from '../../sql/quote.ts';
import { type Precision, precisionOf } from './aggregates.ts';
import { type ClockUse, NOW_PARAMETER, pinClock, readClockUse } from './clock.ts';
import { checkClauses, checkDeterminism, checkForm } from './eligibility.ts';
import {
  bodyOf,
  type Clause,
  clausesOf,
  columnsIn,
  conjunctsOf,
  functionsIn,
  itemsOf,
  outermost,
  replaceTerms,
  type Term,
  withoutAliases,
} from './expressions.ts';
import { Ineligible } from './ineligible.ts';
import { type Listing, listParts, type Table } from './parts.ts';
import { combine, mergeStatement, partialSql, type Stages } from './stages.ts';

/** An eligible query with its parameters filled in, taken apart. It holds for one definition of its table. */
export interface Split extends Stages, ClockUse {
  readonly table: Table;
  readonly definition: string;
  /** The query as written, for holding results against. */
  readonly written: readonly Clause[];
  /** Of each column of the result. */
  readonly precisions: readonly Precision[];
}

type Described = [name: string, type: string];

const MOST_PARTS = 2000;

/** Rejects with `Ineligible` unless merging kept states is sure to give what the query gives. */
export async function splitQuery(database: Database, { sql, params }: Statement): Promise<Split> {
  const aggregateNames = await checkForm(database, { sql, params });
  const lines = await database.rows<[string]>({
    sql: `EXPLAIN SYNTAX run_query_tree_passes = 1, query_tree_passes = 1 ${sql}`,
    params,
  });
  const clauses = clausesOf(lines.join('\n')).map(withoutAliases);
  const table = checkClauses(clauses);
  // Listed before all that depends on the definition, so that a later change to it is noticed.
  const listing = await listParts(database, table, []);
  checkTable(listing);

  const conditions = ['PREWHERE', 'WHERE'].flatMap((keyword) => conjunctsOf(bodyOf(clauses, keyword)));
  const keys = itemsOf(bodyOf(clauses, 'GROUP BY'));
  const isAggregate = ({ name, args }: Term): boolean => args !== undefined && aggregateNames.has(name);
  const later = clauses.filter(({ keyword }) => !/^(FROM|(PRE)?WHERE|GROUP BY)$/.test(keyword));
  const aggregates = outermost(later.map(({ body }) => body).join(', '), isAggregate);
  const final = later.map(({ keyword, body }) => ({ keyword, body: overStates(body, keys, aggregates) }));

  const others = [...keys, ...aggregates.map(({ args }) => args ?? '')];
  await checkDeterminism(database, table, {
    written: sql,
    kept: [...conditions, ...others].join(', '),
    final: final.map(({ body }) => body).join(', '),
  });
  const { steady, window } = await readClockUse(database, conditions, others);
  const from = bodyOf(clauses, 'FROM');
  const filters = conditions.filter((condition) => !window?.conditions.includes(condition));
  const partial = { from, filters, keys, aggregates, window };

  const timed = { ...params, [NOW_PARAMETER]: listing.now };
  const describe = (statement: Statement): Promise<Described[]> =>
    database.rows<Described>({ ...statement, sql: `DESCRIBE (${statement.sql}\n)`, params: timed });
  if (window) {
    const times = [window.time, ...window.lower, ...window.upper];
    const types = await describe({ sql: pinClock(`SELECT ${times.join()} FROM ${from}`) });
    if (!types.every(([, type]) => /^(Nullable\()?DateTime/.test(type))) {
      throw new Ineligible('it compares the clock with something that is not a DateTime');
    }
  }
  const states = await describe({ sql: partialSql(partial, '0', []) });
  const stages = { ...partial, final, structure: states.map(([name, type]) => `${name} ${type}`).join() };

  const columns = await describe({ sql });
  const merged = await describe(mergeStatement(stages, [], undefined));
  if (
    columns.length !== merged.length ||
    columns.some(([name, type], at) => !spellsColumn(merged[at], name, type))
  ) {
    throw new Ineligible('its merged states would not have the same column types');
  }

  const [[formatted] = ['']] = await database.rows<[string]>({
    sql: `SELECT formatQuery(${quoteString(sql)})`,
  });
  const stateTypes = new Map(
    aggregates.map(({ text }, at) => [text, states.at(at - aggregates.length)?.[1]]),
  );
  const precisions = itemsOf(clauses[0]?.body ?? '').map((item, at) => {
    const inside = outermost(item, isAggregate).map(({ name, text }) =>
      /^(sum|avg)/.test(name) && !stateTypes.get(text)?.includes('Float') ? 'exact' : precisionOf(name),
    );
    if (inside.every((precision) => precision === 'exact')) return 'exact';
    const isPlainFloat =
      /^(Nullable\()?Float64/.test(columns[at]?.[1] ?? '') && !functionsIn(item).some(isRounding);
    return isPlainFloat && !inside.includes('loose') ? 'rounded' : 'loose';
  });
  const written = clausesOf(pinClock(formatted));
  return { ...stages, steady, table, definition: listing.definition, written, precisions };
}

/** What must hold of the table, at first and at every refresh. */
export function checkTable({ engine, hasRowPolicy, parts }: Listing): void {
  if (!/^(Replicated)?MergeTree$/.test(engine)) throw new Ineligible(`its table's engine is ${engine}`);
  if (hasRowPolicy) throw new Ineligible('its table has a row policy');
  if (parts.length > MOST_PARTS) throw new Ineligible(`its table has more than ${MOST_PARTS} parts`);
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

function spellsColumn(column: Described | undefined, name: string, type: string): boolean {
  return column?.[0] === name && column[1] === type;
}

/** After these, the last bit of a float can decide a whole step. */
function isRounding(functionName: string): boolean {
  return /^(round|floor|ceil|trunc|if|multiIf)/.test(functionName);
}
