import { getNullableType, isListType } from 'graphql';
import type { Lineage } from '../analysis/lineage.ts';
import { readTrees } from '../analysis/read-tree.ts';
import { selectFrom, traceSources } from '../analysis/sources.ts';
import type { Tree } from '../analysis/tree.ts';
import type { LookupDefinition, SqlDefinition } from '../catalog/definitions.ts';
import type { Report } from '../catalog/problems.ts';
import type { ClickHouseType } from '../clickhouse/values/types.ts';
import { attempt } from './attempt.ts';
import { checkSettings } from './check-settings.ts';
import { checkChoices, combinationsOf, eachValueOf, mayDecideTypes } from './choices.ts';
import type { QueryPlan, Row } from './plan.ts';
import { planBinding } from './plan-binding.ts';
import { type Layout, type Needs, planLayout } from './plan-layout.ts';
import { fingerprintOf } from './reach.ts';
import { createReader, unreadable } from './read-exactly.ts';
import { describeWithSamples } from './samples.ts';
import { selectOf } from './select-of.ts';

export interface Planning {
  readonly lineage: Lineage;
  readonly lookups: readonly LookupDefinition[];
  readonly resolved: ReadonlySet<string>;
  readonly report: Report;
}

export interface Planned<Definition extends SqlDefinition> {
  readonly plan: QueryPlan<Definition>;
  readonly layout: Layout;
  /** One for each way to fill the Identifier parameters, which may name any column or table. */
  readonly trees: readonly Tree[];
  readonly keyType: ClickHouseType | undefined;
}

/**
 * Holds one field's SQL against ClickHouse, reporting what is wrong. It gives a plan whenever further checks can
 * use one, even after a problem. Rejects with ClickHouse's own error if that refuses the SQL.
 */
export async function planQuery<Definition extends SqlDefinition>(
  { lineage, lookups, resolved, report }: Planning,
  definition: Definition,
  keys: Needs['keys'],
  extraTables: readonly string[] = [],
): Promise<Planned<Definition> | undefined> {
  const sql = attempt(report, definition.sqlPlace, definition.name, () => selectOf(definition.sql));
  if (sql === undefined) return undefined;
  const { argument, names } = keys;
  const [name] = names;
  const spread = argument === 'cursor' || name === undefined ? undefined : { argument, name };
  const { bind, keyType, identifiers, enums, sample } = planBinding(definition, spread, report);
  if (identifiers.some(([, values]) => values.length === 0)) return undefined;

  const { database } = lineage;
  const { params: sampleParams, columns } = await describeWithSamples(database, sql, sample);
  const needs = { definition, keys, keyType, resolved };
  const layout = planLayout(needs, columns, report);
  const combinations = combinationsOf(identifiers);
  const trees = await readTrees(
    lineage,
    combinations.map((choice) => ({ sql, params: { ...sampleParams, ...choice } })),
  );
  const choices = [...combinations, ...eachValueOf(enums.filter(([key]) => mayDecideTypes(trees, key)))];
  const deciding = await checkChoices(
    database,
    needs,
    { sql, params: sampleParams, columns },
    choices,
    report,
  );
  const extras = extraTables.flatMap(
    (table) =>
      attempt(report, definition.place, definition.name, () => selectFrom(lineage.require(table))) ?? [],
  );
  const isSafe = checkSettings(definition, trees, report);
  if (!isSafe || layout.keyColumns.length < names.length || (spread && !keyType)) return undefined;

  const plan: QueryPlan<Definition> = {
    definition,
    sql,
    sampleParams,
    columns,
    keyColumns: layout.keyColumns,
    sources: await traceSources(lineage, [...trees.map(({ statement }) => statement), ...extras]),
    fingerprint: fingerprintOf(definition, lookups),
    bind,
    read: createReader(needs, layout, ({ params }) => deciding.map((key) => params?.[key]).join()),
    shape: isListType(getNullableType(definition.field.type)) ? itemsOf : onlyItemOf,
  };
  return { plan, layout, trees, keyType };
}

function itemsOf(rows: readonly Row[]): unknown[] {
  return rows.map(({ item }) => item);
}

function onlyItemOf(rows: readonly Row[]): unknown {
  if (rows.length > 1) throw unreadable('The query gave several rows for a single value.');
  return rows[0]?.item ?? null;
}
