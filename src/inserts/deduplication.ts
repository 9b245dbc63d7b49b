import type { Table } from '../analysis/system-tables.ts';
import type { Database } from '../clickhouse/database.ts';
import { isFault } from '../clickhouse/failures.ts';
import { Mismatch } from '../clickhouse/values/mismatch.ts';

const WINDOW = 'non_replicated_deduplication_window';
const OR_DROP_KEY = 'or remove idempotencyKey';

/** On servers that have this setting, it wins over the `insert_deduplicate` that each insert is sent with. */
export async function findDisabled(database: Database): Promise<Mismatch | undefined> {
  const sql = "SELECT 1 FROM system.settings WHERE name = 'deduplicate_insert' AND value = 'disable'";
  if ((await database.rows({ sql })).length === 0) return undefined;
  return new Mismatch(
    "This user's profile has deduplicate_insert = 'disable'.",
    `Set it to 'enable', ${OR_DROP_KEY}.`,
  );
}

export function unseen(id: string): Mismatch {
  return new Mismatch(
    `Rows go on to ${id}, which this user cannot see on this server, so it may not deduplicate.`,
    `Run GRANT SHOW TABLES ON ${id}, ${OR_DROP_KEY}.`,
  );
}

/** Why one table would store a repeated insert twice, if it would. `definition` is its `engine_full`. */
export async function findDuplicates(
  database: Database,
  table: Table,
  definition: string,
): Promise<Mismatch | undefined> {
  const { id, engine, engineArguments } = table;
  if (['MaterializedView', 'Alias', 'Null'].includes(engine)) return undefined;
  if (engine === 'Distributed') {
    const isRandom = engineArguments[3]?.some(({ text }) =>
      /^(rand(om|\d|[A-Z]|$)|generate[A-Z]|now(64)?$)/.test(text),
    );
    if (!isRandom) return undefined;
    return new Mismatch(
      `${id} picks a shard at random, so a retry may be stored on a second one.`,
      `Shard it by a column, ${OR_DROP_KEY}.`,
    );
  }
  if (!engine.endsWith('MergeTree')) {
    return new Mismatch(
      `${id} is a ${engine} table, which cannot deduplicate.`,
      `Use a MergeTree, ${OR_DROP_KEY}.`,
    );
  }
  const isReplicated = /^(Replicated|Shared)/.test(engine);
  const setting = isReplicated ? 'replicated_deduplication_window' : WINDOW;
  const own = new RegExp(`\\b${setting} = '?(\\d+)`).exec(definition)?.[1];
  if (own === undefined ? isReplicated || (await hasDefaultWindow(database)) : own !== '0') return undefined;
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
