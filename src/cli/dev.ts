import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Catalog } from '../catalog/definitions.ts';
import { loadCatalog } from '../catalog/load-catalog.ts';
import { SchemaError } from '../catalog/problems.ts';
import { placeAt } from '../catalog/written.ts';
import { OperatorError } from '../errors.ts';
import type { Gateway } from '../gateway.ts';
import { readSettings, type SettingsInput } from '../settings.ts';
import { ownCommand, printBanner } from './banner.ts';
import { explain } from './explain.ts';
import { FOREVER, withCleanUp } from './lifetime.ts';
import { startLocalClickHouse } from './local-clickhouse.ts';
import { startLocalGateway } from './local-gateway.ts';
import { forget, record, STATE_FOLDER } from './running.ts';
import { watchEdits } from './watch-edits.ts';

const DATA_FOLDER = join(STATE_FOLDER, 'clickhouse');

/**
 * Problems in the schema folder never end it, not even at the start: `sql` and `scaffold` need its
 * ClickHouse before there is a first view.
 */
export function dev(input: SettingsInput): Promise<void> {
  const { schema, playground, clickhouseUrl } = readSettings(input);
  if (!existsSync(schema)) {
    throw new OperatorError(`There is no folder ${schema}. Create it, or name another with --schema.`);
  }
  return withCleanUp(async (defer) => {
    const embedded = clickhouseUrl ? undefined : await startLocalClickHouse(defer, DATA_FOLDER);
    const running = { schema, embeddedUrl: embedded?.url };
    record(running);
    defer(forget);
    const edits = await watchEdits(schema);
    defer(edits.close);
    let gateway: Gateway | undefined;

    async function load(): Promise<void> {
      let isRead = false;
      try {
        await embedded?.applyTables(schema);
        edits.add(sqlFilesOf(loadCatalog(schema)));
        isRead = true;
        if (gateway) return await gateway.reload().then(() => console.log('Reloaded.'));
        gateway = await startLocalGateway(defer, { ...input, pages: { '/': schema } }, running);
      } catch (error) {
        // No edit mends a port in use or a wrong password.
        if (isRead && !gateway && !(error instanceof SchemaError)) throw error;
        const state = gateway ? 'Still serving the last good schema.' : `Waiting for an edit in ${schema}.`;
        return console.error(`${explain(error)}\n${state}`);
      }
      const page = join(schema, 'index.html');
      printBanner(`Livehouse is serving ${schema}, and reloads on edits. Ctrl-C stops it.`, {
        [playground ? 'Playground' : 'GraphQL']: gateway.url,
        'Your page': new URL('/', gateway.url) + (existsSync(page) ? '' : ` (write ${page})`),
        'Run SQL': embedded && `${ownCommand()} sql "SHOW TABLES"`,
      });
    }

    for (;;) {
      await load();
      await Promise.race([edits.next(), embedded?.failed ?? FOREVER]);
    }
  });
}

/** These may lie outside the schema folder. */
function sqlFilesOf({ views, boards, feeds, lookups }: Catalog): string[] {
  const all = [...views, ...boards.flatMap(({ panels }) => panels), ...feeds, ...lookups];
  return all.map((definition) => placeAt(definition, 0).file);
}
