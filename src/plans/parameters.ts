import type { SqlDefinition } from '../catalog/definitions.ts';
import { fragmentNameOf, textsOf } from '../catalog/fragments.ts';
import type { Place } from '../catalog/problems.ts';
import { placeAt, type Written } from '../catalog/written.ts';
import { type ClickHouseType, parseType } from '../clickhouse/values/types.ts';
import { parameterOf, tokenize } from '../sql/tokens.ts';
import { naturalTypeOf } from './scalars.ts';

export interface Parameter {
  /** As written, such as `filters.country`. */
  readonly name: string;
  readonly type: ClickHouseType;
  readonly offset: number;
}

/** Every `{name:Type}` in the SQL, repeats included. A `{name:SQL}` is none. */
export function parametersIn(sql: string): Parameter[] {
  return tokenize(sql)
    .filter((token) => token.kind === 'parameter' && fragmentNameOf(token) === undefined)
    .map((token) => {
      const { name, type } = parameterOf(token);
      return { name, type: parseType(type), offset: token.start };
    });
}

/** A field's own SQL, and all that it may include. */
export function allTextsOf(definition: SqlDefinition): Written[] {
  return [definition, ...[...definition.fragments.values()].flatMap(textsOf)];
}

export function placedParametersOf(definition: SqlDefinition): (Parameter & { readonly place: Place })[] {
  return allTextsOf(definition).flatMap((text) =>
    parametersIn(text.sql).map((parameter) => ({ ...parameter, place: placeAt(text, parameter.offset) })),
  );
}

/** The name under which ClickHouse gets a parameter. It takes no dot, and GraphQL takes no `$`. */
export function sentNameOf(name: string): string {
  return name.replaceAll('.', '$');
}

/** Gives the parameters in a text the names that their author wrote. */
export function withDots(text: string): string {
  return text.replace(/\{[\w$]+/g, (start) => start.replaceAll('$', '.'));
}

/** The argument that a parameter calls for, as SDL. */
export function declarationOf(name: string, type: ClickHouseType): string {
  return `${name}: ${type.kind === 'identifier' ? 'YourEnum' : naturalTypeOf(type)}${type.nullable ? '' : '!'}`;
}
