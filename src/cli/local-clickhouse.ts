import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startEmbedded } from '../embedded/embedded.ts';
import { OperatorError } from '../errors.ts';
import { applyTables } from './apply-tables.ts';
import type { Defer } from './lifetime.ts';

export interface LocalClickHouse {
  readonly url: string;
  /** Rejects if the engine dies. */
  readonly failed: Promise<never>;
  /** Runs what is new in the `tables.sql` of a schema folder. */
  applyTables(schema: string): Promise<void>;
}

export const TABLES_FILE = 'tables.sql';

/** The embedded ClickHouse for one command. Without `keptFolder`, its data is thrown away at the end. */
export async function startLocalClickHouse(defer: Defer, keptFolder?: string): Promise<LocalClickHouse> {
  const folder = keptFolder ?? (await mkdtemp(join(tmpdir(), 'livehouse-')));
  if (!keptFolder) defer(() => rm(folder, { recursive: true, force: true, maxRetries: 3 }));
  const { url, ended, stop } = await startEmbedded({ folder });
  defer(stop);
  const failed = ended.then((output) => {
    throw new OperatorError(`The embedded ClickHouse has ended: ${output}`);
  });
  // It also rejects after our own `stop`, when no one waits for it.
  failed.catch(() => {});
  return {
    url,
    failed,
    async applyTables(schema) {
      const notes = await applyTables(url, join(schema, TABLES_FILE), join(folder, 'applied.jsonl'));
      for (const note of notes) console.error(note);
    },
  };
}
