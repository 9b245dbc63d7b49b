import { isReplicated } from '../../analysis/storage.ts';
import { among } from '../../analysis/system-tables.ts';
import type { Database } from '../../clickhouse/database.ts';
import { quoteString } from '../../sql/quote.ts';
import { clusterOf, routesWithin } from './routes.ts';
import type { Target } from './target.ts';

/** What the servers that store a target's rows say of themselves. */
export interface ServerState {
  /** Of the one that started last. */
  readonly uptimeSeconds: number;
  /** Grows whenever one of them drops any insert as a duplicate. */
  readonly duplicates: number;
  /** When they were asked, on this process's monotonic clock. */
  readonly askedAtMs: number;
}

/** Whether some table on the way keeps its deduplication tokens apart from its parts. See `crash-check.ts`. */
export function canKeepTokenWithoutRows({ route }: Target): boolean {
  return routesWithin(route).some(({ table }) => table.engine.endsWith('MergeTree') && !isReplicated(table));
}

export async function readServerState(database: Database, target: Target): Promise<ServerState> {
  const askedAtMs = performance.now();
  const rows = await askEveryServer(
    database,
    target,
    "SELECT uptime(), toFloat64(sum(value)) FROM system.events WHERE event = 'DuplicatedInsertedBlocks'",
  );
  return {
    uptimeSeconds: Math.min(...rows.map(([seconds]) => Number(seconds))),
    duplicates: rows.reduce((sum, [, count]) => sum + Number(count), 0),
    askedAtMs,
  };
}

/** Whether no insert at all was dropped between two readings. A restart would have set the count back. */
export function droppedNothing(before: ServerState, after: ServerState): boolean {
  const stayedUp = after.uptimeSeconds * 1000 >= performance.now() - before.askedAtMs;
  return after.duplicates === before.duplicates && stayedUp;
}

/** False if all of the target's tables were made since their server started, so that they have seen no crash. */
export async function hasSeenRestart(database: Database, target: Target): Promise<boolean> {
  // Both clocks count whole seconds, which can put the start a second late.
  const older = await askEveryServer(
    database,
    target,
    `SELECT metadata_modification_time > 0 FROM system.tables WHERE ${among([...target.definitions.keys()], 'name')}
      AND metadata_modification_time < now() - uptime() - 1`,
  );
  if (older.length === 0 || older.some(([isDated]) => isDated)) return older.length > 0;
  // The embedded engine's default database does not date its tables. They are new if it started without data.
  const loaded = "SELECT 1 FROM system.events WHERE event = 'LoadedDataParts' AND value > 0";
  return (await askEveryServer(database, target, loaded)).length > 0;
}

/** Whether a row policy may hide rows of the target's tables from this user. */
export async function hasRowPolicy(database: Database, target: Target): Promise<boolean> {
  const names = routesWithin(target.route).flatMap(({ table }) => [table.id, `${table.database}.`]);
  const sql = `SELECT 1 FROM system.row_policies
    WHERE concat(database, '.', table) IN (${names.map(quoteString).join(', ')})`;
  return (await askEveryServer(database, target, sql)).length > 0;
}

/** The cluster of each Distributed table on the way, as SQL. */
export function clustersOf({ route }: Target): string[] {
  return [...new Set(routesWithin(route).flatMap(({ table }) => clusterOf(table) ?? []))];
}

/** The rows of a query from this server, and from each server of those clusters. */
function askEveryServer(database: Database, target: Target, select: string): Promise<unknown[][]> {
  const remote = clustersOf(target).map(
    (name) => `SELECT * FROM clusterAllReplicas(${name}, view(${select}))`,
  );
  return database.rows({ sql: [select, ...remote].join(' UNION ALL ') });
}
