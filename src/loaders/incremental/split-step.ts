import { conditionOf } from '../../analysis/conditions.ts';
import { aliasOf } from '../../analysis/print.ts';
import type { Call, Expression, Node, Query } from '../../analysis/tree.ts';
import { callsOf, findAll, isAggregating, nodesOf, replacedIn, substitute } from '../../analysis/walk.ts';
import type { Params } from '../../clickhouse/database.ts';
import { describeColumns } from '../../plans/describe-columns.ts';
import { quoteString } from '../../sql/quote.ts';
import { checkAggregates, checkKept, namedOf, type Server } from './eligibility.ts';
import { flatten } from './flatten.ts';
import { Ineligible, refuseIf } from './ineligible.ts';
import { fromOf, queryOf, sqlOf, verbatim } from './print-query.ts';
import { readClockUse } from './sliding-window.ts';
import { keyColumnsOf, mergedOf, partialSql, placeholderOf, type Step } from './stages.ts';

export interface Splitting {
  readonly server: Server;
  /** With a time for the clock. */
  readonly params: Params;
  /** The parameter that takes a batch's values. */
  readonly batchBy: string | undefined;
  /** Those that have been found so far. */
  readonly steps: Step[];
}

/** A query that reads a step's states in place of its table. */
export interface OverStates {
  readonly query: Query;
  /** With a placeholder for the states. */
  readonly from: string;
}

/** Adds the step for an aggregating query. Rejects with `Ineligible` unless merging its states is sure to give the same. */
async function splitStep(splitting: Splitting, written: Query): Promise<OverStates> {
  const { server, params, batchBy, steps } = splitting;
  const flat = flatten(written);
  const { query } = flat;
  const from = fromOf(query.from);
  const calls = callsOf(query).filter(({ role }) => role === 'aggregate');
  const aggregates = [...new Map(calls.map((call) => [sqlOf(call), call])).values()];
  checkAggregates(aggregates, flat);
  const inputs = [
    query.from,
    ...query.groupBy,
    ...aggregates.flatMap(({ parameters, args }) => [...parameters, ...args]),
  ];
  const table = namedOf(server, flat.table);
  const others = await checkKept(server, flat.table, [...inputs, ...query.where]);
  const { steady, window, filters } = await readClockUse(server.database, params, query.where, inputs);

  const keys = query.groupBy.map(sqlOf);
  // A subtotal blanks a key by its name, which merging the subqueries has taken away.
  refuseIf(
    /ROLLUP|CUBE/.test(query.totals ?? '') &&
      (query.groupBy.some(isSameForAllRows) ||
        keys.some((key, at) => keys.toSpliced(at, 1).some((other) => other.includes(key)))),
    'a key of its ROLLUP or CUBE is a constant, or a part of another key',
  );
  const partial = { from, part: `${aliasOf(flat.table.id)}._part`, filters, keys, aggregates, window };
  const states = await describeColumns(server.database, { sql: partialSql(partial, '0', []), params });
  const step = {
    ...partial,
    id: steps.length,
    table,
    others,
    steady,
    structure: states.map(({ name, type }) => `${name} ${type}`).join(),
    batchFilter: batchFilterOf(batchBy, query.where, keys, inputs),
  };
  steps.push(step);
  return { query: await overStates(splitting, query, step), from: placeholderOf(step) };
}

function isSameForAllRows(expression: Expression): boolean {
  return !nodesOf([expression]).some(
    (node) => node.kind === 'column' || (node.kind === 'call' && node.name === 'arrayJoin'),
  );
}

/**
 * The states of different values can be kept apart, if one condition picks them and they are a key. That no value
 * has a part in another's rows was proved when the batch was planned.
 */
function batchFilterOf(
  batchBy: string | undefined,
  conditions: readonly Expression[],
  keys: readonly string[],
  inputs: readonly Node[],
): string | undefined {
  for (const condition of conditions.map(conditionOf)) {
    if (condition?.kind !== 'key' || condition.parameter.name !== batchBy) continue;
    const at = keys.indexOf(sqlOf(condition.column));
    if (at >= 0) return `__key${at} IN ${sqlOf(condition.parameter)}`;
  }
  refuseIf(
    findAll('parameter', [...conditions, ...inputs]).some(({ name }) => name === batchBy),
    `its aggregate is not both filtered by {${batchBy}} and grouped by that very column`,
  );
  return undefined;
}

/** All that follows the grouping, reading the keys and the merged aggregates from the states. */
async function overStates(splitting: Splitting, query: Query, step: Step): Promise<Query> {
  const calls = step.aggregates.map(sqlOf);
  const merged = replacedIn({ ...query, where: [], groupBy: [] }, (expression) =>
    substitute(expression, (node) => {
      if (node.kind !== 'call' && node.kind !== 'column') return undefined;
      const text = sqlOf(node);
      if (node.kind === 'call' && calls.includes(text)) return verbatim(finished(node, calls.indexOf(text)));
      // A constant stays as it is, since some functions take nothing else.
      if (step.keys.includes(text) && !isSameForAllRows(node))
        return verbatim(`__key${step.keys.indexOf(text)}`);
      if (node.kind === 'column')
        throw new Ineligible(`it reads ${node.name} outside its keys and aggregates`);
      return undefined;
    }),
  );
  // A subquery here, as for a share of the total, is worked out at each refresh. It may be a step of its own.
  const isSubquery = (node: Node): node is Query => node !== merged && node.kind === 'query';
  const subqueries = new Map<Node, Expression>();
  for (const subquery of nodesOf([merged], (node) => node === merged.from || isSubquery(node)).filter(
    isSubquery,
  )) {
    const own = nodesOf([subquery]).flatMap((node) => ('id' in node ? node.id : []));
    refuseIf(
      findAll('column', [subquery]).some(
        ({ source, definition }) => !own.includes(source) && definition.length === 0,
      ),
      'a subquery beside its aggregate reads its columns. Join that table in an outer SELECT',
    );
    const inner = isAggregating(subquery) && (await attemptStep(splitting, subquery));
    if (inner && !(inner instanceof Ineligible))
      subqueries.set(subquery, verbatim(`(${queryOf(inner.query, inner.from)})`));
  }
  const whole = replacedIn(merged, (expression) => substitute(expression, (node) => subqueries.get(node)));
  return { ...whole, groupBy: keyColumnsOf(step).map(verbatim) };
}

/** An aggregate of a SimpleAggregateFunction has that type, and its merged state the plain one. */
function finished(call: Call, at: number): string {
  const sql = mergedOf(call, at);
  return call.type.includes('SimpleAggregateFunction') ? `_CAST(${sql}, ${quoteString(call.type)})` : sql;
}

/** Gives the reason, and adds no step, if the query is not eligible. */
export async function attemptStep(splitting: Splitting, query: Query): Promise<OverStates | Ineligible> {
  const { length } = splitting.steps;
  try {
    return await splitStep(splitting, query);
  } catch (error) {
    if (!(error instanceof Ineligible)) throw error;
    splitting.steps.length = length;
    return error;
  }
}
