import type { SqlDefinition } from '../catalog/definitions.ts';
import type { Place } from '../catalog/problems.ts';
import { type ClickHouseType, parseType } from '../clickhouse/values/types.ts';
import { linesBefore, parameterOf, tokenize } from '../sql/tokens.ts';
import { naturalTypeOf } from './scalars.ts';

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

/** The argument that a parameter calls for, as SDL. */
export function declarationOf(name: string, type: ClickHouseType): string {
  return `${name}: ${type.kind === 'identifier' ? 'YourEnum' : naturalTypeOf(type)}${type.nullable ? '' : '!'}`;
}

export function placeInSql({ sqlPlace }: SqlDefinition, lineOffset: number): Place {
  return { file: sqlPlace.file, line: sqlPlace.line + lineOffset };
}
