import { createReadStream } from 'node:fs';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { connect } from '../clickhouse/connect.ts';
import { OperatorError } from '../errors.ts';
import { readSettings, type Settings, type SettingsInput } from '../settings.ts';
import { openConsole } from './console.ts';
import { explain } from './explain.ts';
import { givenSql } from './given-sql.ts';
import { findRunning } from './running.ts';
import { insertedRows, statementsOf } from './script.ts';
import { takesTrial, tryLoading } from './trial-load.ts';

export async function sql(
  argument: string | undefined,
  { unchecked, ...input }: SettingsInput & { unchecked?: boolean },
): Promise<void> {
  const settings = readSettings(input);
  const url = settings.clickhouseUrl ?? findRunning(input.port)?.embeddedUrl;
  if (!url) throw new OperatorError('No database: set CLICKHOUSE_URL, or run `livehouse dev` here.');
  const script = await givenSql(argument);
  await probe(url, settings);

  const session = openConsole(url, process.stdout.isTTY ? 'PrettyCompact' : undefined);
  const print = async (...args: Parameters<typeof session.run>): Promise<void> =>
    pipeline(await session.run(...args), process.stdout, { end: false });
  try {
    const rows = insertedRows(script);
    if (rows?.isEmpty) {
      if (process.stdin.isTTY || !argument)
        throw new OperatorError('Give the rows on standard input: < FILE');
      if (unchecked || !takesTrial(rows)) return await print(rows.head, process.stdin);
      return await withSaved(process.stdin, async (file) => {
        await tryLoading(session, rows, file);
        await print(rows.head, createReadStream(file));
      });
    }
    if (rows?.isRaw) return await print(script);
    const statements = statementsOf(script, 'sql');
    for (const { sql, line } of statements) {
      await print(sql).catch((error) => {
        throw statements.length > 1 ? new OperatorError(`sql:${line}: ${explain(error)}`) : error;
      });
    }
  } finally {
    await session.close();
  }
}

/** Standard input can be read only once. */
async function withSaved(data: Readable, use: (file: string) => Promise<void>): Promise<void> {
  const folder = await mkdtemp(join(tmpdir(), 'livehouse-'));
  const file = join(folder, 'rows');
  await writeFile(file, data)
    .then(() => use(file))
    .finally(() => rm(folder, { recursive: true }));
}

/** The user's statement has no deadline, so this is what notices a server that does not answer. */
async function probe(url: string, settings: Settings): Promise<void> {
  const database = connect(url, settings);
  await database.canSet().finally(() => database.close());
}
