import type { Database } from '../clickhouse/database.ts';
import { quoteString } from '../sql/quote.ts';
import { bareNamesIn, tokenize } from '../sql/tokens.ts';
import { IN_LOCAL_DATABASE } from './system-tables.ts';

/**
 * What a merge does to the rows of its parts, until a TTL or a delete is due.
 * - `keep`: nothing.
 * - `combine`: it makes one row of those that have one sort key.
 * - `cancel`: the same, but it may leave none.
 * - `alter`: something that cannot be followed.
 */
export type Merges = 'keep' | 'combine' | 'cancel' | 'alter';

/** How a table of the MergeTree family holds its rows. */
export interface Storage {
  readonly merges: Merges;
  /** The columns that stand in the sort key by themselves. */
  readonly sortedBy: readonly string[];
  readonly isReplicated: boolean;
}

const QUOTED = /'(?:[^'\\]|\\.)*'|`(?:[^`\\]|\\.)*`/;
const REPLICATED = /^(Replicated|Shared)/;
const ENGINES: Readonly<Record<string, Merges>> = {
  MergeTree: 'keep',
  ReplacingMergeTree: 'combine',
  AggregatingMergeTree: 'combine',
  CoalescingMergeTree: 'combine',
  SummingMergeTree: 'cancel',
  CollapsingMergeTree: 'cancel',
  VersionedCollapsingMergeTree: 'cancel',
};

export function isReplicated({ engine }: { readonly engine: string }): boolean {
  return REPLICATED.test(engine);
}

/** Of every table in the MergeTree family, by `database.table`. */
export async function readStorages(database: Database): Promise<Map<string, Storage>> {
  const unquoted = (column: string): string =>
    `replaceRegexpAll(${column}, ${quoteString(QUOTED.source)}, '')`;
  // A column's TTL shows only in the statement, before the engine.
  const rows = await database.rows<
    [id: string, engine: string, sortKey: string, alters: number, cleans: number]
  >({
    sql: `WITH ${unquoted('create_table_query')} AS statement, ${unquoted('engine_full')} AS clauses
      SELECT concat(database, '.', name), engine, sorting_key,
        countSubstrings(statement, ' TTL ') > countSubstrings(clauses, ' TTL ') OR clauses LIKE '% UNIQUE KEY %',
        match(clauses, 'merge_with_cleanup|clean_deleted_rows')
      FROM system.tables WHERE ${IN_LOCAL_DATABASE} AND endsWith(engine, 'MergeTree')`,
  });
  return new Map(
    rows.map(([id, engine, sortKey, alters, cleans]) => {
      const usual = ENGINES[engine.replace(REPLICATED, '')] ?? 'alter';
      const merges = alters ? 'alter' : cleans && usual === 'combine' ? 'cancel' : usual;
      const sortedBy = bareNamesIn(tokenize(sortKey));
      return [id, { merges, sortedBy, isReplicated: isReplicated({ engine }) }];
    }),
  );
}
