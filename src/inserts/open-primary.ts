import type { Database, Statement } from '../clickhouse/database.ts';
import { Refusal } from '../clickhouse/failures.ts';
import type { OpenSession } from '../guard/session.ts';

/**
 * For the reads that go with inserts. Each `name` has its own queue, so that a quick read waits behind no other
 * work. The backup is not written to, so what it says is refused.
 */
export function openPrimary(open: OpenSession, name: string): Database {
  const session = open({ view: name, established: true });
  return {
    ...session,
    async rows<Row extends unknown[]>(statement: Statement): Promise<Row[]> {
      const rows = await session.rows<Row>(statement);
      if (session.mayLag) throw new Refusal('server', 'The database is unavailable.');
      return rows;
    },
  };
}
