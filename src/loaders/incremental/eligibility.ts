import { familyOf } from '../../analysis/aggregates.ts';
import { clockNamed } from '../../analysis/clock.ts';
import {
  about,
  columnsReached,
  isInEveryPart,
  readColumns,
  type TableName,
} from '../../analysis/defaults.ts';
import { readFunctions } from '../../analysis/functions.ts';
import type { Expression, Query, Tree } from '../../analysis/tree.ts';
import { findAll, isAggregating, nodesOf } from '../../analysis/walk.ts';
import type { Database } from '../../clickhouse/database.ts';
import { tokenize } from '../../sql/tokens.ts';
import { Ineligible } from './ineligible.ts';

function refuseIf(condition: unknown, reason: string): void {
  if (condition) throw new Ineligible(reason);
}

/** Throws `Ineligible` unless the statement aggregates the rows of one table, and does nothing but that. */
export function checkForm(tree: Tree): { query: Query; table: TableName } {
  const [, query, ...nodes] = nodesOf([tree]);
  const has = (kind: RegExp): boolean => nodes.some((node) => kind.test(node.kind));
  for (const { reason } of findAll('unknown', [tree]))
    throw new Ineligible(`it cannot be analysed (${reason})`);
  if (query?.kind !== 'query' || has(/^(query|union)$/)) throw new Ineligible('it has a subquery or UNION');
  refuseIf(has(/^(join|arrayJoin)$/), 'it has a join');
  const { from, totals, having, qualify, interpolate } = query;
  const calls = findAll('call', [query]);
  // Only a source has an id. Here it would be the right side of IN.
  const isInTable = calls.some(({ args }) => args.some((arg) => 'id' in arg));
  if (from.kind !== 'table' || isInTable) throw new Ineligible('it does not read one table');
  refuseIf(from.isFinal, 'it has FINAL');
  refuseIf(from.sample !== undefined, 'it has SAMPLE');
  refuseIf(tree.settings.length > 0, 'it has a SETTINGS clause');
  refuseIf(qualify.length > 0 || calls.some(({ role }) => role === 'window'), 'it has a window function');
  refuseIf(totals, `it has ${totals}`);
  // A bare INTERPOLATE takes every column, and the tree does not show it.
  refuseIf(interpolate.length > 0 || /\bINTERPOLATE\b/i.test(tree.statement.sql), 'it has INTERPOLATE');
  refuseIf(!isAggregating(query), 'it does not aggregate');
  refuseIf(
    findAll('constant', [query]).some(({ value }) => value === undefined),
    'it has a constant that cannot be written back exactly',
  );
  for (const { name, role } of calls) {
    refuseIf(
      role === 'aggregate' && !familyOf(name),
      `${name}() is not known to be independent of the order of rows`,
    );
  }
  // Which groups pass would be chance, and the self-check would take that for a fault.
  for (const { name, role } of findAll('call', having)) {
    refuseIf(
      role === 'aggregate' && familyOf(name) === 'loose',
      `its HAVING reads ${name}(), which differs between runs`,
    );
  }
  const [database = '', name = ''] = from.name.split(/\.(.*)/s);
  return { query, table: { database, name } };
}

/**
 * Refuses whatever could give another value for the same part under the same table definition.
 * `kept` are the expressions that go into the states. The rest of the tree is worked out at each refresh.
 */
export async function checkDeterminism(
  database: Database,
  table: TableName,
  tree: Tree,
  kept: readonly Expression[],
): Promise<void> {
  const [columns = []] = (await readColumns(database, about(table))).values();
  const used = findAll('column', kept).map(({ name }) => name);
  const virtual = used.find((name) => name.startsWith('_') && columnsReached(columns, [name]).length === 0);
  refuseIf(virtual, `it reads the virtual column ${virtual}`);
  refuseIf(
    columns.some(({ name }) => name === '_part'),
    'its table has a column named _part',
  );

  const [filter] = await database.rows<[name: string]>({
    sql: `SELECT name FROM system.settings
      WHERE name IN ('additional_table_filters', 'additional_result_filter') AND value NOT IN ('', '{}')`,
  });
  refuseIf(filter, `the user's profile sets ${filter}`);

  const functions = await readFunctions(database);
  refuseIf(
    functions.get('plus')?.isDeterministic === undefined,
    'ClickHouse says which functions are deterministic only from 26.5',
  );
  const varies = (name: string): boolean => functions.get(name.toLowerCase())?.isDeterministic === false;
  for (const { name, isAlias, expression } of columnsReached(columns, used)) {
    const isVarying = callsIn(expression).some(varies) || /\b(current_|localtime)/i.test(expression);
    refuseIf(
      isVarying && (isAlias || !(await isInEveryPart(database, table, name))),
      `the column ${name} is worked out as it is read, from ${expression}`,
    );
  }

  const keptCalls = new Set(findAll('call', kept));
  const refused =
    findAll('call', [tree]).find(
      (call) =>
        varies(call.name) &&
        !clockNamed(call.name)?.at &&
        (keptCalls.has(call) || !call.name.startsWith('dict')),
    )?.name ??
    // The tree shows the body of a user's function, which can be replaced at any time.
    callsIn(tree.statement.sql).find((name) => functions.get(name.toLowerCase())?.isBuiltIn === false);
  refuseIf(refused, `${refused}() may give another value for the same rows`);
}

function callsIn(sql: string): string[] {
  return tokenize(sql).flatMap(({ text }, at, tokens) => (tokens[at + 1]?.text === '(' ? text : []));
}
