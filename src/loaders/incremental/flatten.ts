import type { Expression, Query, Source, Table } from '../../analysis/tree.ts';
import { callsOf, isAggregating, replacedIn, substitute } from '../../analysis/walk.ts';
import { Ineligible, refuseIf } from './ineligible.ts';
import { unprintable } from './print-query.ts';

/** A query whose FROM starts with a table. Each of that table's rows goes through it by itself. */
export interface Flat {
  readonly query: Query;
  readonly table: Table;
  /** A subquery sorted the rows, which an aggregate such as `any()` may count on. */
  readonly wasSorted: boolean;
}

/** That other aggregate may be a step. If it is not, its own reason says more. */
export class AboveAggregate extends Ineligible {}

interface Opened extends Omit<Flat, 'query'> {
  readonly from: Source;
  readonly conditions: readonly Expression[];
}

/**
 * Merges into a query the subqueries that its rows come through. Their columns are written out where they are used,
 * and their conditions join its own. That is the same, as these rows are on the left of every join.
 */
export function flatten(query: Query): Flat {
  const definitions = new Map<string, Expression | undefined>();
  const inline = (expression: Expression): Expression =>
    substitute(expression, (node) => {
      if (node.kind !== 'column') return undefined;
      const key = `${node.source} ${node.name}`;
      refuseIf(
        definitions.has(key) && !definitions.get(key),
        `a subquery has two columns named ${node.name}`,
      );
      return definitions.get(key);
    });

  function open(source: Source): Opened {
    if (source.kind === 'table') return { table: source, from: source, conditions: [], wasSorted: false };
    if (source.kind === 'join') {
      const left = open(source.left);
      return { ...left, from: { ...source, left: left.from, on: source.on.map(inline) } };
    }
    if (source.kind === 'arrayJoin') {
      const inner = open(source.from);
      return { ...inner, from: { ...source, from: inner.from, arrays: source.arrays.map(inline) } };
    }
    if (source.kind !== 'query') throw unprintable(source);
    checkRowByRow(source);
    const inner = open(source.from);
    for (const { name, value } of source.columns) {
      const key = `${source.id} ${name}`;
      definitions.set(key, definitions.has(key) ? undefined : inline(value));
    }
    const conditions = [...inner.conditions, ...[...source.prewhere, ...source.where].map(inline)];
    return { ...inner, conditions, wasSorted: inner.wasSorted || source.orderBy.length > 0 };
  }

  const { from, conditions, ...rest } = open(query.from);
  const own = replacedIn(query, inline);
  return {
    ...rest,
    query: { ...own, from, prewhere: [], where: [...conditions, ...own.prewhere, ...own.where] },
  };
}

function checkRowByRow(query: Query): void {
  if (isAggregating(query)) throw new AboveAggregate('it aggregates the rows of another aggregate');
  const { isDistinct, limit, limitBy, orderBy } = query;
  const calls = callsOf(query);
  const obstacle = [
    isDistinct && 'DISTINCT. Write GROUP BY instead',
    (limit.count ?? limit.offset ?? limitBy.count) && 'a LIMIT',
    orderBy.some(({ fill }) => fill) && 'WITH FILL',
    calls.some(({ role }) => role === 'window') && 'a window function',
    calls.some(({ name }) => name === 'arrayJoin') && 'arrayJoin(). Write ARRAY JOIN instead',
  ].find(Boolean);
  refuseIf(obstacle, `it aggregates the rows of a subquery with ${obstacle}`);
}
