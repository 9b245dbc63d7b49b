import { getNullableType, isListType, isObjectType } from 'graphql';
import type { SqlDefinition } from '../catalog/definitions.ts';
import { placeOf, type Report } from '../catalog/problems.ts';
import { bindValue } from '../clickhouse/values/bind-value.ts';
import { Mismatch } from '../clickhouse/values/mismatch.ts';
import { type ClickHouseType, type Element, parseType } from '../clickhouse/values/types.ts';
import { type Decode, plainDecoder } from '../clickhouse/values/wire.ts';
import { quoteIdentifier } from '../sql/quote.ts';
import { attempt } from './attempt.ts';
import { matchName } from './match-name.ts';
import type { QueryPlan, Row } from './plan.ts';
import { missingColumn, type OutputContext, planObject, planOutput } from './plan-output.ts';
import { SCALARS } from './scalars.ts';

/** What a query's rows must provide. */
export interface Needs {
  readonly definition: SqlDefinition;
  /** The directive argument that names the key columns, and the names that it gives. */
  readonly keys: { readonly argument: 'batchBy' | 'to' | 'cursor'; readonly names: readonly string[] };
  /** The type of the values that the key column is matched with. */
  readonly keyType: ClickHouseType | undefined;
  readonly resolved: ReadonlySet<string>;
}

/** A column that is read. */
export interface Selected {
  readonly name: string;
  /** How a query around the user's refers to it. */
  readonly reference: string;
  readonly type: ClickHouseType;
}

/** How rows are read while the columns are as they were described. */
export interface Layout {
  readonly selected: readonly Selected[];
  readonly keyColumns: readonly string[];
  /** Takes the values of `selected`, each cast to its wire type. Throws `Unfit`. */
  decode(wire: unknown[]): Row;
}

type Column = Element & { readonly name: string };

export function planLayout(needs: Needs, described: QueryPlan['columns'], report: Report): Layout {
  const { name, field, place } = needs.definition;
  const columns = described.map((column) => ({ name: column.name, type: parseType(column.type) }));
  const selected: Selected[] = [];
  const select = (column: Element, reference = quoteIdentifier(column.name as string)): number => {
    const index = selected.findIndex((other) => other.name === column.name);
    return index < 0 ? selected.push({ ...(column as Column), reference }) - 1 : index;
  };
  const context: OutputContext = {
    resolved: needs.resolved,
    attempt: ({ astNode, name: fieldName }, parent, plan) =>
      attempt(report, placeOf(astNode), `${name}: ${parent}.${fieldName}`, plan),
  };

  const keyColumns = needs.keys.names.flatMap(
    (key) =>
      attempt(report, place, `${name}: ${needs.keys.argument}`, () => keyOf(key, columns, needs)) ?? [],
  );
  const keys = keyColumns.map((column) => {
    const [index, decode] = [select(column), plainDecoder(column.type)];
    // A stored time may lie beyond what may be bound, and one such row must not stop a feed.
    const type =
      column.type.kind === 'time' ? { ...column.type, firstMs: -Infinity, lastMs: Infinity } : column.type;
    return (wire: unknown[]) => bindValue(type, decode(wire[index]));
  });

  function planItem(): Decode | undefined {
    const type = getNullableType(field.type);
    const itemType = isListType(type) ? type.ofType : field.type;
    const rowType = getNullableType(itemType);
    if (isObjectType(rowType)) return planObject(rowType, columns, select, context);
    if (keyColumns.length < needs.keys.names.length) return undefined;
    const column = loneColumn(columns, keyColumns, `${field.type}`);
    if (isListType(type) && column.type.kind === 'array' && SCALARS.has(`${rowType}`)) {
      throw new Mismatch(
        `${field.type} takes one row for each item, but the column is ${column.type.text}.`,
        'Return the items as rows, as arrayJoin() does.',
      );
    }
    const decode = planOutput(itemType, column.type, context);
    // By position, since the name of an expression changes with the parameters in it.
    const others = keyColumns.map((key) => quoteIdentifier(key.name));
    const index = select(column, others.length > 0 ? `* EXCEPT (${others.join(', ')})` : '*');
    return (wire) => decode((wire as unknown[])[index]);
  }
  const item = attempt(report, place, name, planItem);

  return {
    selected,
    keyColumns: keyColumns.map((column) => column.name),
    decode: (wire) => ({ item: item?.(wire), keys: keys.map((key) => key(wire)) }),
  };
}

function familyOf({ kind }: ClickHouseType): string {
  return kind === 'enum' ? 'string' : kind === 'decimal' ? 'integer' : kind;
}

function keyOf(name: string, columns: readonly Column[], { keyType }: Needs): Column {
  const column = matchName(name, columns);
  if (!column) throw missingColumn(name, columns);
  if (keyType && familyOf(keyType) !== familyOf(column.type)) {
    throw new Mismatch(
      `the column "${column.name}" is ${column.type.text}, but its parameter holds ${keyType.text}.`,
      `Write {${name}:Array(${column.type.text})}.`,
    );
  }
  return column;
}

function loneColumn(columns: readonly Column[], keyColumns: readonly Column[], type: string): Column {
  const others = columns.filter((column) => !keyColumns.includes(column));
  const [column, ...more] = others.length > 0 ? others : columns;
  if (column && more.length === 0) return column;
  throw new Mismatch(
    `${type} takes one column, but the SQL returns ${columns.map(({ name }) => name).join(', ')}.`,
    'Select one column, or declare a type with a field for each.',
  );
}
