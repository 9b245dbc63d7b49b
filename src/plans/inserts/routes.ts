import type { Lineage } from '../../analysis/lineage.ts';
import type { TableDefinition } from '../../analysis/system-tables.ts';
import type { Database } from '../../clickhouse/database.ts';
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
    return { table, columns, partitionKey, definition, selects, storage, views };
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
      FROM system.tables WHERE ${isOneOf(ids)}`,
  });
  return new Map(ids.map((id) => [id, rows.find(([other]) => other === id)]));
}

/** A condition on `system.tables` that spares it reading other tables. Either half of an id may hold a dot. */
export function isOneOf(ids: readonly string[]): string {
  const splits = ids.flatMap((id) =>
    [...id.matchAll(/\./g)].map(({ index }) => [id.slice(0, index), id.slice(index + 1)] as const),
  );
  const half = (at: 0 | 1): string => splits.map((split) => quoteString(split[at])).join(', ');
  return `database IN (${half(0)}) AND name IN (${half(1)})`;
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
