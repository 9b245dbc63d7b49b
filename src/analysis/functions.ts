import type { Database } from '../clickhouse/database.ts';

/** These look at other rows, or at how rows are packed into blocks, although some count as deterministic. */
export const READS_NEIGHBOURS =
  /^(rowNumberIn|running|neighbor$|block(Number|Size|SerializedSize)$|lowCardinality(Keys|Indices)$|dumpColumnStructure$)/;

export interface FunctionFacts {
  /** ClickHouse's own, and not a user's. */
  readonly isBuiltIn: boolean;
  /** It gives equal values for equal arguments. Undefined if the server does not say, as before 26.5. */
  readonly isDeterministic: boolean | undefined;
}

/** The server's ordinary functions, by their names in lower case. */
export async function readFunctions(database: Database): Promise<Map<string, FunctionFacts>> {
  // COLUMNS() matches nothing on servers that do not have the column yet.
  const rows = await database.rows<[name: string, isBuiltIn: number, isDeterministic?: number | null]>({
    sql: `SELECT lower(name), toString(origin) = 'System', COLUMNS('^deterministic$')
      FROM system.functions WHERE NOT is_aggregate`,
  });
  return new Map(
    rows.map(([name, isBuiltIn, flag]) => [
      name,
      { isBuiltIn: Boolean(isBuiltIn), isDeterministic: flag === undefined ? undefined : Boolean(flag) },
    ]),
  );
}
