import { isDeepStrictEqual } from 'node:util';
import { type Precision, precisionOf } from '../../analysis/aggregates.ts';
import type { TableName } from '../../analysis/defaults.ts';
import { aliasOf, print } from '../../analysis/print.ts';
import { readOwnTree } from '../../analysis/read-tree.ts';
import type { Call, Expression, Limit, Query } from '../../analysis/tree.ts';
import { findAll } from '../../analysis/walk.ts';
import type { Database, Statement } from '../../clickhouse/database.ts';
import { describeColumns } from '../../plans/describe-columns.ts';
import { quoteIdentifier } from '../../sql/quote.ts';
import { checkDeterminism, checkForm } from './eligibility.ts';
import { Ineligible } from './ineligible.ts';
import { listParts } from './parts.ts';
import { readClauses } from './self-check.ts';
import { readClockUse } from './sliding-window.ts';
import {
  combine,
  type FinalStage,
  mergeStatement,
  NOW_PARAMETER,
  partialSql,
  type Stages,
} from './stages.ts';

/** An eligible query, taken apart. It holds for one set of parameters and one definition of its table. */
export interface Split extends Stages {
  /** Constants such as `today()`. States hold only while these keep their values. */
  readonly steady: readonly string[];
  readonly table: TableName;
  readonly definition: string;
  /** The clauses of the query as it was written, for holding results against. */
  readonly written: readonly string[];
  /** Of each column of the result. */
  readonly precisions: readonly Precision[];
}

/** Rejects with `Ineligible` unless merging kept states is sure to give what the query gives. */
export async function splitQuery(database: Database, { sql, params }: Statement): Promise<Split> {
  const { table } = checkForm(await readOwnTree(database, { sql, params }));
  // The table is listed before all that depends on its definition, so that a later change to that is noticed.
  const { definition, now } = await listParts(database, table);
  const tree = await readOwnTree(database, { sql, params });
  const { query } = checkForm(tree);

  const conditions = [...query.prewhere, ...query.where];
  const calls = findAll('call', [query]).filter(({ role }) => role === 'aggregate');
  const aggregates = [...new Map(calls.map((call) => [print(call), call])).values()];
  const others = [...query.groupBy, ...calls.flatMap(({ parameters, args }) => [...parameters, ...args])];
  await checkDeterminism(database, table, tree, [...conditions, ...others]);

  const describe = (statement: Statement): ReturnType<typeof describeColumns> =>
    describeColumns(database, { ...statement, params: { ...params, [NOW_PARAMETER]: now } });
  const { steady, window, filters } = await readClockUse(database, params, conditions, others);
  const from = `${quoteIdentifier(table.database)}.${quoteIdentifier(table.name)} AS ${aliasOf(query.from.id)}`;
  const partial = { from, filters, keys: query.groupBy.map((key) => print(key)), aggregates, window };
  const states = await describe({ sql: partialSql(partial, '0', []) });
  const columns = await describe({ sql });
  const stages = {
    ...partial,
    final: finalStage(query, columns, aggregates),
    structure: states.map(({ name, type }) => `${name} ${type}`).join(),
  };
  if (!isDeepStrictEqual(columns, await describe(mergeStatement(stages, [], undefined)))) {
    throw new Ineligible('its merged states would not have the same column types');
  }
  const precisions = query.columns.map(({ value }, at) => precisionOf(value, columns[at]?.type ?? ''));
  return { ...stages, steady, table, definition, written: await readClauses(database, sql), precisions };
}

/** The clauses after GROUP BY, reading the keys and the merged aggregates from the states instead of from the table. */
function finalStage(
  query: Query,
  columns: readonly { name: string }[],
  aggregates: readonly Call[],
): FinalStage {
  const [keys, calls] = [query.groupBy, aggregates].map((nodes) => nodes.map((node) => print(node))) as [
    string[],
    string[],
  ];
  const overStates = (expression: Expression): string =>
    print(expression, (node) => {
      const text = print(node);
      if (node.kind === 'call' && calls.includes(text))
        return combine(node, 'Merge', `__state${calls.indexOf(text)}`);
      // A constant stays as it is, since some functions take nothing else.
      if (keys.includes(text) && findAll('column', [node]).length > 0) return `__key${keys.indexOf(text)}`;
      if (node.kind === 'column')
        throw new Ineligible(`it reads ${node.name} outside its keys and aggregates`);
      return undefined;
    });
  const clause = (keyword: string, items: readonly string[], separator = ', '): string =>
    items.length > 0 ? `${keyword} ${items.join(separator)}` : '';
  const limitOf = ({ count, offset }: Limit): string =>
    `${count ? `LIMIT ${print(count)}` : ''} ${offset ? `OFFSET ${print(offset)}` : ''}`;

  const items = query.columns.map(
    ({ value }, at) => `${overStates(value)} AS ${quoteIdentifier(columns[at]?.name ?? '')}`,
  );
  const sorts = query.orderBy.map(({ value, order, fill }) => {
    const bounds = [...(fill ?? [])].map(([keyword, bound]) => `${keyword} ${print(bound)}`);
    return `${overStates(value)} ${order}${fill ? ` WITH FILL ${bounds.join(' ')}` : ''}`;
  });
  const { limitBy, limit } = query;
  return {
    select: clause(query.isDistinct ? 'SELECT DISTINCT' : 'SELECT', items),
    havingAndOrder: `${clause('HAVING', query.having.map(overStates), ' AND ')} ${clause('ORDER BY', sorts)}`,
    limits: `${limitOf(limitBy)} ${clause('BY', limitBy.keys.map(overStates))} ${limitOf(limit)} ${limit.withTies ? 'WITH TIES' : ''}`,
  };
}
