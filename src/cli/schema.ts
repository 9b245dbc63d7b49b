import { loadCatalog } from '../catalog/load-catalog.ts';
import { printPublicSchema } from '../catalog/print-schema.ts';
import { readSettings, type SettingsInput } from '../settings.ts';

export function schema({ subgraph, ...input }: SettingsInput & { subgraph?: boolean }): void {
  console.log(printPublicSchema(loadCatalog(readSettings(input).schema), { subgraph }));
}
