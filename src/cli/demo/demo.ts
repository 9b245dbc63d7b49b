import { connect } from '../../clickhouse/connect.ts';
import { readSettings, type SettingsInput } from '../../settings.ts';
import { ownCommand, printBanner } from '../banner.ts';
import { withCleanUp } from '../lifetime.ts';
import { startLocalClickHouse } from '../local-clickhouse.ts';
import { startLocalGateway } from '../local-gateway.ts';
import { forget } from '../running.ts';
import { DEMO_INSERT, DEMO_PAGES, DEMO_SCHEMA } from './files.ts';
import { startTraffic } from './traffic.ts';

/** It never uses CLICKHOUSE_URL: made-up orders must not land in a real database. */
export function demo(input: SettingsInput): Promise<void> {
  const settings = readSettings(input);
  return withCleanUp(async (defer) => {
    defer(forget);
    const clickhouse = await startLocalClickHouse(defer);
    await clickhouse.applyTables(DEMO_SCHEMA);
    const running = { schema: DEMO_SCHEMA, embeddedUrl: clickhouse.url };
    const gateway = await startLocalGateway(defer, { ...input, pages: DEMO_PAGES }, running);
    const database = connect(clickhouse.url, settings);
    defer(() => database.close());
    defer(await startTraffic(database, (table) => gateway.notify(table)));

    const unset = process.env.CLICKHOUSE_URL ? 'CLICKHOUSE_URL= ' : '';
    const { origin, port } = new URL(gateway.url);
    printBanner('The Livehouse demo is running. Ctrl-C stops it.', {
      Dashboard: `${origin}/`,
      [settings.playground ? 'Playground' : 'GraphQL']: gateway.url,
      'Add a sale': `${unset}${ownCommand()} sql ${input.port ? `--port ${port} ` : ''}"${DEMO_INSERT}"`,
    });
    await clickhouse.failed;
  });
}
