import { type ClickHouseType, parseType } from '../clickhouse/values/types.ts';
import { linesBefore, parameterOf, tokenize } from '../sql/tokens.ts';

export interface Parameter {
  readonly name: string;
  readonly type: ClickHouseType;
  /** How many lines of the SQL come before it. */
  readonly lineOffset: number;
}

/** Every `{name:Type}` in the SQL, repeats included. */
export function parametersIn(sql: string): Parameter[] {
  return tokenize(sql)
    .filter(({ kind }) => kind === 'parameter')
    .map((token) => {
      const { name, type } = parameterOf(token);
      return { name, type: parseType(type), lineOffset: linesBefore(sql, token.start) };
    });
}
