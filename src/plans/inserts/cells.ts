import { type GraphQLInputField, isNonNullType } from 'graphql';
import type { Lineage } from '../../analysis/lineage.ts';
import { readTimeZones } from '../../analysis/system-tables.ts';
import { isGranted } from '../../catalog/input-paths.ts';
import { nearMiss } from '../../catalog/problems.ts';
import type { Bound, Database } from '../../clickhouse/database.ts';
import { Mismatch, Unfit } from '../../clickhouse/values/mismatch.ts';
import { type ClickHouseType, parseType } from '../../clickhouse/values/types.ts';
import { ClientError } from '../../errors.ts';
import { quoteString } from '../../sql/quote.ts';
import { matchName } from '../match-name.ts';
import { type InputRules, planInput } from '../plan-input.ts';
import { planJsonCheck } from './json-members.ts';
import { type OnwardColumn, onwardColumnsOf } from './onward-columns.ts';
import type { Column, Route } from './routes.ts';

export type InputRow = Readonly<Record<string, unknown>>;

/** How one field of the input fills one column. */
export interface Cell {
  readonly column: Column;
  /** Every row has a value for it. */
  readonly isRequired: boolean;
  /** A token fills it, or must allow its value. */
  readonly isGranted: boolean;
  /** Its values are also checked against a table that they go on to. */
  readonly goesOnward: boolean;
  /** What `bind` gives for a value that was left out. */
  readonly omitted: Bound;
  bind(row: InputRow): Bound;
}

/** Stands in for a value, and lets ClickHouse use the column's default. No literal is empty. */
export const DEFAULT = '';

/** Throws a `Mismatch` if the field fits no column that the `others` have left. */
export async function planCell(
  lineage: Lineage,
  field: GraphQLInputField,
  route: Route,
  others: readonly Cell[],
): Promise<Cell> {
  const column = columnOf(field.name, route, others);
  const type = parseType(column.type);
  const bind = planBinder(field, type, { timeZones: await lineage.once('time zones', readTimeZones) });
  // A view's cast is its author's to choose, as when it cuts a time to seconds. But no one means a whole number
  // to wrap around.
  const onward = onwardColumnsOf(route, column.name).filter(
    (other) => !other.isBehindView || (type.kind === 'integer' && other.type.kind === 'integer'),
  );
  const checks = onward
    .filter((other) => other.type.text !== type.text && other.type.text !== 'String')
    .map((other) => planOnwardCheck(field, other));
  const isClaim = isGranted(field);
  const omitted = await omittedOf(lineage.database, column);
  return {
    column,
    isRequired: isClaim || isNonNullType(field.type) || field.default !== undefined,
    isGranted: isClaim,
    goesOnward: onward.length > 0,
    omitted,
    bind(row) {
      const value = row[field.name];
      if (value === undefined && !isClaim) return omitted;
      for (const check of checks) check(value);
      return bind(value);
    },
  };
}

function columnOf(name: string, { columns, table }: Route, others: readonly Cell[]): Column {
  const column = matchName(name, columns);
  if (!column) {
    const known = columns.map((candidate) => candidate.name);
    throw new Mismatch(
      `${table.id} has no column for "${name}".`,
      nearMiss(name, known) ?? `It has ${known.join(', ')}.`,
    );
  }
  if (column.defaultKind === 'MATERIALIZED' || column.defaultKind === 'ALIAS') {
    throw new Mismatch(
      `"${column.name}" is ${column.defaultKind}, so ClickHouse computes it.`,
      `Remove "${name}".`,
    );
  }
  if (others.some((other) => other.column === column)) {
    throw new Mismatch(
      `"${name}" is the second field for the column "${column.name}".`,
      'Remove one of them.',
    );
  }
  return column;
}

function planOnwardCheck(field: GraphQLInputField, other: OnwardColumn): (value: unknown) => unknown {
  try {
    return planBinder(field, other.type);
  } catch (error) {
    if (!(error instanceof Mismatch)) throw error;
    throw new Mismatch(`Rows go on to ${other.tableId}, where ${error.message}`, error.mend);
  }
}

function planBinder(
  field: GraphQLInputField,
  type: ClickHouseType,
  rules?: InputRules,
): (value: unknown) => Bound {
  const bind = planInput(field, type, rules);
  const checkJson = planJsonCheck(type);
  if (!checkJson) return bind;
  return (value) => {
    const bound = bind(value);
    try {
      checkJson(value);
    } catch (error) {
      if (!(error instanceof Unfit)) throw error;
      throw new ClientError('BAD_USER_INPUT', `Invalid "${field.name}": ${error.message}.`);
    }
    return bound;
  };
}

/** For an enum without a default, ClickHouse would store 0 even if that is no member, and then fail to read it. */
async function omittedOf(database: Database, { type, defaultKind }: Column): Promise<Bound> {
  if (defaultKind !== '' || !/^(?!Aggregate).*\bEnum\d/.test(type)) return DEFAULT;
  // Within an array, ClickHouse prints any value as a literal.
  const rows = await database.rows({
    sql: `SELECT toString([defaultValueOfTypeName(${quoteString(type)})])`,
  });
  return String(rows).slice(1, -1);
}
