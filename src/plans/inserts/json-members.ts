import { bindValue } from '../../clickhouse/values/bind-value.ts';
import { expected } from '../../clickhouse/values/mismatch.ts';
import { type ClickHouseType, type TypeOfKind, typesWithin } from '../../clickhouse/values/types.ts';
import { matchName } from '../match-name.ts';

/** Throws `Unfit`. It is given only values that are known to have the shape of their type. */
type Check = (value: unknown) => void;

/** Refuses what a `JSON` column within the type would drop or change. Undefined if the type has none. */
export function planJsonCheck(type: ClickHouseType): Check | undefined {
  if (!typesWithin(type).some(({ kind }) => kind === 'json')) return undefined;
  if (type.kind === 'json') {
    const typedPaths = new Map(type.paths.map((path) => [path.name ?? '', path.type]));
    return (value) => checkMembers(value, '', typedPaths);
  }
  if (type.kind === 'tuple') {
    const checks = type.elements.map(({ name, type: element }) => ({ name, check: planJsonCheck(element) }));
    return (value) => {
      for (const [key, item] of Object.entries(value ?? {})) {
        (matchName(key, checks) ?? checks[Number(key)])?.check?.(item);
      }
    };
  }
  const check = planJsonCheck(type.kind === 'map' ? type.value : (type as TypeOfKind<'array'>).element);
  return (value) => {
    for (const item of Object.values(value ?? {})) check?.(item);
  };
}

function checkMembers(value: unknown, prefix: string, typedPaths: ReadonlyMap<string, ClickHouseType>): void {
  if (typeof value !== 'object' || value === null) return;
  if (Array.isArray(value)) {
    for (const item of value) checkMembers(item, `${prefix}[].`, typedPaths);
    return;
  }
  for (const [key, member] of Object.entries(value)) {
    if (key.includes('.')) expected('no dot in a key, as a JSON column would nest it');
    const type = typedPaths.get(prefix + key);
    if (type) checkTyped(type, member);
    else if (member === null || isEmptyObject(member)) {
      expected('no member that is null or {}, as a JSON column would drop it');
    } else checkMembers(member, `${prefix}${key}.`, typedPaths);
  }
}

/** ClickHouse reads the text of a time by its own rules, and a type without an exact reading is the author's. */
function checkTyped(type: ClickHouseType, member: unknown): void {
  if (!typesWithin(type).some(({ kind }) => kind === 'time' || kind === 'other')) bindValue(type, member);
}

function isEmptyObject(value: unknown): boolean {
  return typeof value === 'object' && !Array.isArray(value) && Object.keys(value ?? {}).length === 0;
}
