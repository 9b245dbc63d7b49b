import type { Statement } from '../clickhouse/database.ts';

/** What some queries read. */
export interface Sources {
  /** What was traced, so that it can be traced again when a table's definition changes. */
  readonly statements: readonly Statement[];
  /** Every `database.table` whose change may change the result, through views and lineage too. */
  readonly tables: readonly string[];
  /** What cannot be watched, and so is polled. */
  readonly polled: readonly { readonly source: string; readonly reason: string }[];
  /** `now()` or `now64()` is read, perhaps inside a view. */
  readonly readsClock: boolean;
}
