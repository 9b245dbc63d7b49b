import { getNullableType, isListType } from 'graphql';
import { traceSources } from '../analysis/trace-sources.ts';
import type { LookupDefinition, SqlDefinition } from '../catalog/definitions.ts';
import type { Report } from '../catalog/problems.ts';
import type { Bound, Database, Params } from '../clickhouse/database.ts';
import type { ClickHouseType } from '../clickhouse/values/types.ts';
import { attempt } from './attempt.ts';
import { describeColumns } from './describe-columns.ts';
import type { QueryPlan, Row } from './plan.ts';
import { planBinding } from './plan-binding.ts';
import { type Layout, type Needs, planLayout } from './plan-layout.ts';
import { fingerprintOf } from './reach.ts';
import { createReader, unreadable } from './read-exactly.ts';
import { describeWithSamples } from './samples.ts';
import { selectOf } from './select-of.ts';

/** Beyond this many combinations of Identifier values, each value is checked once instead. */
const MAX_VARIANTS = 100;

export interface Planning {
  readonly database: Database;
  readonly lookups: readonly LookupDefinition[];
  readonly resolved: ReadonlySet<string>;
  readonly report: Report;
}

export interface Planned<Definition extends SqlDefinition> {
  readonly plan: QueryPlan<Definition>;
  readonly layout: Layout;
  readonly keyType: ClickHouseType | undefined;
}

/**
 * Holds one field's SQL against ClickHouse, reporting what is wrong. It gives a plan whenever further checks can
 * use one, even after a problem. Rejects with ClickHouse's own error if that refuses the SQL.
 */
export async function planQuery<Definition extends SqlDefinition>(
  { database, lookups, resolved, report }: Planning,
  definition: Definition,
  keys: Needs['keys'],
  extraTables: readonly string[] = [],
): Promise<Planned<Definition> | undefined> {
  const sql = attempt(report, definition.sqlPlace, definition.name, () => selectOf(definition.sql));
  if (sql === undefined) return undefined;
  const { argument, names } = keys;
  const [name] = names;
  const spread = argument === 'cursor' || name === undefined ? undefined : { argument, name };
  const { bind, keyType, choices, sample } = planBinding(definition, spread, report);
  if ([...choices.values()].some((options) => options.length === 0)) return undefined;

  const { params: sampleParams, columns } = await describeWithSamples(database, sql, sample);
  const needs = { definition, keys, keyType, resolved };
  const layout = planLayout(needs, columns, report);
  const statements = variantsOf(choices).map((variant) => ({ sql, params: { ...sampleParams, ...variant } }));
  for (const statement of statements.slice(1)) {
    planLayout(needs, await describeColumns(database, statement), report);
  }
  if (layout.keyColumns.length < names.length || (spread && !keyType)) return undefined;

  const plan: QueryPlan<Definition> = {
    definition,
    sql,
    sampleParams,
    columns,
    keyColumns: layout.keyColumns,
    sources: await traceSources(database, statements, extraTables),
    fingerprint: fingerprintOf(definition, lookups),
    bind,
    read: createReader(needs, layout, ({ params }) => [...choices.keys()].map((key) => params?.[key]).join()),
    shape: isListType(getNullableType(definition.field.type)) ? itemsOf : onlyItemOf,
  };
  return { plan, layout, keyType };
}

function itemsOf(rows: readonly Row[]): unknown[] {
  return rows.map(({ item }) => item);
}

function onlyItemOf(rows: readonly Row[]): unknown {
  if (rows.length > 1) throw unreadable('The query gave several rows for a single value.');
  return rows[0]?.item ?? null;
}

/** The ways to fill the Identifier parameters, since each may name other columns and tables. */
function variantsOf(choices: ReadonlyMap<string, readonly Bound[]>): Params[] {
  const lists = [...choices];
  if (lists.reduce((count, [, names]) => count * names.length, 1) > MAX_VARIANTS) {
    return lists.flatMap(([parameter, names]) => names.map((name) => ({ [parameter]: name })));
  }
  return lists.reduce<Params[]>(
    (variants, [parameter, names]) =>
      variants.flatMap((variant) => names.map((name) => ({ ...variant, [parameter]: name }))),
    [{}],
  );
}
