import type { Database, Params } from '../../src/clickhouse/database.ts';
import { IncrementalQuery } from '../../src/loaders/incremental/incremental-query.ts';

export const LIMITS = { queryTimeoutMs: 30_000, maxResultBytes: 2 ** 26 };

/** A query with its states, which says what each refresh gave and how many rows it read into them. */
export function track(database: Database, sql: string, params: Params = {}, maxBytes = 2 ** 26) {
  const query = new IncrementalQuery({ sql, params }, maxBytes);
  return {
    sql,
    bytes: () => query.bytes,
    full: () => database.rows({ sql, params }),
    async refresh(through = database, check = false) {
      let rowsRead = 0;
      const refreshed = await query.refresh({
        database: through,
        read: (statement) => through.rows(statement),
        check,
        onRead: (rows) => {
          rowsRead += rows;
        },
      });
      return { rows: refreshed?.answer, rowsRead };
    },
  };
}

/** Awaits `before` ahead of each statement, with its number from 0. */
export function intercept(
  database: Database,
  before: (index: number) => Promise<unknown> | unknown,
): Database {
  let count = 0;
  return {
    ...database,
    rows: async (statement) => {
      await before(count++);
      return database.rows(statement);
    },
    native: async (statement) => {
      await before(count++);
      return database.native(statement);
    },
  };
}
