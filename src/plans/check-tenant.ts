import type { Lineage } from '../analysis/lineage.ts';
import { findLeaks, type Leak, tablesWith, whyMixed } from '../analysis/tenancy.ts';
import type { Tree } from '../analysis/tree.ts';
import type { Catalog, Definition, SqlDefinition } from '../catalog/definitions.ts';
import type { Place, Report } from '../catalog/problems.ts';
import { placeAt } from '../catalog/written.ts';
import { clauseFrom, nameOf, tokenize } from '../sql/tokens.ts';
import type { Cell } from './inserts/cells.ts';
import { forwardsOf, routesWithin } from './inserts/routes.ts';
import type { Target } from './inserts/target.ts';
import { withDots } from './parameters.ts';
import type { Binding } from './plan-binding.ts';

const OR_EXEMPT = 'If the field is meant to see all tenants, give it @access(allTenants: true).';

/** A misspelt column would guard nothing. */
export async function checkTenantColumn(
  lineage: Lineage,
  { tenant }: Catalog,
  report: Report,
): Promise<void> {
  if (!tenant || (await tablesWith(lineage, tenant.column)).size > 0) return;
  report({
    place: tenant.place,
    message: `@tenant names the column "${tenant.column}", which no table has.`,
    mend: 'Spell it as ClickHouse does.',
  });
}

/** Reports each read that is not proved to keep to the caller's tenants. */
export async function checkTenantReads(
  lineage: Lineage,
  definition: SqlDefinition,
  tree: Tree,
  { granted }: Binding,
  report: Report,
): Promise<void> {
  const column = definition.tenantColumn;
  for (const leak of column === undefined ? [] : await findLeaks(lineage, tree, { column, granted })) {
    // The tree does not say where a read is written. It is most likely where no mention of the column follows.
    const tokens = tokenize(definition.sql);
    const mentions = [...tokens.keys()].filter((at) => leak.culprit && nameOf(tokens[at]) === leak.culprit);
    const isUnfiltered = (at: number): boolean =>
      !clauseFrom(tokens, at, ['UNION']).some((token) => nameOf(token) === column);
    const offset = tokens[mentions.find(isUnfiltered) ?? mentions[0] ?? 0]?.start ?? 0;
    reportLeak(definition, placeAt(definition, offset), leak, report);
  }
}

/** Reports an insert by which a caller could write, or overwrite, another tenant's rows. */
export async function checkTenantInsert(
  lineage: Lineage,
  definition: Definition,
  { route }: Target,
  cells: readonly Cell[],
  report: Report,
): Promise<void> {
  const column = definition.tenantColumn;
  const reached = routesWithin(route).filter((one) =>
    [...one.columns, ...one.shardColumns].some(({ name }) => name === column),
  );
  const shared = reached.at(-1);
  if (column === undefined || !shared) return;
  const refuse = (leak: Leak | undefined): void =>
    leak && reportLeak(definition, definition.place, leak, report);
  if (!cells.some((cell) => cell.column.name === column && cell.isGranted)) {
    refuse({
      message: `a caller could write any ${column} into ${shared.table.id}.`,
      mend: `Fill ${route.table.id}.${column} from an input field with @claim or @among.`,
    });
  }
  for (const { table } of new Set([...forwardsOf(route), ...reached]))
    refuse(await whyMixed(lineage, table.id, column));
}

function reportLeak({ name }: Definition, place: Place, { message, mend }: Leak, report: Report): void {
  report({ place, message: `${name}: ${message}`, mend: `${withDots(mend)} ${OR_EXEMPT}` });
}
