import type { Lineage } from '../../analysis/lineage.ts';
import type { TableDefinition } from '../../analysis/system-tables.ts';
import { Mismatch } from '../../clickhouse/values/mismatch.ts';
import { quoteIdentifier } from '../../sql/quote.ts';
import { forwardsOf, type Routing, readRouting } from './routes.ts';

/** A table that can be written to, and what becomes of the rows. */
export interface Target extends Routing {
  /** Quoted, for SQL. */
  readonly sql: string;
  /** The `database.table` of the table and of those that it forwards to. */
  readonly names: readonly string[];
  /** Rows go to this table alone, so an insert that it refuses has stored nothing anywhere. */
  readonly isAlone: boolean;
}

const UNWRITABLE_ENGINES = ['View', 'Merge', 'Dictionary'];

/** Throws a `Mismatch` if the table is missing or cannot keep what is written to it. */
export async function inspectTarget(lineage: Lineage, name: string): Promise<Target> {
  const table = lineage.require(name);
  const routing = await readRouting(lineage, table);
  const forwarded = forwardsOf(routing.route).map((route) => route.table);
  for (const next of forwarded) checkWritable(next, lineage.targetOf(next));
  return {
    ...routing,
    sql: `${quoteIdentifier(table.database)}.${quoteIdentifier(table.name)}`,
    names: [table.id, ...forwarded.flatMap((next) => lineage.targetOf(next) ?? [])],
    isAlone: routing.definitions.size === 1,
  };
}

function checkWritable({ id, engine }: TableDefinition, destination: string | undefined): void {
  if (UNWRITABLE_ENGINES.includes(engine)) {
    throw new Mismatch(`${id} is a ${engine}, which takes no inserts.`, 'Name the table that it reads.');
  }
  if (engine === 'Buffer') {
    throw new Mismatch(
      `${id} is a Buffer, which would lose acknowledged rows in a crash.`,
      `Write to ${destination ?? 'a MergeTree table'} instead: the gateway gathers small inserts itself.`,
    );
  }
}
