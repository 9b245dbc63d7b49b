import { quoteString } from '../sql/quote.ts';
import { type Lineage, literalIn } from './lineage.ts';
import { COUNTED_ENGINES, type GuardedTable, type TableDefinition } from './system-tables.ts';

/** These have no rows of their own. */
const PASSING_ENGINES = ['MaterializedView', 'Alias', 'Merge', 'Null'];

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
    (await lineage.mayRead(name)) ? undefined : `this user lacks the grant SELECT ON system.${name}`;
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
