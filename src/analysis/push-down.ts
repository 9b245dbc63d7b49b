import { parseType } from '../clickhouse/values/types.ts';
import { hasClock } from './clock.ts';
import { type Condition, conditionOf, isBare, keepsValues, typeOf } from './conditions.ts';
import { about, readColumns } from './defaults.ts';
import type { Lineage } from './lineage.ts';
import { print } from './print.ts';
import type { Column, Expression, Join, Node, Query, Source, Table } from './tree.ts';
import { callsOf, childrenOf, columnNamesOf, isAggregating, nodesOf, sidesOf } from './walk.ts';

// A condition is carried from where it is written towards the tables, one step of the query at a time. It passes a
// step only if a row that fails it cannot alter, through that step, any row that meets it. So a row of a table that
// fails a condition which arrives there has no part in the result.

/** One read of a table, with the conditions that reach it. */
export interface TableRead {
  readonly table: Table;
  readonly conditions: readonly Condition[];
  /** They name the columns of a table that passes its reads on to this one. */
  readonly isIndirect: boolean;
  /** What stopped a condition on a parameter on its way here. */
  readonly obstacle: string | undefined;
}

export interface PushedDown {
  readonly reads: readonly TableRead[];
  /** The bounds that did not get to a table on every way that they took. */
  readonly stopped: ReadonlySet<Expression>;
}

/** The conditions on a source's rows. */
type Filter = Pick<TableRead, 'conditions' | 'obstacle'>;

const NO_FILTER: Filter = { conditions: [], obstacle: undefined };

export function pushDown(roots: readonly Node[]): PushedDown {
  const reads: TableRead[] = [];
  const stopped = new Set<Expression>();

  /** Takes the conditions through one step. `move` gives the column that each is about afterwards. */
  function pass(filter: Filter, obstacle: string, move: (column: Column) => Expression | undefined): Filter {
    let isKeyStopped = false;
    const conditions = filter.conditions.flatMap((condition) => {
      const column = move(condition.column);
      if (isBare(column) && keepsValues(typeOf(column), typeOf(condition.column)))
        return { ...condition, column };
      if (condition.kind === 'bound') stopped.add(condition.limit);
      else isKeyStopped = true;
      return [];
    });
    return { conditions, obstacle: isKeyStopped ? obstacle : filter.obstacle };
  }

  /** Visits the subqueries in some expressions, which no condition around them reaches. */
  function visitWithin(nodes: readonly (Node | undefined)[]): void {
    for (const node of nodesOf(nodes, (one) => 'id' in one)) if ('id' in node) visit(node, NO_FILTER);
  }

  /** `names` are what the conditions call the source's columns, where a UNION around it has named them. */
  function visit(source: Source, given: Filter, names = columnNamesOf(source)): void {
    const filter =
      (source.sample ?? 0) > 1 ? pass(given, 'a SAMPLE of so many rows', () => undefined) : given;
    switch (source.kind) {
      case 'table':
        visitTable(source, filter, false);
        return;
      case 'query':
        visitQuery(source, filter, names);
        return;
      case 'join':
        visitJoin(source, filter);
        return;
      case 'arrayJoin':
        visitWithin(source.arrays);
        visit(source.from, within(source.from, filter));
        return;
      case 'view':
        visitWithin(source.args);
        visit(source.body.root, filter);
        return;
      case 'union': {
        const common = source.isRecursive ? pass(filter, 'WITH RECURSIVE', () => undefined) : filter;
        for (const part of source.parts) visit(part, common, names);
        return;
      }
      default:
        pass(filter, '', () => undefined);
        visitWithin(childrenOf(source));
    }
  }

  function visitTable(table: Table, filter: Filter, isIndirect: boolean): void {
    reads.push({ table, ...filter, isIndirect });
    for (const behind of table.behind) {
      if (behind.kind === 'table') visitTable(behind, filter, true);
      else
        visit(
          behind,
          pass(filter, 'a view behind another table', () => undefined),
        );
    }
  }

  function visitQuery(query: Query, outer: Filter, names: readonly string[]): void {
    visitWithin(childrenOf(query).filter((child) => child !== query.from));
    const selected = pass(outer, 'a subquery or view that computes the column', ({ name }) =>
      names.indexOf(name) === names.lastIndexOf(name) ? query.columns[names.indexOf(name)]?.value : undefined,
    );
    const limited = pass(selected, 'a LIMIT, a window function or WITH FILL', (column) =>
      keepsApart(query, column) ? column : undefined,
    );
    const grouped = pass(and(limited, query.having), 'an aggregation', (column) =>
      !isAggregating(query) || (!query.totals && holds(query.groupBy, column)) ? column : undefined,
    );
    const own = and(grouped, [...query.prewhere, ...query.where]);
    const conditions = [...own.conditions, ...equalsOf(own.conditions, query.where)];
    const filter = within(query.from, { ...own, conditions });
    visit(query.from, { ...filter, conditions: [...filter.conditions, ...comparisonsIn(query, filter)] });
  }

  function visitJoin(join: Join, outer: Filter): void {
    const { type, strictness, left, right, on } = join;
    visitWithin(on);
    const isInner = isPlainInner(join);
    const filter = isInner ? and(outer, on) : outer;
    const kept = isInner ? [left, right] : type === 'LEFT' ? [left] : type === 'RIGHT' ? [right] : [];
    const passed = pass(filter, 'a join that keeps or picks rows', (column) =>
      kept.some((side) => isOf(side, column)) ? column : undefined,
    );
    // A row of the other side matters only where it matches a kept row, so what ON says holds for it.
    const matched =
      kept.length === 1 && strictness !== 'ASOF' ? on.flatMap((one) => conditionOf(one) ?? []) : [];
    const equal = equalsOf(passed.conditions, [...on, ...kept.flatMap(heldBy)]);
    for (const { limit } of matched.filter((one) => one.kind === 'bound')) stopped.add(limit);
    for (const side of [left, right]) {
      const all = kept.includes(side)
        ? [...passed.conditions, ...(isInner ? equal : [])]
        : [...matched, ...equal];
      visit(side, { ...passed, conditions: all.filter(({ column }) => isOf(side, column)) });
    }
  }

  /** Drops the conditions on other sources' columns, such as those of an ARRAY JOIN or of an enclosing query. */
  function within(source: Source, filter: Filter): Filter {
    return pass(filter, 'an ARRAY JOIN or a correlated subquery', (column) =>
      isOf(source, column) ? column : undefined,
    );
  }

  visitWithin(roots);
  return { reads, stopped };
}

/** The conditions that hold for a table's own columns. A table in front of it may have others of the same names. */
export async function storedConditionsOf(
  lineage: Lineage,
  { table: { name: id, definition }, conditions, isIndirect }: TableRead,
): Promise<readonly Condition[]> {
  if (!isIndirect || !definition) return conditions;
  const [own = []] = (
    await lineage.once(`columns of ${id}`, (db) => readColumns(db, about(definition)))
  ).values();
  return conditions.filter(({ column }) =>
    own.some(
      ({ name, type, isAlias }) =>
        name === column.name && !isAlias && keepsValues(parseType(type), typeOf(column)),
    ),
  );
}

function and(filter: Filter, conditions: readonly Expression[]): Filter {
  return {
    ...filter,
    conditions: [...filter.conditions, ...conditions.flatMap((one) => conditionOf(one) ?? [])],
  };
}

/** The other places where a query compares its table's time with the clock. Their outcome changes only as a row crosses. */
function comparisonsIn(query: Query, { conditions }: Filter): Condition[] {
  if (query.from.kind !== 'table' || query.orderBy.some(({ fill }) => fill)) return [];
  const filters = conditions.filter((one) => one.kind === 'bound').map(({ limit }) => limit);
  return callsOf(query)
    .map(conditionOf)
    .filter((one) => one?.kind === 'bound')
    .filter(
      ({ column, limit }) => column.source === query.from.id && !filters.includes(limit) && hasClock(limit),
    )
    .map((bound) => ({ ...bound, isFilter: false }));
}

function isOf(source: Source, column: Column): boolean {
  return sidesOf(source).includes(column.source);
}

function holds(expressions: readonly Expression[], column: Column): boolean {
  return expressions.some((one) => isBare(one) && print(one) === print(column));
}

/** Whether what follows a query's aggregation treats the rows of each value of a column by themselves. */
function keepsApart(query: Query, column: Column): boolean {
  const { limit, limitBy, orderBy } = query;
  return (
    !limit.count &&
    !limit.offset &&
    (!limitBy.count || holds(limitBy.keys, column)) &&
    orderBy.every(({ fill }) => !fill) &&
    callsOf(query).every(({ role, partitionBy }) => role !== 'window' || holds(partitionBy, column))
  );
}

function isPlainInner({ type, strictness }: Join): boolean {
  return /^(INNER|CROSS|COMMA)$/.test(type) && strictness === 'ALL';
}

/** What the inner joins of a source make true of all its rows. */
function heldBy(source: Source): Expression[] {
  if (source.kind !== 'join') return [];
  if (isPlainInner(source)) return [...source.on, ...heldBy(source.left), ...heldBy(source.right)];
  return source.type === 'LEFT' ? heldBy(source.left) : [];
}

/** The same conditions on the other sources' columns that are held equal to theirs, directly or in a chain. */
function equalsOf(conditions: readonly Condition[], held: readonly Expression[]): Condition[] {
  const equalities = held.filter((one) => one.kind === 'call').filter(({ name }) => name === 'equals');
  return conditions.flatMap((condition) => {
    const chain = condition.kind === 'key' ? [condition.column] : [];
    // An array's iterator also visits what is added on the way.
    for (const own of chain) {
      for (const { args } of equalities.filter((one) => holds(one.args, own))) {
        const column = args.filter(isBare).find((other) => other.source !== own.source);
        const [a, b] = [typeOf(own), column && typeOf(column)];
        if (column && b && (keepsValues(a, b) || keepsValues(b, a)) && !holds(chain, column))
          chain.push(column);
      }
    }
    return chain.slice(1).map((column) => ({ ...condition, column }));
  });
}
