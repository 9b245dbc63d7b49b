import { getNullableType, isListType } from 'graphql';
import { readTrees } from '../analysis/read-tree.ts';
import { selectFrom, traceSources } from '../analysis/sources.ts';
import type { Tree } from '../analysis/tree.ts';
import type { SqlDefinition } from '../catalog/definitions.ts';
import { placeAt } from '../catalog/written.ts';
import type { ClickHouseType } from '../clickhouse/values/types.ts';
import { attempt } from './attempt.ts';
import { checkSettings } from './check-settings.ts';
import { checkTenantReads } from './check-tenant.ts';
import { checkChoices, eachValueOf, mayDecideTypes } from './choices.ts';
import type { QueryPlan, Row } from './plan.ts';
import { type Layout, type Needs, planLayout } from './plan-layout.ts';
import type { Planning, Variant } from './planning.ts';
import { fingerprintOf } from './reach.ts';
import { createReader, unreadable } from './read-exactly.ts';
import { describeWithSamples } from './samples.ts';
import { selectOf } from './select-of.ts';

export interface Planned<Definition extends SqlDefinition> {
  readonly plan: QueryPlan<Definition>;
  readonly layout: Layout;
  readonly tree: Tree;
  readonly keyType: ClickHouseType | undefined;
}

/**
 * Holds one statement of a field against ClickHouse, reporting what is wrong. It gives a plan whenever further checks can
 * use one, even after a problem. Rejects with ClickHouse's own error if that refuses the SQL.
 */
export async function planQuery<Definition extends SqlDefinition>(
  { lineage, lookups, resolved, report }: Planning,
  { definition, binding, choice, isDefault }: Variant<Definition>,
  keys: Needs['keys'],
  extraTables: readonly string[] = [],
): Promise<Planned<Definition> | undefined> {
  const sql = attempt(report, placeAt(definition, 0), definition.name, () => selectOf(definition.sql));
  if (sql === undefined) return undefined;
  const { argument, names } = keys;
  const { bind, keyType, enums, sample } = binding;
  const { database } = lineage;
  const { params: sampleParams, columns } = await describeWithSamples(database, sql, (text) => ({
    ...sample(text),
    ...choice,
  }));
  const needs = { definition, keys, keyType, resolved };
  const layout = planLayout(needs, columns, report);
  const [tree] = (await readTrees(lineage, [{ sql, params: sampleParams }])) as [Tree];
  const deciding = enums.filter(([key, values]) => values.length > 0 && mayDecideTypes(tree, key));
  // Were these checked for every variant, the work would grow with a product. Each read confirms its types anyway.
  if (isDefault)
    await checkChoices(database, needs, { sql, params: sampleParams }, eachValueOf(deciding), report);
  const extras = extraTables.flatMap(
    (table) =>
      attempt(report, definition.place, definition.name, () => selectFrom(lineage.require(table))) ?? [],
  );
  if (!checkSettings(definition, tree, report)) return undefined;
  await checkTenantReads(lineage, definition, tree, binding, report);
  const isSpread = argument !== 'cursor' && names.length > 0;
  if (layout.keyColumns.length < names.length || (isSpread && !keyType)) return undefined;

  const plan: QueryPlan<Definition> = {
    definition,
    sql,
    sampleParams,
    columns,
    keyColumns: layout.keyColumns,
    sources: await traceSources(lineage, [tree.statement, ...extras]),
    fingerprint: fingerprintOf(definition, lookups, [definition]),
    bind,
    read: createReader(needs, layout, ({ params }) => deciding.map(([key]) => params?.[key]).join()),
    shape: isListType(getNullableType(definition.field.type)) ? itemsOf : onlyItemOf,
  };
  return { plan, layout, tree, keyType };
}

function itemsOf(rows: readonly Row[]): unknown[] {
  return rows.map(({ item }) => item);
}

function onlyItemOf(rows: readonly Row[]): unknown {
  if (rows.length > 1) throw unreadable('The query gave several rows for a single value.');
  return rows[0]?.item ?? null;
}
