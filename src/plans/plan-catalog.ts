import PQueue from 'p-queue';
import { Lineage } from '../analysis/lineage.ts';
import type { Sources } from '../analysis/sources.ts';
import type { Catalog, Definition, LookupDefinition } from '../catalog/definitions.ts';
import { directiveOn } from '../catalog/directives.ts';
import { nearMiss, type Problem, SchemaError } from '../catalog/problems.ts';
import type { Bound, Database } from '../clickhouse/database.ts';
import { isFault } from '../clickhouse/failures.ts';
import { Mismatch } from '../clickhouse/values/mismatch.ts';
import type { ClickHouseType } from '../clickhouse/values/types.ts';
import { ClientError } from '../errors.ts';
import { attempt } from './attempt.ts';
import { checkBatching } from './check-batching.ts';
import { checkTenantColumn } from './check-tenant.ts';
import { type InsertPlan, planInsert } from './inserts/plan-insert.ts';
import type { BoardPlan, FeedPlan, LookupPlan, Lookups, Streamed, Varied, ViewPlan } from './plan.ts';
import { planBoard } from './plan-board.ts';
import { planInput } from './plan-input.ts';
import { planQuery } from './plan-query.ts';
import { planFeed, planView } from './plan-view.ts';
import type { Planning } from './planning.ts';
import { gistOf } from './sql-problem.ts';
import { planVariants } from './variants.ts';

export interface Plans {
  readonly views: readonly Streamed<ViewPlan>[];
  readonly boards: readonly BoardPlan[];
  readonly feeds: readonly Streamed<FeedPlan>[];
  readonly lookups: Lookups;
  readonly inserts: readonly InsertPlan[];
}

const CHECKS_AT_ONCE = 4;

/**
 * Holds a whole catalog against ClickHouse. Rejects with one `SchemaError` that has every problem, or with a
 * `QueryError` if the server or the login fails. The fields in `resolved`, as `Type.field`, need no column.
 */
export async function planCatalog(
  database: Database,
  catalog: Catalog,
  resolved: ReadonlySet<string> = new Set(),
  later: Pick<Planning, 'openLater' | 'onLateProblem'> = { openLater: () => database, onLateProblem() {} },
): Promise<Plans> {
  const problems: Problem[] = [];
  const report = (problem: Problem): void => void problems.push(problem);
  const lineage = await Lineage.read(database);
  const planning: Planning = { lineage, lookups: catalog.lookups, resolved, report, ...later };
  const queue = new PQueue({ concurrency: CHECKS_AT_ONCE });

  async function planAll<D extends Definition, P>(
    definitions: readonly D[],
    plan: (definition: D) => Promise<P | undefined>,
  ): Promise<P[]> {
    const planOne = (definition: D): Promise<P | undefined> =>
      plan(definition).catch((error) => void report(problemOf(definition, error)));
    // After a failure of the server, the checks that still wait would only fail in turn.
    const plans = await queue
      .addAll(definitions.map((one) => () => planOne(one)))
      .finally(() => queue.clear());
    return plans.filter((one) => one !== undefined) as P[];
  }

  await checkTenantColumn(lineage, catalog, report);
  // These go first, while the lineage is newest: it says where their rows end up.
  const inserts = await planAll(catalog.inserts, (insert) => planInsert(lineage, insert, report));
  const lookupPlans = await planAll(catalog.lookups, (lookup) => planLookup(planning, lookup));
  const lookups = new Map(lookupPlans.map((plan) => [plan.definition.name, plan]));
  const views = await planAll(catalog.views, (view) => planView(planning, view, lookups));
  const boards = await planAll(catalog.boards, (board) => planBoard(planning, board, lookups));
  const feeds = await planAll(catalog.feeds, (feed) => planFeed(planning, feed));
  if (problems.length > 0) throw new SchemaError(problems);
  return { views, boards, feeds, lookups, inserts };
}

/** What the statements that were checked at the start read. */
export function sourcesOf({ views, boards, feeds, lookups }: Plans): Sources[] {
  const others = [...boards.flatMap(({ panels }) => [...panels.values()]), ...feeds, ...lookups.values()];
  return [
    ...views.flatMap(({ variants }) => variants.checked.map(({ followed }) => followed)),
    ...others.flatMap(({ variants }) => variants.checked.map(({ sources }) => sources)),
  ];
}

/** Rethrows what is no fault of the schema's. */
function problemOf({ name, place }: Definition, error: unknown): Problem {
  if (!isFault(error, 'statement', 'view')) throw error;
  return { place, message: `${name}: ${gistOf(error)}` };
}

function planLookup(planning: Planning, lookup: LookupDefinition): Promise<Varied<LookupPlan> | undefined> {
  const from = attempt(planning.report, lookup.place, lookup.name, () => fromFieldOf(lookup));
  return planVariants(planning, lookup, { argument: 'to', name: lookup.to }, async (within, variant) => {
    const planned = await planQuery(within, variant, { argument: 'to', names: [lookup.to] });
    if (!planned) return undefined;
    await checkBatching(within, planned, lookup.to);
    const keyType = planned.keyType as ClickHouseType;
    const bind = from && attempt(within.report, lookup.place, lookup.name, () => planInput(from, keyType));
    return bind && { ...planned.plan, bindKey: (value: unknown) => keyOrNone(bind, value) };
  });
}

function fromFieldOf({ parent, from }: LookupDefinition): Parameters<typeof planInput>[0] {
  const fields = Object.values(parent.getFields()).filter((field) => !directiveOn(field, 'lookup'));
  const field = fields.find(({ name }) => name === from);
  if (field) return field;
  throw new Mismatch(
    `from names "${from}", but ${parent} has no such field that a column fills.`,
    nearMiss(
      from,
      fields.map(({ name }) => name),
    ) ?? `Add the field "${from}" to ${parent}.`,
  );
}

function keyOrNone(bind: (value: unknown) => Bound, value: unknown): Bound | undefined {
  try {
    return value == null ? undefined : bind(value);
  } catch (error) {
    if (error instanceof ClientError) return undefined;
    throw error;
  }
}
