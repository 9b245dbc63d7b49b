import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { loadCatalog } from '../../src/catalog/load-catalog.ts';
import { type Problem, SchemaError } from '../../src/catalog/problems.ts';
import { connect } from '../../src/clickhouse/connect.ts';
import { planCatalog } from '../../src/plans/plan-catalog.ts';
import { readSettings } from '../../src/settings.ts';
import { startClickHouse, type TestClickHouse } from './clickhouse.ts';
import { wsClient } from './clients.ts';
import { schemaFolder, startGateway, type TestOptions } from './gateway.ts';

/** One ClickHouse for the file, after these statements. */
export function useClickHouse(...statements: string[]) {
  const clickhouse = {} as TestClickHouse;
  beforeAll(async () => {
    Object.assign(clickhouse, await startClickHouse());
    for (const statement of statements) await clickhouse.sql(statement);
  });
  afterAll(() => clickhouse.stop());
  return clickhouse;
}

/** A gateway with WebSocket clients, until the end of the test. Unless told otherwise it is a `readonly=1` user. */
export async function serve(
  clickhouse: TestClickHouse,
  schema: string | Record<string, string>,
  options: TestOptions = {},
) {
  const defaults = { clickhouseUrl: clickhouse.readonlyUrl, rateLimit: 'off' };
  const gateway = await startGateway(schema, { ...defaults, ...options });
  // The stock client is slow with thousands of operations on one socket.
  const clients = range(50).map(() => wsClient(gateway.url));
  let operations = 0;
  onTestFinished(async () => {
    await Promise.all(clients.map((client) => client.close()));
    await gateway.close();
  });
  return {
    ...gateway,
    subscribe: (query: string, variables?: object) =>
      clients[Math.floor(operations++ / 100)].subscribe(query, variables),
    queries: (view: string) => gateway.metric(`livehouse_queries_total{view="${view}"}`),
    /** Inserts into a table, and announces it. */
    async insert(table: string, rows: string) {
      await clickhouse.sql(`INSERT INTO ${table} ${rows}`);
      await gateway.notify(table.split(' ')[0]);
    },
  };
}

/** What `check` finds wrong with a schema. */
export async function problemsOf(clickhouse: TestClickHouse, schema: string): Promise<readonly Problem[]> {
  const folder = schemaFolder(schema);
  const database = connect(clickhouse.url, readSettings({}));
  try {
    await planCatalog(database, loadCatalog(folder.path));
    return [];
  } catch (error) {
    if (error instanceof SchemaError) return error.problems;
    throw error;
  } finally {
    folder.remove();
    await database.close();
  }
}

export function range(count: number, from = 0) {
  return Array.from({ length: count }, (_, index) => from + index);
}
