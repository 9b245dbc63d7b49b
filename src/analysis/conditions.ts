import { type ClickHouseType, parseType } from '../clickhouse/values/types.ts';
import { isConstant } from './clock.ts';
import type { Column, Expression, Parameter } from './tree.ts';

/** A condition that compares a bare column with something that is the same for all rows. */
export type Condition = { readonly column: Column } & (
  | { readonly kind: 'key'; readonly parameter: Parameter }
  | {
      readonly kind: 'bound';
      readonly limit: Expression;
      readonly isLower: boolean;
      readonly isStrict: boolean;
      /** Otherwise it only compares, as in `countIf(ts > now() - 60)`, and rows that fail it matter too. */
      readonly isFilter: boolean;
    }
);

/** For each kind of column, the kinds of parameter that ClickHouse compares it with by value. */
const KEY_KINDS: Readonly<Record<string, readonly string[]>> = {
  integer: ['integer'],
  string: ['string'],
  enum: ['enum', 'string'],
  uuid: ['uuid', 'string'],
  date: ['date'],
  boolean: ['boolean'],
  ipv4: ['ipv4'],
};

/** Reads `column = {p}`, `column IN {p}`, `has({p}, column)`, and `<`, `<=`, `>` or `>=` on a time. */
export function conditionOf(node: Expression): Condition | undefined {
  if (node.kind !== 'call' || node.args.length !== 2) return undefined;
  const [left, right] = node.args as [Expression, Expression];
  if (node.name === 'equals') return keyOf(left, right) ?? keyOf(right, left);
  if (/^(in|globalIn|nullIn|globalNullIn)$/.test(node.name)) return keyOf(left, right);
  if (node.name === 'has') return keyOf(right, left);
  if (!/^(greater|less)(OrEquals)?$/.test(node.name)) return undefined;
  const [isGreater, isStrict] = [node.name.startsWith('greater'), !node.name.endsWith('OrEquals')];
  return boundOf(left, right, isGreater, isStrict) ?? boundOf(right, left, !isGreater, isStrict);
}

/** An ALIAS column is worked out from others, and is not bare. */
export function isBare(node: Expression | undefined): node is Column {
  return node?.kind === 'column' && node.definition.length === 0;
}

export function typeOf(node: Expression): ClickHouseType {
  return parseType('type' in node ? node.type : '');
}

/** The type of a value, or of each in a list. */
function valueTypeOf(node: Expression): ClickHouseType {
  const type = typeOf(node);
  return type.kind === 'array' ? type.element : type;
}

/** Whether a cast from one type to the other leaves every value as it is. */
export function keepsValues(from: ClickHouseType, to: ClickHouseType): boolean {
  if (from.kind === 'array' && to.kind === 'array') return keepsValues(from.element, to.element);
  if (from.kind === 'integer' && to.kind === 'integer') return to.min <= from.min && to.max >= from.max;
  const bare = ({ text }: ClickHouseType): string => text.replace(/LowCardinality|Nullable|[()\s]/g, '');
  return bare(from) === bare(to);
}

function keyOf(column: Expression, value: Expression): Condition | undefined {
  const parameter = parameterIn(value);
  if (!isBare(column) || !parameter) return undefined;
  const isComparable = [value, parameter].every((one) =>
    KEY_KINDS[typeOf(column).kind]?.includes(valueTypeOf(one).kind),
  );
  return isComparable ? { kind: 'key', column, parameter } : undefined;
}

/** Sees through conversions that keep the value, such as those with which a parameterised view takes its arguments. */
function parameterIn(node: Expression | undefined): Parameter | undefined {
  if (node?.kind === 'parameter') return node;
  if (node?.kind !== 'call' || !/^(_?CAST|toU?Int\d+|toUUID)$/.test(node.name)) return undefined;
  const parameter = parameterIn(node.args[0]);
  const [from, to] = [parameter && typeOf(parameter), typeOf(node)];
  return from && (keepsValues(from, to) || (from.kind === 'string' && to.kind === 'uuid'))
    ? parameter
    : undefined;
}

function boundOf(
  column: Expression,
  limit: Expression,
  isLower: boolean,
  isStrict: boolean,
): Condition | undefined {
  const isTime = (node: Expression): boolean => /^(time|date)$/.test(typeOf(node).kind);
  if (!isBare(column) || !isTime(column) || !isTime(limit) || !isConstant(limit)) return undefined;
  return { kind: 'bound', column, limit, isLower, isStrict, isFilter: true };
}
