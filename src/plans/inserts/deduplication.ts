import { isReplicated } from '../../analysis/storage.ts';
import type { Database } from '../../clickhouse/database.ts';
import { ACCESS_DENIED, isFault } from '../../clickhouse/failures.ts';
import { Mismatch } from '../../clickhouse/values/mismatch.ts';
import { tokenize } from '../../sql/tokens.ts';
import { type Route, routesWithin } from './routes.ts';
import { canKeepTokenWithoutRows, readServerState } from './server-state.ts';
import { findUnstableKey } from './stable-keys.ts';
import type { Target } from './target.ts';

const WINDOW = 'non_replicated_deduplication_window';
const OR_DROP_KEY = 'or remove idempotencyKey';

/** Why an insert must not be sent a second time, if it must not. `sent` names the columns that every row has. */
export async function whyNoRetry(
  database: Database,
  target: Target,
  sent: ReadonlySet<string>,
): Promise<Mismatch | undefined> {
  let reason = (await findDisabled(database)) ?? findUnseen(target) ?? findMisrouted(target, sent);
  for (const route of routesWithin(target.route)) reason ??= await findDuplicates(database, route);
  return reason ?? findMissingGrant(database, target);
}

/** On servers that have this setting, it wins over the `insert_deduplicate` that each insert is sent with. */
async function findDisabled(database: Database): Promise<Mismatch | undefined> {
  const sql = "SELECT 1 FROM system.settings WHERE name = 'deduplicate_insert' AND value = 'disable'";
  if ((await database.rows({ sql })).length === 0) return undefined;
  return new Mismatch(
    "This user's profile has deduplicate_insert = 'disable'.",
    `Set it to 'enable', ${OR_DROP_KEY}.`,
  );
}

function findUnseen({ definitions }: Target): Mismatch | undefined {
  const id = definitions.keys().find((other) => !definitions.get(other));
  if (id === undefined) return undefined;
  return new Mismatch(
    `Rows go on to ${id}, which this user cannot see on this server, so it may not deduplicate.`,
    `Run GRANT SHOW TABLES ON ${id}, ${OR_DROP_KEY}.`,
  );
}

function findMisrouted({ route }: Target, sent: ReadonlySet<string>): Mismatch | undefined {
  const key = findUnstableKey(route, sent);
  if (!key) return undefined;
  return new Mismatch(
    `${key.route.table.id} may put a retry in another ${key.chooses} and store it twice, as ${key.cause}.`,
    `Let required fields of the input decide the ${key.chooses}, ${OR_DROP_KEY}.`,
  );
}

/** Why one table would store a repeated insert twice, if it would. */
async function findDuplicates(
  database: Database,
  { table, definition }: Route,
): Promise<Mismatch | undefined> {
  const { id, engine } = table;
  if (['MaterializedView', 'Alias', 'Null', 'Distributed'].includes(engine)) return undefined;
  if (!engine.endsWith('MergeTree')) {
    return new Mismatch(
      `${id} is a ${engine} table, which cannot deduplicate.`,
      `Use a MergeTree, ${OR_DROP_KEY}.`,
    );
  }
  const setting = isReplicated(table) ? 'replicated_deduplication_window' : WINDOW;
  const tokens = tokenize(definition);
  const at = tokens.findIndex(({ text, depth }) => depth === 0 && text === setting);
  const deduplicates =
    at < 0
      ? isReplicated(table) || (await hasDefaultWindow(database))
      : /[1-9]/.test(`${tokens[at + 2]?.text}`);
  if (deduplicates) return undefined;
  return new Mismatch(
    `${id} does not deduplicate inserts, so a retry would be stored twice.`,
    `Run ALTER TABLE ${id} MODIFY SETTING ${setting} = 10000, ${OR_DROP_KEY}.`,
  );
}

/** The server's configuration can give every table a window. Seeing that takes a grant. */
async function hasDefaultWindow(database: Database): Promise<boolean> {
  try {
    const sql = `SELECT 1 FROM system.merge_tree_settings WHERE name = '${WINDOW}' AND value != '0'`;
    return (await database.rows({ sql })).length > 0;
  } catch (error) {
    if (isFault(error, 'statement')) return false;
    throw error;
  }
}

async function findMissingGrant(database: Database, target: Target): Promise<Mismatch | undefined> {
  if (!canKeepTokenWithoutRows(target)) return undefined;
  try {
    await readServerState(database, target);
    return undefined;
  } catch (error) {
    if (!isFault(error, 'server', 'statement')) throw error;
    // A shard that is down must not stop the start. The first insert meets any other trouble again.
    if (error.errorNumber !== ACCESS_DENIED) return undefined;
    const grant = error.detail.includes('system.events') ? 'SELECT ON system.events' : 'REMOTE ON *.*';
    return new Mismatch(
      'This user cannot see whether ClickHouse dropped an insert as a duplicate, so a crash could lose rows unnoticed.',
      `Run GRANT ${grant}, ${OR_DROP_KEY}.`,
    );
  }
}
