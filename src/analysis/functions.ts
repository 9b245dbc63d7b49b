import type { Database } from '../clickhouse/database.ts';

/** These look at other rows, or at how rows are packed into blocks, although some count as deterministic. */
export const READS_NEIGHBOURS =
  /^(rowNumberIn|running|neighbor$|block(Number|Size|SerializedSize)$|lowCardinality(Keys|Indices)$|dumpColumnStructure$)/;

const DETERMINISTIC = new RegExp(
  `^(${[
    'to(?!ColumnTypeName)[A-Z]\\w+|from(Unix|Days|Modified)\\w+|date_?(Trunc|Diff|Add|Sub)|(add|subtract)[A-Z]\\w+|timeSlot',
    '(parse|format)DateTime\\w*|makeDate\\w*|reinterpret\\w*|_?CAST|accurateCast\\w*|UUID\\w+|IPv[46]\\w+',
    '\\w*Hash\\w*|farmFingerprint64|xxh3|halfMD5|MD[45]|SHA\\d+|CRC\\d+\\w*|hex|unhex',
    'plus|minus|multiply|divide|intDiv\\w*|(positiveM|m)odulo\\w*|negate|abs|floor|ceil|round\\w*|bit[A-Z]\\w+',
    'if|multiIf|ifNull|nullIf|coalesce|assumeNotNull|is(Not)?Null|least|greatest|transform',
    'tuple|tupleElement|array|arrayElement|length|empty|notEmpty|concat|substring\\w*|left|right',
    '(lower|upper|trim|replace|splitBy|extract|domain|JSONExtract|simpleJSON)\\w*',
    'and|or|not|xor|equals|notEquals|(greater|less)(OrEquals)?|(global)?(in|In|notIn|NotIn)|(i|not|notI)?[lL]ike|match',
    'has(All|Any|Token)?|indexOf|map(Keys|Values|Contains)?|range|(starts|ends)With|position\\w*|caseWithExpression',
    'array(Map|Filter|Exists|All|Count|Sum|Min|Max|First|Sort|Distinct|Concat|Slice|StringConcat)|pow|exp|log\\d*|sqrt',
  ].join('|')})$`,
);

/** Whether a function is known to give equal values for equal arguments, without asking the server. */
export function isKnownDeterministic(name: string): boolean {
  return DETERMINISTIC.test(name);
}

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
