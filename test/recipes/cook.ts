import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished } from 'vitest';
import { splitStatements } from '../../src/sql/statements.ts';
import { type ClickHouseOptions, startClickHouse } from '../support/clickhouse.ts';
import { serve } from '../support/streams.ts';

interface Options extends ClickHouseOptions {
  watchInterval?: string;
  /** With one, the gateway also may write. */
  jwtSecret?: string;
  editTables?(sql: string): string;
}

/** Serves a recipe's own folder, on a new ClickHouse that has run its tables.sql. */
export async function cook(
  name: string,
  { watchInterval = 'off', editTables = (sql) => sql, config, jwtSecret }: Options = {},
) {
  const schema = fileURLToPath(new URL(`../../recipes/${name}`, import.meta.url));
  const clickhouse = await startClickHouse({ config });
  onTestFinished(clickhouse.stop);
  const script = editTables(readFileSync(`${schema}/tables.sql`, 'utf8'));
  for (const { sql } of splitStatements(script)) await clickhouse.sql(sql);
  const gateway = await serve(
    clickhouse,
    {},
    { schema, watchInterval, ...(jwtSecret && { jwtSecret, clickhouseUrl: clickhouse.url }) },
  );

  return {
    url: gateway.url,
    queries: gateway.queries,
    sql: clickhouse.sql,
    /** Inserts rows and announces them. */
    add: (table: string, rows: object[]) =>
      gateway.insert(table, `FORMAT JSONEachRow ${rows.map((row) => JSON.stringify(row)).join('\n')}`),
    /** Subscribes to one field. What it gives polls the field's latest value. */
    async watch(selection: string) {
      const operation = gateway.subscribe(`subscription { value: ${selection} }`);
      expect(await operation.next()).not.toHaveProperty('errors');
      return {
        operation,
        shows: (value: unknown) => expect.poll(() => operation.last.data.value).toEqual(value),
      };
    },
  };
}
