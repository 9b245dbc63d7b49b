import type { Lineage } from '../../analysis/lineage.ts';
import { among, type TableDefinition } from '../../analysis/system-tables.ts';
import type { Database } from '../../clickhouse/database.ts';
import { ACCESS_DENIED, isFault } from '../../clickhouse/failures.ts';
import { Mismatch } from '../../clickhouse/values/mismatch.ts';
import { quoteString } from '../../sql/quote.ts';

export interface Column {
  readonly name: string;
  readonly type: string;
  /** MATERIALIZED, ALIAS, EPHEMERAL, DEFAULT or empty. */
  readonly defaultKind: string;
  readonly defaultExpression: string;
}

/** A table that an insert reaches, and where the rows go from there. */
export interface Route {
  readonly table: TableDefinition;
  readonly columns: readonly Column[];
  readonly partitionKey: string;
  /** The `CREATE` statement. */
  readonly definition: string;
  /** It is a materialized view that runs its SELECT on the rows. One that is written to only passes them on. */
  readonly selects: boolean;
  /** Where a table that keeps no rows itself puts them, as a Distributed table or a materialized view does. */
  readonly storage: Route | undefined;
  /** The `database.table` of that, even if it does not exist on this server. */
  readonly targetId: string | undefined;
  /** For a Distributed table: each name and type that the table behind it has on some shard. */
  readonly shardColumns: readonly Pick<Column, 'name' | 'type'>[];
  /** The materialized views that read from it. */
  readonly views: readonly Route[];
}

export type Definition = [id: string, create: string, partitionKey: string, views: string[]];

export interface Routing {
  readonly route: Route;
  /** By `database.table`, for each table that rows reach. Undefined for one that this user cannot see. */
  readonly definitions: ReadonlyMap<string, Definition | undefined>;
}

export async function readRouting(lineage: Lineage, first: TableDefinition): Promise<Routing> {
  const { database } = lineage;
  const definitions = new Map<string, Definition | undefined>();

  async function routeOf(table: TableDefinition, selects: boolean, path: readonly string[]): Promise<Route> {
    // Read before the columns, so that a table that is altered meanwhile is later found to have changed.
    const found = (await readDefinitions(database, [table.id])).get(table.id);
    if (!definitions.has(table.id)) definitions.set(table.id, found);
    const [, definition = '', partitionKey = '', viewIds = []] = found ?? [];
    const columns = await readColumns(database, table);
    const follow = async (id: string | undefined, isView: boolean): Promise<Route[]> => {
      if (id === undefined || path.includes(id)) return [];
      const next = lineage.find(id);
      if (!next) definitions.set(id, undefined);
      return next ? [await routeOf(next, isView, [...path, id])] : [];
    };
    const [storage] = await follow(lineage.targetOf(table), false);
    const views: Route[] = [];
    for (const id of viewIds) views.push(...(await follow(id, true)));
    const targetId = lineage.targetOf(table);
    const shardColumns = await readShardColumns(database, { table, targetId });
    return { table, columns, partitionKey, definition, selects, targetId, storage, shardColumns, views };
  }

  return { route: await routeOf(first, false, [first.id]), definitions };
}

/** One statement that tells whether any of the tables has been altered or has gained a view. */
export async function readDefinitions(
  database: Database,
  ids: readonly string[],
): Promise<Routing['definitions']> {
  const rows = await database.rows<Definition>({
    sql: `SELECT concat(database, '.', name), create_table_query, partition_key,
        arraySort(arrayMap((d, t) -> concat(d, '.', t), dependencies_database, dependencies_table))
      FROM system.tables WHERE ${among(ids, 'name')}`,
  });
  return new Map(ids.map((id) => [id, rows.find(([other]) => other === id)]));
}

/** The cluster of a Distributed table, as SQL. */
export function clusterOf({ engine, engineArguments }: TableDefinition): string | undefined {
  return engine === 'Distributed' ? engineArguments[0]?.[0]?.text : undefined;
}

/** A shard that is down is left out. It must not stop the start, and an insert that needs it fails anyway. */
export async function readShardColumns(
  database: Database,
  { table, targetId = '' }: Pick<Route, 'table' | 'targetId'>,
): Promise<Route['shardColumns']> {
  const cluster = clusterOf(table);
  if (!cluster || !(await database.canSet())) return [];
  const own = `SELECT name, type FROM system.columns WHERE ${among([targetId], 'table')}`;
  const rows = await database
    .rows<[string, string]>({
      sql: `SELECT DISTINCT * FROM cluster(${cluster}, view(${own})) ORDER BY ALL`,
      settings: { skip_unavailable_shards: 1 },
    })
    .catch((error) => {
      if (!isFault(error, 'statement') || error.errorNumber !== ACCESS_DENIED) throw error;
      throw new Mismatch(
        `This user cannot see the types on the shards of ${table.id}, which could alter values unnoticed.`,
        'Run GRANT REMOTE ON *.*.',
      );
    });
  return rows.map(([name, type]) => ({ name, type }));
}

async function readColumns(database: Database, table: TableDefinition): Promise<Column[]> {
  const rows = await database.rows<[string, string, string, string]>({
    sql: `SELECT name, type, default_kind, default_expression FROM system.columns
      WHERE database = {database:String} AND table = {table:String}`,
    params: { database: quoteString(table.database), table: quoteString(table.name) },
  });
  return rows.map(([name, type, defaultKind, defaultExpression]) => ({
    name,
    type,
    defaultKind,
    defaultExpression,
  }));
}

export function nextOf({ storage, views }: Route): readonly Route[] {
  return storage ? [storage, ...views] : views;
}

/** The route and all that follow from it. */
export function routesWithin(route: Route): Route[] {
  return [route, ...nextOf(route).flatMap(routesWithin)];
}

/** The route and those that it passes its rows to as they are. The last one keeps them. */
export function forwardsOf(route: Route): Route[] {
  return [route, ...(route.storage ? forwardsOf(route.storage) : [])];
}
