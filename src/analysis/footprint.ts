import type { Kind } from '../clickhouse/values/types.ts';
import { type Constant, clockConstantsIn, constantOf, isConstant, isPredictable } from './clock.ts';
import { type Condition, typeOf } from './conditions.ts';
import type { Lineage } from './lineage.ts';
import { pushDown, storedConditionsOf, type TableRead } from './push-down.ts';
import { isRepeatable } from './repeatable.ts';
import { isHarmless } from './settings.ts';
import { readStorages, type Storage } from './storage.ts';
import type { TableDefinition } from './system-tables.ts';
import type { Expression, Tree } from './tree.ts';
import { findAll } from './walk.ts';
import { hasOwnRows, whyInexact } from './watchable.ts';

/** Which rows, and which moments, can alter the result of some statements. Plain JSON. */
export interface Footprint {
  readonly reads: readonly Read[];
  /**
   * The expressions by which the clock can alter any instance's result. Bounds that move are not among them, as
   * they alter only the instances with rows that cross them. Undefined if they cannot be worked out ahead.
   */
  readonly clock: readonly Constant[] | undefined;
  /** Why the result may change with no change that the watcher sees. */
  readonly inexact: string | undefined;
  readonly isRepeatable: boolean;
}

/** One read of a table. A row matters to it only if it meets all the keys, and all the bounds that filter. */
export interface Read {
  readonly table: TableDefinition['id'];
  readonly definition: Pick<TableDefinition, 'database' | 'name'>;
  /** Undefined unless it is of the MergeTree family. */
  readonly storage: Storage | undefined;
  /** The table itself, and all whose rows end up in it. */
  readonly writers: readonly string[];
  /** The lookup that makes the read. Its one key then holds the values that a refresh has looked up. */
  readonly lookup: string | undefined;
  /** In the order of their columns' names. */
  readonly keys: readonly Key[];
  readonly time: Time | undefined;
  /** Why every new row counts, with the mend. Undefined if it has a key or an upper bound. */
  readonly whyAll: string | undefined;
}

/** The column must hold the parameter's value, or one of its values. */
export interface Key {
  readonly column: string;
  readonly kind: Kind;
  readonly parameter: string;
}

export interface Time {
  readonly column: string;
  readonly isDate: boolean;
  readonly bounds: readonly TimeBound[];
}

export interface TimeBound {
  readonly limit: Constant;
  readonly isDate: boolean;
  readonly isLower: boolean;
  readonly isStrict: boolean;
  /** Otherwise the SQL only compares with it, and rows beyond it matter too. */
  readonly isFilter: boolean;
  /** It moves with the clock, and alters a result only when one of this read's rows crosses it. */
  readonly isSliding: boolean;
}

/** A statement's tree, and the lookup that it belongs to with that lookup's array parameter. */
export interface OwnedTree {
  readonly tree: Tree;
  readonly lookup?: { readonly name: string; readonly to: string };
}

const NO_KEY = 'no "column = {parameter}" or "column IN {parameter}" holds for all its rows';
const ADD_KEY = 'Join one to WHERE with AND, on a bare column of the same type';

/** `inexact` is a reason for that which the trees do not show. */
export async function readFootprint(
  lineage: Lineage,
  owned: readonly OwnedTree[],
  inexact?: string,
): Promise<Footprint> {
  const trees = owned.map(({ tree }) => tree);
  const settings = findAll('statement', trees).flatMap((tree) => tree.settings.map(({ name }) => name));
  const unknownSetting = settings.find((name) => !isHarmless(name));
  const isClockKnown = !unknownSetting && !settings.includes('session_timezone') && isPredictable(trees);
  const storages = await lineage.once('storages', readStorages);
  const reads = new Map<string, Read>();
  const clock = new Map<string, Constant>();
  let hasLookupArguments = false;

  for (const { tree, lookup } of owned) {
    const { reads: found, stopped } = pushDown([tree]);
    const unexplained = new Set(stopped);
    const usable: [TableRead, Condition[], string | undefined][] = [];
    for (const read of found.filter(({ table }) => hasOwnRows(table.definition))) {
      const storage = storages.get(read.table.name);
      const [conditions, why] = unknownSetting
        ? [[], `the setting ${unknownSetting} may change what the SQL means. Remove it`]
        : await conditionsHeldBy(lineage, read, storage);
      const keys = conditions.filter(
        (one) => one.kind === 'key' && (!lookup || one.parameter.name === lookup.to),
      );
      const bounds = lookup || !isClockKnown ? [] : boundsOnOneColumn(conditions);
      for (const one of read.conditions) {
        if (one.kind === 'bound' && !(bounds.includes(one) && isExact(one))) unexplained.add(one.limit);
      }
      usable.push([read, [...keys, ...bounds], why]);
    }

    const sliding = new Set<Expression>();
    for (const [{ table }, conditions, why] of usable) {
      const { database, name, id } = table.definition as TableDefinition;
      const [keys, time] = [keysOf(conditions), timeOf(conditions, unexplained)];
      for (const one of conditions)
        if (one.kind === 'bound' && !unexplained.has(one.limit)) sliding.add(one.limit);
      // Nearly every insert is above a lower bound, so finding that out would only delay the refresh.
      const isSelective =
        keys.length > 0 || time?.bounds.some(({ isLower, isFilter }) => isFilter && !isLower);
      const read: Read = {
        table: id,
        definition: { database, name },
        storage: storages.get(id),
        writers: lineage.withWriters([id]),
        lookup: lookup?.name,
        keys,
        time,
        whyAll: isSelective ? undefined : (why ?? `${NO_KEY}. ${ADD_KEY}`),
      };
      reads.set(JSON.stringify(read), read);
    }
    for (const constant of stepsIn(tree, sliding)) {
      clock.set(constant.sql, constant);
      hasLookupArguments ||= lookup !== undefined && constant.parameters.length > 0;
    }
  }
  const isKnown = (isClockKnown && !hasLookupArguments) || clockConstantsIn(trees).length === 0;
  return {
    reads: [...reads.values()],
    clock: isKnown ? [...clock.values()] : undefined,
    inexact: (await whyInexact(lineage, trees)) ?? inexact,
    isRepeatable: isRepeatable(trees),
  };
}

/** The conditions that still hold when the table's engine has had its say, and why there may be no key among them. */
async function conditionsHeldBy(
  lineage: Lineage,
  read: TableRead,
  storage: Storage | undefined,
): Promise<[conditions: Condition[], why: string | undefined]> {
  const { obstacle } = read;
  const definition = read.table.definition as TableDefinition;
  if (!storage) return [[], `the ${definition.engine} engine does not tell new rows from old. Use MergeTree`];
  if (storage.merges === 'alter') return [[], 'its engine, or the TTL of a column, alters rows in a merge'];
  if (
    storage.merges !== 'keep' &&
    lineage.settings.some(({ name, value }) => name === 'final' && value !== '0')
  )
    return [[], "with final = 1 in the user's profile, the rows of a new part cannot be read as they are"];
  const stored = await storedConditionsOf(lineage, read);
  // Otherwise a row with another value could replace, sum or cancel one with this value.
  const held = stored.filter(
    ({ column }) => storage.merges === 'keep' || storage.sortedBy.includes(column.name),
  );
  const unsorted = stored.find((one) => one.kind === 'key' && !held.includes(one))?.column.name;
  if (unsorted)
    return [held, `${definition.engine} combines rows whatever their ${unsorted}. Put it in ORDER BY`];
  return [held, obstacle && `the filter comes after ${obstacle}. Repeat it where the table is read`];
}

/** The clock's constants, but for those given. One that is only compared with a date matters only around midnight. */
function stepsIn(tree: Tree, except: ReadonlySet<Expression>): Constant[] {
  const besideDate = findAll('call', [tree])
    .filter(
      ({ name, args }) =>
        /^(greater|less)(OrEquals)?$/.test(name) &&
        args.some((arg) => typeOf(arg).kind === 'date' && !isConstant(arg)),
    )
    .flatMap(({ args }) => args.filter((arg) => typeOf(arg).kind === 'time'));
  return clockConstantsIn([tree])
    .filter((node) => !except.has(node))
    .map((node) => {
      const constant = constantOf(node);
      if (!besideDate.includes(node)) return constant;
      const days = [-1, 0, 1].map((step) => `addDays(toDate(${constant.sql}), ${step})`);
      const outcomes = days.flatMap((day) => [`${day} < ${constant.sql}`, `${day} > ${constant.sql}`]);
      return { ...constant, sql: `tuple(${days[1]}, ${outcomes})`, label: `the date of ${constant.label}` };
    });
}

/** A time of day says more than a date. */
function boundsOnOneColumn(conditions: readonly Condition[]): Condition[] {
  const bounds = conditions.filter(({ kind }) => kind === 'bound');
  const chosen = bounds.find(({ column }) => typeOf(column).kind === 'time') ?? bounds[0];
  return bounds.filter(({ column }) => column.name === chosen?.column.name);
}

/** Only times are compared as plain numbers. A date changes once a day anyway, and where it begins depends on a zone. */
function isExact(bound: Condition & { kind: 'bound' }): boolean {
  return [bound.column, bound.limit].every((node) => typeOf(node).kind === 'time');
}

function keysOf(conditions: readonly Condition[]): Key[] {
  const byColumn = new Map<string, Key>();
  for (const { column, parameter } of conditions.filter((one) => one.kind === 'key')) {
    byColumn.set(column.name, { column: column.name, kind: typeOf(column).kind, parameter: parameter.name });
  }
  return [...byColumn.values()].sort((a, b) => (a.column < b.column ? -1 : 1));
}

function timeOf(conditions: readonly Condition[], unexplained: ReadonlySet<Expression>): Time | undefined {
  const bounds = conditions.filter((one) => one.kind === 'bound');
  const column = bounds[0]?.column;
  return (
    column && {
      column: column.name,
      isDate: typeOf(column).kind === 'date',
      bounds: bounds.map(({ limit: node, isLower, isStrict, isFilter }) => {
        const limit = constantOf(node);
        const isSliding = limit.readsClock && !unexplained.has(node);
        return { limit, isDate: typeOf(node).kind === 'date', isLower, isStrict, isFilter, isSliding };
      }),
    }
  );
}
