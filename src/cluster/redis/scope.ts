import type { Database } from '../../clickhouse/database.ts';
import { digest } from '../../digest.ts';
import type { Settings } from '../../settings.ts';

/** Raise it when fingerprints or results change their form, so that old and new nodes keep apart. */
const PROTOCOL = 2;

/**
 * Equal on nodes that get the same answer to the same query. ClickHouse is asked, because two URLs may lead
 * to one server, and one URL, such as localhost, to two. The embedded server has no UUID, but has a path.
 */
export async function readScope(database: Database, settings: Settings): Promise<string> {
  const identity = await database.rows({
    sql: `SELECT serverUUID(), hostName(), currentUser(), currentDatabase(),
      (SELECT any(data_path) FROM system.databases WHERE name = currentDatabase())`,
  });
  // Options in the URL, such as a role, change results too.
  const options = new URL(settings.clickhouseUrl as string).searchParams;
  options.delete('password');
  const { maxResultRows, maxResultBytes, watchIntervalMs } = settings;
  // A node without a watcher would lend out results that the others know to be out of date.
  return digest(PROTOCOL, identity, [...options], maxResultRows, maxResultBytes, watchIntervalMs === null);
}
