import { loadCatalog } from '../catalog/load-catalog.ts';
import { describePlans } from '../plans/describe-plans.ts';
import { planCatalog } from '../plans/plan-catalog.ts';
import { readSettings, type SettingsInput } from '../settings.ts';
import { printFromDatabase } from './print-from-database.ts';

export function check(input: SettingsInput): Promise<void> {
  const catalog = loadCatalog(readSettings(input).schema);
  return printFromDatabase(input, async (database) =>
    describePlans(database, await planCatalog(database, catalog)),
  );
}
