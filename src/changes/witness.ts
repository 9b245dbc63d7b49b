import { setTimeout as sleep } from 'node:timers/promises';
import type { Statement } from '../clickhouse/database.ts';
import { failure } from '../clickhouse/failures.ts';
import type { Session } from '../guard/session.ts';
import type { Comparer } from './comparer.ts';
import { activeAmong, SERVER_SQL } from './fingerprints.ts';
import { missingFrom, readPart, signatureOf } from './parts.ts';

// A statement can bring a *witness*: one more row, which lists the parts that the answering server had just before it
// read the tables. That costs a few milliseconds, and settles three questions.
//
// 1. Has the server all that the watcher has seen? Behind a balancer it may be a replica that lags.
// 2. Has a refresh for an announcement had the rows that the watcher reports a moment later?
// 3. Has it read rows that the watcher will never see? A new part can be dropped before the watcher has looked.
//    Where this is the only question, only parts that are newer than the known ones are listed.

const MARK = 'livehouse witness ';
/** The waits before a statement is sent again. The balancer may pick another replica, or this one may catch up. */
const RETRY_MS = [0, 20, 100, 400];
const WITNESS_BYTES = 4 * 2 ** 20;

type Witness = [server: string, parts: [database: string, table: string, name: string, rows: string][]];

export interface Witnessing {
  readonly comparer: Comparer;
  readonly tables: readonly string[];
  /** Each statement may reach another server, so each needs its own witness. */
  readonly hasReplicas: boolean;
  /** The watcher may yet report rows that the session's first statement has had. */
  readonly isAnnounced: boolean;
}

/** The same session, but one that tells in `signatures` what it has read, and in `mayLag` whether that was too little. */
export function witnessed(session: Session, witnessing: Witnessing): Session {
  const { comparer, tables, hasReplicas, isAnnounced } = witnessing;
  const signatures = new Map<string, string>();
  let hasAsked = false;
  let isBehind = false;

  async function rows<Row extends unknown[]>(statement: Statement): Promise<Row[]> {
    const histories = tables.map((table) => comparer.historyOf(table));
    const listsAll = hasReplicas || (isAnnounced && !hasAsked);
    const picked = listsAll ? [activeAmong(tables)] : tables.flatMap((id) => newPartsOf(id, comparer));
    if (statement.blankRow === undefined || picked.length === 0) return session.rows(statement);
    hasAsked = true;
    const known = histories.map(({ server, parts = [] }) => ({ server, parts }));
    for (let attempt = 0; ; attempt++) {
      const all = await session.rows<Row>(withWitness(statement, picked)).catch((error) => {
        hasAsked = false;
        throw error;
      });
      const at = all.findIndex((row) => String(row.at(-1)).startsWith(MARK));
      if (at < 0) throw failure('statement', 'The answer lacks its witness.');
      const [server, listed]: Witness = JSON.parse(String(all.splice(at, 1)[0]?.at(-1)).slice(MARK.length));
      const seen = tables.map((id) =>
        listed.flatMap(([database, table, name, rows]) =>
          `${database}.${table}` === id ? readPart(`${name} ${rows}`) : [],
        ),
      );
      const lacksRows =
        listsAll &&
        known.some(
          (listed, position) =>
            listed.server !== server && missingFrom(seen[position] ?? [], listed.parts).length > 0,
        );
      if (lacksRows && !session.mayLag && attempt < RETRY_MS.length) {
        await sleep(RETRY_MS[attempt]);
        continue;
      }
      isBehind ||= lacksRows;
      for (const [position, parts] of session.mayLag ? [] : seen.entries()) {
        histories[position]?.witnessed(parts);
        if (!listsAll) continue;
        const [table, signature] = [tables[position] as string, signatureOf(parts)];
        signatures.set(table, (signatures.get(table) ?? signature) === signature ? signature : '');
      }
      return all;
    }
  }

  return Object.create(session, {
    rows: { value: rows },
    signatures: { value: signatures },
    mayLag: { get: () => isBehind || session.mayLag },
  });
}

/** A condition on `system.parts` for a table's new parts, which could go again and leave the known ones as they are. */
function newPartsOf(table: string, comparer: Comparer): string[] {
  const { parts, lastBlock } = comparer.historyOf(table);
  return parts ? [`${activeAmong([table])} AND max_block_number > ${lastBlock}`] : [];
}

/** ClickHouse works out the subquery of the first SELECT before it takes hold of the tables of the second. */
function withWitness(statement: Statement, conditions: readonly string[]): Statement {
  const witness = `SELECT concat('${MARK}', '["', ${SERVER_SQL}, '",', toJSONString(groupArray([database, table, name, toString(rows)])), ']')
    FROM system.parts WHERE ${conditions.join(' OR ')}`;
  return {
    ...statement,
    sql: `SELECT ${statement.blankRow}, (${witness}) UNION ALL ${statement.sql}`,
    maxBytes: statement.maxBytes && statement.maxBytes + WITNESS_BYTES,
  };
}
