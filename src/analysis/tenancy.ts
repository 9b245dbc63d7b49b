import { quoteString } from '../sql/quote.ts';
import { readColumns } from './defaults.ts';
import type { Lineage } from './lineage.ts';
import { readOrigins } from './origins.ts';
import { pushDown, storedConditionsOf, type TableRead } from './push-down.ts';
import { readRowKeys } from './row-keys.ts';
import { isHarmless } from './settings.ts';
import { IN_LOCAL_DATABASE } from './system-tables.ts';
import type { Tree } from './tree.ts';
import { findAll } from './walk.ts';
import { whyMergesCount } from './watchable.ts';

/** One way in which another tenant's rows might have a part in a result. */
export interface Leak {
  readonly message: string;
  readonly mend: string;
  /** A name in the SQL that it is about. */
  readonly culprit?: string;
}

export interface Tenancy {
  readonly column: string;
  /** The parameters whose values a token vouches for, each as `{name:Type}`. */
  readonly granted: ReadonlyMap<string, string>;
}

/** The `database.table` of each table that has a column. */
export function tablesWith(lineage: Lineage, column: string): Promise<Set<string>> {
  return lineage.once(`tables with ${column}`, async (database) => {
    const condition = `${IN_LOCAL_DATABASE} AND name = ${quoteString(column)}`;
    return new Set((await readColumns(database, condition)).keys());
  });
}

/** Why one tenant's row could replace, sum or cancel another's in this table, if it could. */
export async function whyMixed(lineage: Lineage, id: string, column: string): Promise<Leak | undefined> {
  const table = lineage.tables.get(id);
  const key = table && (await readRowKeys(lineage, table)).find(({ columns }) => !columns.includes(column));
  if (!key) return undefined;
  return {
    message: `${id} is a ${table.engine}, which combines rows whatever their ${column}.`,
    mend: `Put ${column} in its ${key.clause}.`,
  };
}

/**
 * Every way in which a statement might depend on the rows of a tenant that its granted parameters do not name.
 * With none, that is proved: a condition reaches a table only if the rows that fail it have no part in the result.
 */
export async function findLeaks(lineage: Lineage, tree: Tree, tenancy: Tenancy): Promise<Leak[]> {
  const unseen = (what: string, culprit?: string): Leak => ({
    message: `${what}, so it might read other tenants' rows.`,
    mend: 'Write that part in another way.',
    culprit,
  });
  const settings = findAll('statement', [tree]).flatMap((statement) => statement.settings);
  const blind = [
    ...findAll('unknown', [tree]).map(({ within, reason }) => unseen(`in ${within}, ${reason}`)),
    ...findAll('opaque', [tree]).map(({ name }) => unseen(`what ${name}() reads cannot be seen`, name)),
    ...settings.flatMap(({ name }) =>
      isHarmless(name) ? [] : unseen(`the setting ${name} is not known`, name),
    ),
    ...[whyMergesCount([tree]) ?? []].flat().map((why) => unseen(why)),
  ];
  if (blind.length > 0) return blind;
  const leaks: Leak[] = [];
  for (const read of pushDown([tree]).reads) {
    const leak = await leakOf(lineage, read, tenancy);
    if (leak)
      leaks.push({ ...leak, culprit: read.table.definition?.name ?? read.table.name.split('.').at(-1) });
  }
  return leaks;
}

async function leakOf(
  lineage: Lineage,
  read: TableRead,
  { column, granted }: Tenancy,
): Promise<Leak | undefined> {
  const { table, isIndirect, obstacle } = read;
  const shared = await tablesWith(lineage, column);
  const conditions = await storedConditionsOf(lineage, read);
  const keys = conditions.flatMap((one) =>
    one.kind === 'key' && one.column.name === column ? one.parameter.name : [],
  );
  const isLimited = keys.some((name) => granted.has(name));
  if (!table.definition) {
    if (isIndirect && isLimited) return undefined;
    return {
      message: `${table.name} is not a local table that this user can see, so it might hold other tenants' rows.`,
      mend: 'Read a table of your own.',
    };
  }
  if (!shared.has(table.name)) {
    const { tables, unseen } = await readOrigins(lineage, table.name);
    const source =
      tables.find((id) => shared.has(id)) ?? (unseen && `${unseen}, whose query cannot be seen into`);
    if (!source) return undefined;
    return {
      message: `${table.name} is filled from ${source}, but has no ${column} to tell its tenants apart.`,
      mend: `Give it the column ${column}, and filter by that.`,
    };
  }
  if (isLimited) return whyMixed(lineage, table.name, column);

  const message = `a read of ${table.name} is not limited to the caller's ${column}.`;
  if (keys[0]) return { message, mend: `Put @claim or @among on the argument that fills {${keys[0]}}.` };
  if (table.definition.engine === 'Dictionary' && !conditions.length && !obstacle)
    return { message, mend: `Join it as a table, with a filter on ${column}. None reaches dictGet.` };
  // Another granted value, such as the user's id, would pass the proof and name the wrong tenant.
  const example = [...granted].find(([name]) => isNamedLike(name, column))?.[1];
  const filter = `"${column} ${example?.includes(':Array') ? 'IN' : '='} ${example ?? `{${column}:Type}`}"`;
  const from = example ? '' : `, from an argument whose @claim or @among gives the caller's ${column}`;
  const mend = obstacle
    ? `The filter comes after ${obstacle}. Repeat ${filter} where the table is read${from}.`
    : `Join ${filter} to the WHERE of that read with AND${from}, and put any OR beside it in brackets.`;
  return { message, mend };
}

/** As `shopIds` and `scope.shop` are like `shop_id`. */
function isNamedLike(parameter: string, column: string): boolean {
  const stem = (name: string): string => name.replace(/_|(id)?s?$/gi, '').toLowerCase();
  return stem(parameter).endsWith(stem(column));
}
