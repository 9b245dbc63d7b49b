import type { SettingsInput } from '../../settings.ts';
import { givenSql } from '../given-sql.ts';
import { printFromDatabase } from '../print-from-database.ts';
import { scaffold } from './scaffold.ts';

export async function printScaffold(
  select: string | undefined,
  { name, ...input }: SettingsInput & { name?: string },
): Promise<void> {
  const sql = await givenSql(select);
  await printFromDatabase(input, (database) => scaffold(database, sql, name));
}
