import type { Bound } from '../clickhouse/database.ts';
import { quoteString, unquote } from '../sql/quote.ts';
import { type Line, literalOf, under, unknownPartOf } from './explain.ts';
import { call, knownValueOf, stringOf, unknown } from './nodes.ts';
import { ARGUMENT_MARK, PARAMETER_MARK, SUBQUERY_MARK } from './reveal.ts';
import type { Expression, Join, Query, Sort, Source, Unknown } from './tree.ts';
import { conjunctsOf } from './walk.ts';

/** What the lines of one statement refer to. */
export interface Scope {
  /** "the query", or the view that the statement defines. */
  readonly name: string;
  /** The names that the enclosing lambdas' arguments are given. */
  readonly variables: ReadonlyMap<string, string>;
  parameter(offset: number, value: Bound | undefined): Expression;
  table(name: string, args?: ReadonlyMap<string, Expression>): Promise<Source>;
  /** What a table function reads, or a function such as `dictGet`. */
  called(name: string, args: readonly Expression[]): Promise<Source>;
}

const READS_TABLE = /^(dictGet|dictHas$|dictIsIn$|joinGet)/;
const TOTALS: Readonly<Record<string, string>> = {
  rollup: 'WITH ROLLUP',
  cube: 'WITH CUBE',
  grouping_sets: 'GROUPING SETS',
};

export async function readSource(line: Line, scope: Scope): Promise<Source> {
  const { id = '', final, sample_size } = line.attributes;
  const [count, of = 1] = sample_size?.split('/').map(Number) ?? [];
  const source = await (unknownPartOf(line) ? readUnknown(line, scope) : readKnownSource(line, scope));
  return { ...source, id, isFinal: final === '1', sample: count && count / of };
}

async function readKnownSource(line: Line, scope: Scope): Promise<Source> {
  const { id = '', table_name = '', table_function_name = '', is_recursive_cte } = line.attributes;
  const sources = (heading: RegExp): Promise<Source[]> =>
    Promise.all(under(line, heading).map((child) => readSource(child, scope)));
  switch (line.label) {
    case 'QUERY':
      return (await readViewCall(line, scope)) ?? readQuery(line, scope);
    case 'UNION':
      return { kind: 'union', id, parts: await sources(/^QUERIES/), isRecursive: is_recursive_cte === '1' };
    case 'TABLE':
      return (await sources(/^MATERIALIZED/))[0] ?? scope.table(table_name);
    case 'TABLE_FUNCTION': {
      // Here a bare name is that of a database or a table.
      const args = under(line, 'ARGUMENTS').map(async (arg) =>
        arg.attributes.identifier ? stringOf(arg.attributes.identifier) : readExpression(arg, scope),
      );
      return scope.called(table_function_name, await Promise.all(args));
    }
    case 'ARRAY_JOIN': {
      const [from] = (await sources(/^TABLE/)) as [Source];
      const arrays = await readAll(line, 'JOIN EXPRESSIONS', scope);
      return { kind: 'arrayJoin', id, from, arrays, isLeft: line.attributes.is_left === '1' };
    }
    case 'JOIN':
    case 'CROSS JOIN': {
      const { kind: type = 'CROSS', strictness = 'ALL' } = line.attributes;
      const conditions = await readAll(line, 'JOIN EXPRESSION', scope);
      // The last column of an ASOF join's USING is matched with the nearest value, not an equal one.
      const on = conditions.flatMap((condition, at) =>
        condition.kind === 'column' && condition.source === id
          ? call(
              strictness === 'ASOF' && at === conditions.length - 1 ? 'greaterOrEquals' : 'equals',
              condition.definition,
            )
          : conjunctsOf(condition),
      );
      const sides = await sources(/TABLE EXPRESSION$/);
      return sides.reduce((left, right): Join => ({ kind: 'join', id, type, strictness, left, right, on }));
    }
    default:
      return readUnknown(line, scope);
  }
}

/** The view with its arguments, if this query is what `revealViews` has put around a parameterised one. */
async function readViewCall(line: Line, scope: Scope): Promise<Source | undefined> {
  const [first, view] = under(under(line, 'JOIN TREE')[0], /TABLE EXPRESSION$/);
  if (!first || !under(first, 'PROJECTION COLUMNS')[0]?.label.startsWith(ARGUMENT_MARK)) return undefined;
  const { columns } = await readQuery(first, scope);
  const args = columns.map(({ name, value }) => [name.slice(ARGUMENT_MARK.length), value] as const);
  return scope.table(view?.attributes.table_name ?? '', new Map(args));
}

async function readQuery(line: Line, scope: Scope): Promise<Query> {
  const {
    id = '',
    is_distinct,
    is_limit_with_ties,
    is_group_by_with_totals,
    group_by_type,
  } = line.attributes;
  const all = (heading: string): Promise<Expression[]> => readAll(line, heading, scope);
  const one = async (heading: string): Promise<Expression | undefined> => (await all(heading))[0];
  const conditions = async (heading: string): Promise<Expression[]> =>
    (await all(heading)).flatMap(conjunctsOf);
  // Each name is printed with its type, and both may hold spaces.
  const typed = under(line, 'PROJECTION COLUMNS');
  const names = under(line, 'PROJECTION').map(({ attributes }, at) => {
    const type = attributes.result_type ?? attributes.constant_value_type;
    return typed[at]?.label.slice(0, -` ${type}`.length) ?? '';
  });
  const interpolated = under(line, 'INTERPOLATE').map((item) => readAll(item, /EXPRESSION/, scope));
  return {
    kind: 'query',
    id,
    isDistinct: is_distinct === '1',
    interpolate: (await Promise.all(interpolated)).flat(),
    from: await readSource(under(line, 'JOIN TREE')[0] as Line, scope),
    columns: (await all('PROJECTION')).map((value, at) => ({ name: names[at] as string, value })),
    prewhere: await conditions('PREWHERE'),
    where: await conditions('WHERE'),
    groupBy: await all('GROUP BY'),
    totals: group_by_type
      ? (TOTALS[group_by_type] ?? group_by_type)
      : is_group_by_with_totals && 'WITH TOTALS',
    having: await conditions('HAVING'),
    qualify: await conditions('QUALIFY'),
    orderBy: await Promise.all(under(line, 'ORDER BY').map((sort) => readSort(sort, scope))),
    limitBy: {
      keys: await all('LIMIT BY'),
      count: await one('LIMIT BY LIMIT'),
      offset: await one('LIMIT BY OFFSET'),
    },
    limit: { count: await one('LIMIT'), offset: await one('OFFSET'), withTies: is_limit_with_ties === '1' },
  };
}

async function readSort(line: Line, scope: Scope): Promise<Sort> {
  const { sort_direction, nulls_sort_direction = sort_direction, collator, with_fill } = line.attributes;
  const [value] = unknownPartOf(line)
    ? [await readUnknown(line, scope)]
    : await readAll(line, /^EXPRESSION/, scope);
  const fill = new Map<string, Expression>();
  for (const { label } of line.children.filter((child) => child.label.startsWith('FILL '))) {
    for (const bound of await readAll(line, label, scope)) fill.set(label.slice('FILL '.length), bound);
  }
  const nulls = nulls_sort_direction === sort_direction ? 'LAST' : 'FIRST';
  const order = `${sort_direction} NULLS ${nulls}${collator ? ` COLLATE ${quoteString(collator)}` : ''}`;
  return { value: value as Expression, order, fill: with_fill === '1' ? fill : undefined };
}

function readAll(line: Line | undefined, heading: string | RegExp, scope: Scope): Promise<Expression[]> {
  return Promise.all(under(line, heading).map((child) => readExpression(child, scope)));
}

async function readExpression(line: Line, scope: Scope): Promise<Expression> {
  if (unknownPartOf(line)) return readUnknown(line, scope);
  const { column_name: name = '', result_type: type = '', source_id: source } = line.attributes;
  switch (line.label) {
    case 'COLUMN': {
      const variable = scope.variables.get(`${source} ${name}`);
      if (variable) return { kind: 'variable', name: variable };
      if (!source || !type) return unknown(scope.name, `the column ${name} is not understood`);
      return { kind: 'column', name, type, source, definition: await readAll(line, 'EXPRESSION', scope) };
    }
    case 'CONSTANT': {
      const value = literalOf(line.attributes.constant_value ?? '?');
      const [origin] = await readAll(line, 'EXPRESSION', scope);
      if (origin) return origin.kind === 'call' ? { ...origin, value } : origin;
      return { kind: 'constant', type: line.attributes.constant_value_type ?? '', value };
    }
    case 'LAMBDA': {
      const own = under(line, 'ARGUMENTS').map(
        ({ attributes }, at) =>
          [`${attributes.source_id} ${attributes.column_name}`, `__x${scope.variables.size + at}`] as const,
      );
      const [body] = await readAll(line, 'EXPRESSION', {
        ...scope,
        variables: new Map([...scope.variables, ...own]),
      });
      return { kind: 'lambda', variables: own.map(([, variable]) => variable), body: body as Expression };
    }
    case 'FUNCTION':
      return readCall(line, scope);
    default:
      return readSource(line, scope);
  }
}

async function readCall(line: Line, scope: Scope): Promise<Expression> {
  const { function_name: name = '', function_type, result_type: type = '' } = line.attributes;
  if (name === '__getScalar') return unknown(scope.name, 'ClickHouse does not show a subquery');
  const args = await readAll(line, 'ARGUMENTS', scope);
  const [marked, label, subquery] = name === 'tupleElement' && args[0]?.kind === 'call' ? args[0].args : [];
  const mark = unquote(knownValueOf(label) ?? "''");
  if (mark === SUBQUERY_MARK && subquery) return subquery;
  if (mark.startsWith(PARAMETER_MARK))
    return scope.parameter(Number(mark.slice(PARAMETER_MARK.length)), knownValueOf(marked));

  const [window] = under(line, 'WINDOW');
  const sorts = await Promise.all(under(window, 'ORDER BY').map((sort) => readSort(sort, scope)));
  return {
    ...call(name, args),
    role: function_type === 'aggregate' || function_type === 'window' ? function_type : 'ordinary',
    type,
    parameters: await readAll(line, 'PARAMETERS', scope),
    partitionBy: await readAll(window, 'PARTITION BY', scope),
    frame: [...sorts.map(({ value }) => value), ...(await readAll(window, /^FRAME /, scope))],
    frameSql: window && frameSqlOf(window, sorts),
    reads: READS_TABLE.test(name) ? await scope.called(name, args.slice(0, 1)) : undefined,
  };
}

function frameSqlOf({ attributes }: Line, sorts: readonly Sort[]): string {
  const { frame_type: unit, frame_begin_type: begin, frame_end_type: end } = attributes;
  const boundOf = (text = ''): string =>
    text
      .toUpperCase()
      .replace('OFFSET', '?')
      .replace(/^CURRENT$/, 'CURRENT ROW');
  const order = sorts.length > 0 ? `ORDER BY ${sorts.map(({ order }) => `? ${order}`).join(', ')}` : '';
  return unit ? `${order} ${unit} BETWEEN ${boundOf(begin)} AND ${boundOf(end)}` : order;
}

async function readUnknown(line: Line, scope: Scope): Promise<Unknown> {
  const reason = `${unknownPartOf(line) ?? line.label} is not understood`;
  return unknown(scope.name, reason, await readAll(line, /^(?!PROJECTION COLUMNS)/, scope));
}
