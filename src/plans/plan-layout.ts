import { type GraphQLObjectType, getNullableType, isListType, isNonNullType, isObjectType } from 'graphql';
import type { SqlDefinition } from '../catalog/definitions.ts';
import { placeOf, type Report } from '../catalog/problems.ts';
import { binaryDecoder, binaryOf, needsBinary } from '../clickhouse/values/binary.ts';
import { badBytesOf, keyReader } from '../clickhouse/values/keys.ts';
import { expected, Mismatch, Unfit } from '../clickhouse/values/mismatch.ts';
import { type ClickHouseType, type Element, parseType } from '../clickhouse/values/types.ts';
import { type Decode, wireTypeOf } from '../clickhouse/values/wire.ts';
import { quoteIdentifier, quoteString } from '../sql/quote.ts';
import { attempt } from './attempt.ts';
import { matchName } from './match-name.ts';
import type { QueryPlan, Row } from './plan.ts';
import { holdsLookupKey, missingColumn, type OutputContext, planObject, planOutput } from './plan-output.ts';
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
  /** What a query around the user's must select. */
  readonly expressions: readonly string[];
  /** A constant of the same type for each of them. */
  readonly blanks: readonly string[];
  /** Takes the values of `expressions`. */
  decode(wire: unknown[]): Row;
}

type Column = Element & { readonly name: string };

export function planLayout(needs: Needs, described: QueryPlan['columns'], report: Report): Layout {
  const { name, field, place } = needs.definition;
  const columns = described.map((column) => ({ name: column.name, type: parseType(column.type) }));
  const selected: Selected[] = [];
  const expressions: string[] = [];
  const blanks: string[] = [];
  const indexOf = (expression: string, type = 'String'): number => {
    if (expressions.includes(expression)) return expressions.indexOf(expression);
    blanks.push(`defaultValueOfTypeName(${quoteString(type)})`);
    return expressions.push(expression) - 1;
  };
  const binaryDecoders = new Map<number, (base64: string) => unknown>();
  const select = (column: Column, reference = quoteIdentifier(column.name)): number => {
    const known = selected.find((other) => other.name === column.name);
    if (!known) selected.push({ ...column, reference });
    const value = known?.reference ?? reference;
    const wireType = wireTypeOf(column.type);
    if (!needsBinary(column.type)) return indexOf(`CAST(${value} AS ${wireType})`, wireType);
    const index = indexOf(binaryOf(value));
    binaryDecoders.set(index, binaryDecoder(column.type));
    return index;
  };
  const selectBadBytes = ({ name, type }: Column): number | undefined => {
    const expression = badBytesOf(quoteIdentifier(name), type);
    return expression === undefined ? undefined : indexOf(expression);
  };
  const type = getNullableType(field.type);
  const itemType = isListType(type) ? type.ofType : field.type;
  const context: OutputContext = {
    resolved: needs.resolved,
    nullsList: isListType(type) && isNonNullType(itemType),
    attempt: ({ astNode, name: fieldName }, parent, plan) =>
      attempt(report, placeOf(astNode), `${name}: ${parent}.${fieldName}`, plan),
  };

  const keyColumns = needs.keys.names.flatMap(
    (key) =>
      attempt(report, place, `${name}: ${needs.keys.argument}`, () => keyOf(key, columns, needs)) ?? [],
  );
  const keys = keyColumns.map((column) => keyReader(column.type, select(column), selectBadBytes(column)));
  /** With U+FFFD for its bad bytes, the value that a lookup starts from could match another value's rows. */
  const lookupKeys: { index: number; wanted: string }[] = [];

  function planRow(rowType: GraphQLObjectType): Decode {
    const selectFor: Parameters<typeof planObject>[2] = (column, rowField) => {
      const index = holdsLookupKey(rowType, rowField) ? selectBadBytes(column as Column) : undefined;
      if (index !== undefined) {
        lookupKeys.push({
          index,
          wanted: `UTF-8 text in ${rowType}.${rowField.name}, which a lookup matches`,
        });
      }
      return select(column as Column);
    };
    return planObject(rowType, columns, selectFor, context);
  }

  function planItem(): Decode | undefined {
    const rowType = getNullableType(itemType);
    if (isObjectType(rowType)) return planRow(rowType);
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
  const binaries = [...binaryDecoders];

  return {
    selected,
    keyColumns: keyColumns.map((column) => column.name),
    expressions,
    blanks,
    decode(wire) {
      const rowKeys = keys.map((key) => key(wire));
      try {
        for (const { index, wanted } of lookupKeys) if (wire[index]) expected(wanted);
        for (const [index, decode] of binaries) wire[index] = decode(wire[index] as string);
        return { item: item?.(wire), keys: rowKeys };
      } catch (error) {
        if (!(error instanceof Unfit)) throw error;
        return { item: undefined, keys: rowKeys, unfit: error.message };
      }
    },
  };
}

function familyOf({ kind }: ClickHouseType): string {
  return kind === 'enum' ? 'string' : kind === 'decimal' ? 'integer' : kind;
}

function keyOf(name: string, columns: readonly Column[], { keyType }: Needs): Column {
  const column = matchName(name, columns);
  if (!column) throw missingColumn(name, columns);
  if (needsBinary(column.type)) {
    throw new Mismatch(
      `the column "${column.name}" is ${column.type.text}, which cannot be a key.`,
      'Use a number, a string or a tuple of them.',
    );
  }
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
