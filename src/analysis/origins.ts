import { unquote } from '../sql/quote.ts';
import { findPhrase, tokenize } from '../sql/tokens.ts';
import type { Lineage } from './lineage.ts';
import { readTrees } from './read-tree.ts';
import type { TableDefinition } from './system-tables.ts';
import { findAll } from './walk.ts';

/** Where the rows that a table stores were taken from. */
export interface Origins {
  /** The `database.table` of each, however far back. */
  readonly tables: readonly string[];
  /** A view or dictionary on the way whose query could not be followed. */
  readonly unseen: string | undefined;
}

/** Table functions whose rows are from no table of ClickHouse's. */
const OUTSIDE =
  /^(s3|gcs|url|file|azure|hdfs|mysql|postgresql|mongodb|sqlite|iceberg|deltaLake|hudi|generateRandom)/;

export async function readOrigins(lineage: Lineage, id: string): Promise<Origins> {
  const tables = new Set([id]);
  let unseen: string | undefined;
  // A set's iterator also visits what is added on the way.
  for (const name of tables) {
    const table = lineage.tables.get(name);
    if (!table) continue;
    const statements = queriesOf(table).map((sql) => ({ sql }));
    const trees = await readTrees(lineage, statements);
    const isOpaque = findAll('opaque', trees).some((call) => !OUTSIDE.test(call.name));
    if (isOpaque || findAll('unknown', trees).length > 0) unseen ??= name;
    const read = findAll('table', trees).map((one) => one.name);
    for (const next of [...lineage.withWriters([name]), ...(await lineage.tablesBehind(table)), ...read])
      tables.add(next);
  }
  return { tables: [...tables], unseen };
}

/** An ordinary view is opened where it is read. */
function queriesOf({ engine, select, create }: TableDefinition): string[] {
  if (engine === 'MaterializedView') return [select];
  const tokens = tokenize(create);
  if (engine !== 'Dictionary' || findPhrase(tokens, 'SOURCE ( CLICKHOUSE').length === 0) return [];
  return findPhrase(tokens, 'QUERY').flatMap((at) => {
    const query = tokens[at + 1];
    return query?.kind === 'string' ? unquote(query.text) : [];
  });
}
