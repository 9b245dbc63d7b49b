import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { connect } from '../clickhouse/connect.ts';
import type { Database } from '../clickhouse/database.ts';
import { OperatorError } from '../errors.ts';
import { readSettings, type SettingsInput } from '../settings.ts';
import { type Defer, withCleanUp } from './lifetime.ts';
import { startLocalClickHouse, TABLES_FILE } from './local-clickhouse.ts';
import { findRunning } from './running.ts';

/** Prints what `describe` makes of the database that goes with the schema folder. */
export function printFromDatabase(
  input: SettingsInput,
  describe: (database: Database) => Promise<string>,
): Promise<void> {
  const settings = readSettings(input);
  // Until it is printed: an interrupted check must not pass.
  process.exitCode = 1;
  return withCleanUp(async (defer) => {
    const url = settings.clickhouseUrl ?? (await embeddedUrl(defer, settings.schema, input.port));
    const database = connect(url, settings);
    defer(() => database.close());
    console.log((await describe(database)).trimEnd());
    process.exitCode = 0;
  });
}

async function embeddedUrl(defer: Defer, schema: string, port: SettingsInput['port']): Promise<string> {
  const tables = join(schema, TABLES_FILE);
  const running = findRunning(port);
  if (running?.embeddedUrl && resolve(running.schema) === resolve(schema)) return running.embeddedUrl;
  if (running?.embeddedUrl && !existsSync(tables)) {
    console.error(`CLICKHOUSE_URL is not set: using the embedded ClickHouse that serves ${running.schema}.`);
    return running.embeddedUrl;
  }
  if (!existsSync(tables)) {
    throw new OperatorError(
      `No database: set CLICKHOUSE_URL, run \`livehouse dev\` here, or write ${tables}.`,
    );
  }
  console.error(`CLICKHOUSE_URL is not set: using the embedded ClickHouse with the tables of ${tables}.`);
  const clickhouse = await startLocalClickHouse(defer);
  await clickhouse.applyTables(schema);
  return clickhouse.url;
}
