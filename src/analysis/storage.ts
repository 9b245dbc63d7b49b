import type { Database } from '../clickhouse/database.ts';
import { nameOf, splitAt, tokenize } from '../sql/tokens.ts';
import { IN_LOCAL_DATABASE } from './system-tables.ts';

/**
 * What a merge does to the rows of its parts, until a TTL or a delete is due.
 * - `keep`: nothing.
 * - `combine`: it replaces, sums or cancels rows that have one sort key.
 * - `alter`: something that cannot be followed.
 */
export type Merges = 'keep' | 'combine' | 'alter';

/** How a table of the MergeTree family holds its rows. */
export interface Storage {
  readonly merges: Merges;
  /** The columns that stand in the sort key by themselves. */
  readonly sortedBy: readonly string[];
  readonly isReplicated: boolean;
}

const COMBINING = /^(Replacing|Summing|Aggregating|Coalescing|(Versioned)?Collapsing)MergeTree$/;

/** Of every table in the MergeTree family, by `database.table`. */
export async function readStorages(database: Database): Promise<Map<string, Storage>> {
  // A column's TTL shows only in the statement, before the engine.
  const rows = await database.rows<[id: string, engine: string, sortKey: string, altersRows: number]>({
    sql: `SELECT concat(database, '.', name), engine, sorting_key,
        countSubstrings(create_table_query, ' TTL ') > countSubstrings(engine_full, ' TTL ')
          OR position(engine_full, ' UNIQUE KEY ') > 0
      FROM system.tables WHERE ${IN_LOCAL_DATABASE} AND endsWith(engine, 'MergeTree')`,
  });
  return new Map(
    rows.map(([id, fullEngine, sortKey, altersRows]) => {
      const engine = fullEngine.replace(/^(Replicated|Shared)/, '');
      const known = engine === 'MergeTree' ? 'keep' : COMBINING.test(engine) ? 'combine' : 'alter';
      const sortedBy = splitAt(tokenize(sortKey), ',').flatMap(([name, ...rest]) =>
        rest.length === 0 ? (nameOf(name) ?? []) : [],
      );
      return [id, { merges: altersRows ? 'alter' : known, sortedBy, isReplicated: engine !== fullEngine }];
    }),
  );
}
