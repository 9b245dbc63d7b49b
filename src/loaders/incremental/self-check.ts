import { isPick, type Precision, precisionOf } from '../../analysis/aggregates.ts';
import { clockNamed } from '../../analysis/clock.ts';
import type { Call, Expression, Query } from '../../analysis/tree.ts';
import { findAll } from '../../analysis/walk.ts';
import type { Database, Statement } from '../../clickhouse/database.ts';
import { clausesOf, edited, rangeOf, type Select, selectsIn, standingAlone } from '../../sql/selects.ts';
import { type Token, textOf } from '../../sql/tokens.ts';
import { type Server, varies } from './eligibility.ts';
import { tablesNamedIn } from './open-views.ts';
import { queryOf, sqlOf } from './print-query.ts';
import type { OverStates } from './split-step.ts';
import { keyColumnsOf, mergedOf, pinClock, placeholderOf, type Step } from './stages.ts';

/** The kept states do not give what the full query gives. */
export class WrongStates extends Error {}

/** A condition that keeps the listed parts of a table, given its `_part`. Undefined for a table that has no step. */
export type OnlyListed = (table: string, part: string) => string | undefined;

/** One SELECT in two ways that must give the same. Both leave out the clauses in which chance has a part. */
export interface Check {
  /** Over states, with placeholders for them. */
  readonly merged: string;
  /** As its author wrote it. It owes nothing to the tree. */
  written(onlyListed: OnlyListed): string;
  /** Of each column. */
  readonly precisions: readonly Precision[];
}

interface Written {
  readonly sql: string;
  readonly select: Select;
  readonly query: Query;
  readonly columns: readonly { readonly type: string }[];
}

/** A hash of a row's exact columns, and its columns that are sums of floats. */
type Digest = [hash: string, ...floats: (number | null)[]];

const RELATIVE_ERROR = 1e-9;
const ABSOLUTE_ERROR = 1e-6;
const NO_LIMIT = { count: undefined, offset: undefined, keys: [], withTies: false };

export function planCheck(
  server: Server,
  { sql, select, query, columns }: Written,
  merged: OverStates,
): Check {
  const precisionFor = (value: Expression, type = ''): Precision => {
    // What is worked out after the grouping is worked out twice here, a moment apart.
    const calls = findAll('call', [value]);
    const mayDiffer = calls.some(
      ({ name, role }) => role === 'window' || (varies(server, name) && !clockNamed(name)?.at),
    );
    return mayDiffer || findAll('query', [value]).length > 0 ? 'loose' : precisionOf(value, type);
  };
  const hasHaving = query.having.every((condition) => precisionFor(condition) === 'exact');
  const isSorted = query.orderBy.every(
    ({ value, fill }) => precisionFor(value) === 'exact' && !findAll('query', [...(fill?.values() ?? [])])[0],
  );
  const omitted = ['LIMIT', 'OFFSET', 'FETCH', 'QUALIFY', !hasHaving && 'HAVING', !isSorted && 'ORDER'];
  const clauses = clausesOf(select).filter(([keyword]) => !omitted.includes(keyword?.text ?? ''));
  const text = clauses.map((clause) => textOf(sql, clause)).join(' ');
  const alone = pinClock(standingAlone(select, text.replace(/^SELECT DISTINCT/, 'SELECT')));
  const { having, orderBy } = merged.query;
  const bare = {
    ...merged.query,
    ...{ isDistinct: false, qualify: [], limit: NO_LIMIT, limitBy: NO_LIMIT },
    having: hasHaving ? having : [],
    orderBy: isSorted ? orderBy : [],
  };
  return {
    merged: pinClock(queryOf(bare, merged.from)),
    written: (onlyListed) => overListed(alone, server.currentDatabase, onlyListed),
    precisions: query.columns.map(({ value }, at) => precisionFor(value, columns[at]?.type)),
  };
}

/** Adds a condition to each SELECT that starts from a step's table. */
function overListed(sql: string, currentDatabase: string, onlyListed: OnlyListed): string {
  const edits = selectsIn(sql).flatMap((select) => {
    const clauses = clausesOf(select);
    const [from = [], prewhere, where] = ['FROM', 'PREWHERE', 'WHERE'].map((keyword) =>
      clauses.find(([first]) => first?.text === keyword),
    );
    const [table] = tablesNamedIn(from, currentDatabase);
    if (!table || table.tokens[0] !== from[1]) return [];
    const after = table.tokens.length + 1;
    const alias = from[after]?.text === 'AS' ? from[after + 1] : table.tokens.at(-1);
    const condition = onlyListed(table.id, `${alias?.text}._part`);
    if (!condition) return [];
    const { end } = rangeOf(where ?? prewhere ?? from);
    if (!where) return [{ start: end, end, text: ` WHERE ${condition}` }];
    const start = (where[0] as Token).end;
    return [
      { start, end: start, text: ' (' },
      { start: end, end, text: `) AND ${condition}` },
    ];
  });
  return edited(sql, edits);
}

export function digestsOf(
  database: Database,
  precisions: readonly Precision[],
  statement: Statement,
): Promise<Digest[]> {
  const columns = (wanted: Precision): string[] =>
    precisions.flatMap((precision, at) => (precision === wanted ? `__row.${at + 1}` : []));
  const digest = [`toString(${hashOf(columns('exact'))})`, ...columns('rounded')];
  return database.rows<Digest>({
    ...statement,
    sql: `SELECT ${digest} FROM (SELECT tuple(*) AS __row FROM (${statement.sql})) ORDER BY ALL`,
  });
}

export function expectSame(merged: readonly Digest[], full: readonly Digest[]): void {
  if (merged.length !== full.length) {
    throw new WrongStates(`the states give ${merged.length} rows, and the full query ${full.length}`);
  }
  if (!full.every((row, at) => row.every((value, column) => isClose(value, merged[at]?.[column])))) {
    throw new WrongStates('the states give other values than the full query');
  }
}

/**
 * Gives a row for each group in which the states have picked another value than the only right one. Where tied rows
 * have different values, any of them is right. Undefined if the step has no `argMin`, `argMax` or `any`.
 */
export function wrongPicksSql(step: Step, onlyListed: string): string | undefined {
  const picks = step.aggregates.flatMap((call, at) =>
    isPick(call.name) && !call.name.includes('Merge') ? { call, at } : [],
  );
  if (picks.length === 0) return undefined;
  const select = (keys: readonly string[], values: readonly string[], from: string): string =>
    `SELECT ${hashOf(keys)} AS __group, ${values.map((value, at) => `${value} AS __pick${at}`)} FROM ${from} GROUP BY __group`;
  const conditions = [...step.filters, ...(step.window?.conditions ?? []), onlyListed].join(' AND ');
  const right = select(
    step.keys,
    picks.map(({ call }) => onlyPickOf(call)),
    `${step.from} WHERE ${conditions}`,
  );
  const merged = select(
    keyColumnsOf(step),
    picks.map(({ call, at }) => hashOf([mergedOf(call, at)])),
    placeholderOf(step),
  );
  const differs = picks.map((_, at) => `uniqExact(__pick${at}) > 1`).join(' OR ');
  return pinClock(`SELECT 1 FROM (${right} UNION ALL ${merged}) GROUP BY __group HAVING ${differs} LIMIT 1`);
}

/** The hash of the value that an aggregate must pick. Null if ties leave that open, or there is no row to pick. */
function onlyPickOf({ name, args }: Call): string {
  const [value = '', ...rest] = args.map(sqlOf);
  const condition = name.endsWith('If') ? rest.pop() : '1';
  const [order = '0'] = rest;
  const hash = `if(isNotNull(${value}) AND isNotNull(${order}) AND ${condition}, ${hashOf([value])}, NULL)`;
  const pick = name.startsWith('argMin') ? 'argMin' : 'argMax';
  const [one, other] = [hash, `bitNot(${hash})`].map((tie) => `${pick}(${hash}, (${order}, ${tie}))`);
  return `if(${one} = ${other}, ${one}, NULL)`;
}

function hashOf(values: readonly string[]): string {
  return `cityHash64(toString(tuple(${['0', ...values]})))`;
}

function isClose(a: unknown, b: unknown): boolean {
  if (typeof a !== 'number' || typeof b !== 'number') return a === b;
  return Math.abs(a - b) <= Math.abs(a) * RELATIVE_ERROR + ABSOLUTE_ERROR;
}
