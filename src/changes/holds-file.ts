import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { z } from 'zod';
import type { Database } from '../clickhouse/database.ts';
import { digest } from '../digest.ts';
import { type Hold, holdSchema } from './holds.ts';

const fileSchema = z.object({ version: z.literal(1), holds: z.array(holdSchema) });

/** One file per server. The embedded one, which has no UUID and a new port each time, goes by its folder. */
export async function findHoldsFile(database: Database, clickhouseUrl: string): Promise<string> {
  const [folder] = await database.rows({
    sql: 'SELECT data_path FROM system.databases WHERE name = currentDatabase() AND empty(serverUUID())',
  });
  const { host, pathname } = new URL(clickhouseUrl);
  return resolve('.livehouse', `holds-${digest(folder ?? [host, pathname])}.json`);
}

export function readHolds(file: string): Hold[] {
  return existsSync(file) ? fileSchema.parse(JSON.parse(readFileSync(file, 'utf8'))).holds : [];
}

/** All or nothing. The file exists only while there are holds. */
export function writeHolds(file: string, holds: readonly Hold[]): void {
  if (holds.length === 0) {
    rmSync(file, { force: true });
    return;
  }
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(`${file}.new`, JSON.stringify({ version: 1, holds }));
  renameSync(`${file}.new`, file);
}
