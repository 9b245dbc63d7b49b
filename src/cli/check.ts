import { loadCatalog } from '../catalog/load-catalog.ts';
import { messageOf } from '../errors.ts';
import { planCatalog } from '../plans/plan-catalog.ts';
import { checkResolvers } from '../resolvers/check-resolvers.ts';
import { readSettings, type SettingsInput } from '../settings.ts';
import { describePlans } from './describe-plans.ts';
import { printFromDatabase } from './print-from-database.ts';

export function check(input: SettingsInput): Promise<void> {
  const catalog = loadCatalog(readSettings(input).schema);
  try {
    checkResolvers(catalog, {});
  } catch (error) {
    // Only a warning, as a program that calls createGateway may bring the resolvers.
    console.error(`${messageOf(error)}\nUntil then, serve and dev refuse this schema.`);
  }
  return printFromDatabase(input, async (database) => {
    const sections = await describePlans(database, await planCatalog(database, catalog));
    return sections.map(([, text]) => text).join('\n\n');
  });
}
