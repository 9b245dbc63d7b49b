import { quoteString } from '../sql/quote.ts';
import { tokenize } from '../sql/tokens.ts';
import { clockNamed } from './clock.ts';
import { READS_NEIGHBOURS, readFunctions } from './functions.ts';
import { type Lineage, literalIn } from './lineage.ts';
import { COUNTED_ENGINES, type GuardedTable, type TableDefinition } from './system-tables.ts';
import type { Tree } from './tree.ts';
import { findAll } from './walk.ts';

/** These have no rows of their own. */
const PASSING_ENGINES = ['MaterializedView', 'Alias', 'Merge', 'Null'];

/** Servers before 26.5 do not say which functions are deterministic. These are not. */
const VARIES = /^(rand|generate|array(Partial)?Shuffle|arrayRandom|uptime|fuzz|file$|region|getSetting)/i;
/** These are not deterministic, but change only with what is watched. */
const IS_WATCHED = /^(dict|joinGet|arrayJoin$|exists$|grouping$|(server)?timezone$)/i;
/** Virtual columns that say where a row is stored. */
const SHOWS_STORAGE = /^_(part|block_|disk_name)/;

export function hasOwnRows(table: TableDefinition | undefined): boolean {
  return table !== undefined && table.engine !== 'Distributed' && !PASSING_ENGINES.includes(table.engine);
}

export function lacksGrant(table: GuardedTable): string {
  return `this user lacks the grant SELECT ON system.${table}`;
}

/** Why a merge may alter the result even though it keeps the rows, if it may. */
export function whyMergesCount(trees: readonly Tree[]): string | undefined {
  const column = findAll('column', trees).find(({ name }) => SHOWS_STORAGE.test(name));
  const call = findAll('call', trees).find(({ name }) => READS_NEIGHBOURS.test(name));
  const culprit = column?.name ?? (call && `${call.name}()`);
  return culprit && `${culprit} depends on how the rows are stored`;
}

/** Why the result may change while the watcher sees nothing, if it may. */
export async function whyInexact(lineage: Lineage, trees: readonly Tree[]): Promise<string | undefined> {
  const policies = await lineage.once('row policies', async (database) => {
    const sql = "SELECT concat(database, '.', table) FROM system.row_policies";
    return (await lineage.mayRead('row_policies')) && (await database.rows<[string]>({ sql })).flat();
  });
  for (const { id, database, engine } of findAll('table', trees).flatMap((table) => table.definition ?? [])) {
    if (COUNTED_ENGINES.includes(engine)) return `only the size of ${id} can be watched`;
    if (!policies) return `${id} may have a row policy, and ${lacksGrant('row_policies')}`;
    if (policies.includes(id) || policies.includes(`${database}.`)) return `${id} has a row policy`;
  }
  const functions = await lineage.once('functions', readFunctions);
  const varies = (name: string): boolean =>
    !clockNamed(name) &&
    !IS_WATCHED.test(name) &&
    (functions.get(name.toLowerCase())?.isDeterministic === false || VARIES.test(name));
  // The tree shows the body of a user's function, which can be replaced at any time.
  const written = findAll('statement', trees).flatMap(({ statement }) => tokenize(statement.sql));
  const name =
    findAll('call', trees).find((call) => varies(call.name))?.name ??
    written.find(({ text }) => functions.get(text.toLowerCase())?.isBuiltIn === false)?.text;
  return name && `${name}() may give another value for the same rows`;
}

/**
 * Why the watcher cannot tell when a table's rows change, if it cannot.
 * `isSequential` says that the table is read with `select_sequential_consistency`.
 */
export async function whyUnwatchable(
  lineage: Lineage,
  table: TableDefinition | undefined,
  isSequential: boolean,
): Promise<string | undefined> {
  if (!table) return 'it is not a local table that this user can see';
  const { engine, engineArguments, create } = table;
  const grant = async (name: GuardedTable): Promise<string | undefined> =>
    (await lineage.mayRead(name)) ? undefined : lacksGrant(name);
  if (isSequential && engine.startsWith('Replicated')) {
    return 'with select_sequential_consistency, a part becomes readable at its quorum, which cannot be watched';
  }
  if (engine.endsWith('MergeTree')) return grant('parts');
  if (engine === 'Dictionary') {
    const isLoadedWhole = !/\bLAYOUT\(\w*(DIRECT|CACHE)\b/i.test(create);
    return isLoadedWhole ? grant('dictionaries') : 'its layout asks the source at query time';
  }
  if (engine === 'Distributed')
    return (await grant('clusters')) ?? whyRemote(lineage, literalIn(engineArguments[0]));
  return [...COUNTED_ENGINES, ...PASSING_ENGINES].includes(engine)
    ? undefined
    : `the ${engine} engine cannot be watched`;
}

async function whyRemote(lineage: Lineage, cluster: string): Promise<string | undefined> {
  const sql = `SELECT max(is_local) FROM system.clusters WHERE cluster = ${quoteString(cluster)} GROUP BY shard_num`;
  const shards = await lineage.once(sql, (database) => database.rows<[isLocal: number]>({ sql }));
  return shards.length > 0 && shards.every(([isLocal]) => isLocal) ? undefined : 'it has a remote shard';
}
