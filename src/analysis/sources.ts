import type { Statement } from '../clickhouse/database.ts';
import { quoteIdentifier } from '../sql/quote.ts';
import { clockNamed, readsClock } from './clock.ts';
import { type ColumnDefault, columnsReached, isInEveryPart, readColumns } from './defaults.ts';
import { type Footprint, type OwnedTree, type Read, readFootprint } from './footprint.ts';
import type { Lineage } from './lineage.ts';
import { readTrees } from './read-tree.ts';
import { IN_LOCAL_DATABASE, type TableDefinition } from './system-tables.ts';
import type { Tree } from './tree.ts';
import { findAll, nodesOf } from './walk.ts';
import { lacksGrant, whyMergesCount, whyUnwatchable } from './watchable.ts';

/** A field's statement, or that of a lookup which its result can hold. */
export type Traced = Statement & Pick<OwnedTree, 'lookup'>;

/** What some queries read. */
export interface Sources {
  /** What was traced, so that it can be traced again when a table's definition changes. */
  readonly statements: readonly Traced[];
  /** Every `database.table` whose change may change the result, through views and lineage too. */
  readonly tables: readonly string[];
  /** What cannot be watched, and so is polled. */
  readonly polled: readonly { readonly source: string; readonly reason: string }[];
  /** `now()` or `now64()` is read, perhaps inside a view. */
  readonly readsClock: boolean;
  /** Or why there is none, so that every change to every table counts. */
  readonly footprint: Footprint | string;
}

/** SQL that may read another table: a subquery, a lookup, or IN with anything but a list of literals. */
const MAY_READ_TABLE = /\b(select\b|dict|joinGet|(global|not|null)*in\b(?![\s([]*[-\d']))/i;

/** Finds all that the statements read. What cannot be traced or watched is reported as polled. */
export async function traceSources(lineage: Lineage, statements: readonly Traced[]): Promise<Sources> {
  const own = await readTrees(
    lineage,
    statements.map(({ lookup: _, ...statement }) => statement),
  );
  const defaults = await defaultsEvaluatedBy(lineage, own);
  const trees = [...own, ...(await readTrees(lineage, defaults.statements))];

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
  const owned = trees.map((tree, at) => ({ tree, lookup: statements[at]?.lookup }));
  const whyNoFootprint = polled.size > 0 ? 'it is polled' : whyMergesCount(trees);
  return {
    statements,
    tables: lineage.withWriters(names),
    polled: [...polled].map(([source, reason]) => ({ source, reason })),
    readsClock: readsClock(trees),
    footprint: whyNoFootprint ?? (await readFootprint(lineage, owned, defaults.doubt)),
  };
}

/** None if there is no footprint. */
export function readsOf({ footprint }: Sources): readonly Read[] {
  return typeof footprint === 'string' ? [] : footprint.reads;
}

/** For a result whose dependence on the clock is not followed: how often it must be refreshed with no change. */
export function blindEveryMs({ readsClock }: Sources): number {
  return readsClock ? 1000 : 60_000;
}

/** How often a result must be refreshed with no change, unless its view says otherwise. It may be never. */
export function defaultEveryMs(sources: Sources): number {
  const { footprint } = sources;
  if (typeof footprint === 'string' || !footprint.clock) return blindEveryMs(sources);
  return footprint.inexact ? 60_000 : Number.POSITIVE_INFINITY;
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
 * `doubt` tells of one that reads the clock, if it cannot be known whether it is evaluated.
 */
async function defaultsEvaluatedBy(
  lineage: Lineage,
  trees: readonly Tree[],
): Promise<{ statements: Statement[]; doubt: string | undefined }> {
  const used = findAll('column', trees).map(({ name }) => name);
  const defaults = await lineage.once('defaults', (database) =>
    readColumns(database, `${IN_LOCAL_DATABASE} AND default_expression != ''`),
  );
  const statements: Statement[] = [];
  let doubt: string | undefined;
  for (const table of new Set(findAll('table', trees).flatMap(({ definition }) => definition ?? []))) {
    for (const column of columnsReached(defaults.get(table.id) ?? [], used)) {
      const varies = await variesOnRead(lineage, table, column);
      if (varies) statements.push(selectFrom(table, column.expression));
      if (varies === undefined)
        doubt ??= `older rows may take ${column.name} from its default, and ${lacksGrant('parts_columns')}`;
    }
  }
  return { statements, doubt };
}

/** Undefined if that cannot be known. `ts DEFAULT now()` is too common to refresh each second for on suspicion. */
async function variesOnRead(
  lineage: Lineage,
  table: TableDefinition,
  { name, isAlias, expression }: ColumnDefault,
): Promise<boolean | undefined> {
  const mayReadTable = MAY_READ_TABLE.test(expression);
  if (!mayReadTable && !mayReadClock(expression)) return false;
  if (isAlias) return true;
  if (!table.engine.endsWith('MergeTree')) return mayReadTable;
  if (!(await lineage.mayRead('parts_columns'))) return mayReadTable || undefined;
  return !(await lineage.once(`${name} in ${table.id}`, (database) => isInEveryPart(database, table, name)));
}
