import type { Statement } from '../clickhouse/database.ts';
import { quoteIdentifier } from '../sql/quote.ts';
import { clockNamed, readsClock } from './clock.ts';
import { type ColumnDefault, columnsReached, isInEveryPart, readColumns } from './defaults.ts';
import type { Lineage } from './lineage.ts';
import { readTrees } from './read-tree.ts';
import { IN_LOCAL_DATABASE, type TableDefinition } from './system-tables.ts';
import type { Tree } from './tree.ts';
import { findAll, nodesOf } from './walk.ts';
import { whyUnwatchable } from './watchable.ts';

/** What some queries read. */
export interface Sources {
  /** What was traced, so that it can be traced again when a table's definition changes. */
  readonly statements: readonly Statement[];
  /** Every `database.table` whose change may change the result, through views and lineage too. */
  readonly tables: readonly string[];
  /** What cannot be watched, and so is polled. */
  readonly polled: readonly { readonly source: string; readonly reason: string }[];
  /** `now()` or `now64()` is read, perhaps inside a view. */
  readonly readsClock: boolean;
}

/** SQL that may read another table: a subquery, a lookup, or IN with anything but a list of literals. */
const MAY_READ_TABLE = /\b(select\b|dict|joinGet|(global|not|null)*in\b(?![\s([]*[-\d']))/i;

/** Finds all that the statements read. What cannot be traced or watched is reported as polled. */
export async function traceSources(lineage: Lineage, statements: readonly Statement[]): Promise<Sources> {
  const own = await readTrees(lineage, statements);
  const trees = [...own, ...(await readTrees(lineage, await defaultsEvaluatedBy(lineage, own)))];

  const settings = [...lineage.settings, ...findAll('statement', trees).flatMap((tree) => tree.settings)];
  const polled = new Map<string, string>();
  for (const { name, value } of settings) {
    const isUntraced =
      /^additional_(table_filters|result_filter)$/.test(name) &&
      (MAY_READ_TABLE.test(value) || mayReadClock(value));
    if (isUntraced) polled.set(name, 'what this setting reads is not traced');
  }
  const isSequential = settings.some(
    ({ name, value }) => name === 'select_sequential_consistency' && value !== '0',
  );

  const names = new Set<string>();
  for (const node of nodesOf(trees)) {
    if (node.kind === 'unknown')
      polled.set(node.within, `what it reads could not be traced (${node.reason})`);
    if (node.kind === 'opaque') polled.set(`${node.name}()`, 'its contents cannot be watched');
    if (node.kind === 'view' || node.kind === 'table') names.add(node.name);
    const reason = node.kind === 'table' && (await whyUnwatchable(lineage, node.definition, isSequential));
    if (reason) polled.set(node.name, reason);
  }
  // A set's iterator also visits what is added on the way.
  for (const name of names) {
    const table = lineage.tables.get(name);
    for (const writer of table ? lineage.writersOf(table) : []) names.add(writer.id);
  }
  return {
    statements,
    tables: [...names].sort(),
    polled: [...polled].map(([source, reason]) => ({ source, reason })),
    readsClock: readsClock(trees),
  };
}

export function mergeSources(...all: readonly Sources[]): Sources {
  return {
    statements: [...new Set(all.flatMap(({ statements }) => statements))],
    tables: [...new Set(all.flatMap(({ tables }) => tables))].sort(),
    polled: [
      ...new Map(all.flatMap(({ polled }) => polled.map((entry) => [entry.source, entry] as const))).values(),
    ],
    readsClock: all.some((sources) => sources.readsClock),
  };
}

/** A statement that reads an expression from a table. */
export function selectFrom({ database, name }: TableDefinition, expression = '1'): Statement {
  return { sql: `SELECT ${expression} FROM ${quoteIdentifier(database)}.${quoteIdentifier(name)}` };
}

function mayReadClock(sql: string): boolean {
  return sql.split(/\W+/).some(clockNamed);
}

/**
 * The column defaults that are evaluated as the statements run, and may read a table or the clock.
 * A statement's own tree shows neither a DEFAULT, nor an ALIAS in a table behind a Merge or Distributed one.
 */
async function defaultsEvaluatedBy(lineage: Lineage, trees: readonly Tree[]): Promise<Statement[]> {
  const used = findAll('column', trees).map(({ name }) => name);
  const defaults = await lineage.once('defaults', (database) =>
    readColumns(database, `${IN_LOCAL_DATABASE} AND default_expression != ''`),
  );
  const found: Statement[] = [];
  for (const table of new Set(findAll('table', trees).flatMap(({ definition }) => definition ?? []))) {
    for (const column of columnsReached(defaults.get(table.id) ?? [], used)) {
      if (await variesOnRead(lineage, table, column)) found.push(selectFrom(table, column.expression));
    }
  }
  return found;
}

async function variesOnRead(
  lineage: Lineage,
  table: TableDefinition,
  { name, isAlias, expression }: ColumnDefault,
): Promise<boolean> {
  const mayReadTable = MAY_READ_TABLE.test(expression);
  if (!mayReadTable && !mayReadClock(expression)) return false;
  if (isAlias) return true;
  // Where it cannot be known, `ts DEFAULT now()` is taken to be stored: it is too common to refresh each second for.
  if (!table.engine.endsWith('MergeTree') || !(await lineage.mayRead('parts_columns'))) return mayReadTable;
  return !(await lineage.once(`${name} in ${table.id}`, (database) => isInEveryPart(database, table, name)));
}
