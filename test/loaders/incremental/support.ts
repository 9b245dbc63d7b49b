import type { Database, Params } from '../../../src/clickhouse/database.ts';
import { IncrementalQuery } from '../../../src/loaders/incremental/incremental-query.ts';

export const LIMITS = { queryTimeoutMs: 30_000, maxResultBytes: 2 ** 26 };

/** A query with its states, which says what each refresh gave and how many rows it read into them. */
export function track(database: Database, sql: string, params: Params = {}, maxBytes = 2 ** 26) {
  const query = new IncrementalQuery({ sqls: [sql], params }, maxBytes);
  return {
    sql,
    bytes: () => query.bytes,
    full: () => database.rows({ sql, params }),
    fullAt: (seconds: number) => database.rows({ sql: withClockAt(sql, seconds), params }),
    async refresh(through = database, check = false) {
      let rowsRead = 0;
      const refreshed = await query.refresh({
        database: through,
        busyMs: () => performance.now(),
        read: ({ sqls: [merging], ...rest }) => through.rows({ ...rest, sql: merging }),
        check,
        onRead: (rows) => {
          rowsRead += rows;
        },
      });
      return { rows: refreshed?.answer, rowsRead };
    },
  };
}

/** Written apart from the product's own way of fixing the time, which it is there to test. */
function withClockAt(sql: string, seconds: number) {
  const now = `toDateTime64('${seconds.toFixed(3)}', 6)`;
  return sql
    .replace(
      /now\(('UTC')?\)(?!')|CURRENT_TIMESTAMP/gi,
      (_, zone) => `toDateTime(${zone ? [now, zone] : now})`,
    )
    .replace(/now64\((\d)\)/g, `toDateTime64(${now}, $1)`)
    .replaceAll('today()', `toDate(${now})`)
    .replaceAll('yesterday()', `(toDate(${now}) - 1)`);
}

/** A database whose clock stands still for a refresh, which reads it once as it lists the parts. */
export function stopClock(database: Database, seconds: number): Database {
  const stopped = (sql: string) => sql.replace('now64(6) AS', `${withClockAt('now64(6)', seconds)} AS`);
  return { ...database, rows: (statement) => database.rows({ ...statement, sql: stopped(statement.sql) }) };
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
