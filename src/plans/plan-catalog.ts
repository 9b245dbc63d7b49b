import PQueue from 'p-queue';
import { Lineage } from '../analysis/lineage.ts';
import { orderMatters } from '../analysis/order.ts';
import { traceSources } from '../analysis/sources.ts';
import type {
  Catalog,
  Definition,
  FeedDefinition,
  LookupDefinition,
  SqlDefinition,
  ViewDefinition,
} from '../catalog/definitions.ts';
import { directiveOn } from '../catalog/directives.ts';
import { nearMiss, type Problem, SchemaError } from '../catalog/problems.ts';
import type { Bound, Database } from '../clickhouse/database.ts';
import { isFault } from '../clickhouse/failures.ts';
import { Mismatch } from '../clickhouse/values/mismatch.ts';
import type { ClickHouseType } from '../clickhouse/values/types.ts';
import { ClientError } from '../errors.ts';
import { attempt } from './attempt.ts';
import { checkBatching } from './check-batching.ts';
import { checkFeed } from './check-feed.ts';
import { type InsertPlan, planInsert } from './inserts/plan-insert.ts';
import type { FeedPlan, LookupPlan, ViewPlan } from './plan.ts';
import { planInput } from './plan-input.ts';
import { type Planning, planQuery } from './plan-query.ts';
import { lookupsReached } from './reach.ts';
import { gistOf, sqlProblem } from './sql-problem.ts';

export interface Plans {
  readonly views: readonly ViewPlan[];
  readonly feeds: readonly FeedPlan[];
  /** By `Type.field`. */
  readonly lookups: ReadonlyMap<string, LookupPlan>;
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
): Promise<Plans> {
  const problems: Problem[] = [];
  const report = (problem: Problem): void => void problems.push(problem);
  const lineage = await Lineage.read(database);
  const planning: Planning = { lineage, lookups: catalog.lookups, resolved, report };
  const queue = new PQueue({ concurrency: CHECKS_AT_ONCE });

  async function planAll<D extends Definition, P>(
    definitions: readonly D[],
    plan: (definition: D) => Promise<P | undefined>,
  ): Promise<P[]> {
    const planOne = (definition: D): Promise<P | undefined> =>
      plan(definition).catch(async (error) => void report(await problemOf(database, definition, error)));
    // After a failure of the server, the checks that still wait would only fail in turn.
    const plans = await queue
      .addAll(definitions.map((one) => () => planOne(one)))
      .finally(() => queue.clear());
    return plans.filter((one) => one !== undefined) as P[];
  }

  // These go first, while the lineage is newest: it says where their rows end up.
  const inserts = await planAll(catalog.inserts, (insert) => planInsert(lineage, insert, report));
  const lookupPlans = await planAll(catalog.lookups, (lookup) => planLookup(planning, lookup));
  const lookups = new Map(lookupPlans.map((plan) => [plan.definition.name, plan]));
  const views = await planAll(catalog.views, (view) => planView(planning, view, lookups));
  const feeds = await planAll(catalog.feeds, (feed) => planFeed(planning, feed));
  if (problems.length > 0) throw new SchemaError(problems);
  return { views, feeds, lookups, inserts };
}

/** Rethrows what is no fault of the schema's. */
async function problemOf(database: Database, definition: Definition, error: unknown): Promise<Problem> {
  const { name, place } = definition;
  if (!isFault(error, 'statement', 'view')) throw error;
  if ('sql' in definition) return sqlProblem(database, definition as SqlDefinition, error);
  return { place, message: `${name}: ${gistOf(error)}` };
}

async function planView(
  planning: Planning,
  view: ViewDefinition,
  lookups: Plans['lookups'],
): Promise<ViewPlan | undefined> {
  const { batchBy, tables } = view;
  const names = batchBy === undefined ? [] : [batchBy];
  const planned = await planQuery(planning, view, { argument: 'batchBy', names }, tables);
  if (!planned) return undefined;
  const { plan, layout, trees } = planned;
  if (batchBy !== undefined) await checkBatching(planning, planned, batchBy);
  const joined = lookupsReached(view, planning.lookups).flatMap(
    ({ name, to }) =>
      lookups.get(name)?.sources.statements.map((one) => ({ ...one, lookup: { name, to } })) ?? [],
  );
  const followed =
    joined.length > 0
      ? await traceSources(planning.lineage, [...plan.sources.statements, ...joined])
      : plan.sources;
  const shown = layout.selected.map(({ name }) => plan.columns.findIndex((column) => column.name === name));
  return {
    ...plan,
    followed,
    orderMatters: trees.some((tree) => orderMatters(tree, shown)),
  };
}

async function planFeed(planning: Planning, feed: FeedDefinition): Promise<FeedPlan | undefined> {
  const planned = await planQuery(planning, feed, { argument: 'cursor', names: feed.cursor });
  if (planned) checkFeed(planned.plan, planned.trees, planning.report);
  return planned?.plan;
}

async function planLookup(planning: Planning, lookup: LookupDefinition): Promise<LookupPlan | undefined> {
  const { report } = planning;
  const check = <T>(work: () => T): T | undefined => attempt(report, lookup.place, lookup.name, work);
  const from = check(() => fromFieldOf(lookup));
  const planned = await planQuery(planning, lookup, { argument: 'to', names: [lookup.to] });
  if (!planned) return undefined;
  await checkBatching(planning, planned, lookup.to);
  const bind = from && check(() => planInput(from, planned.keyType as ClickHouseType));
  return bind && { ...planned.plan, bindKey: (value) => keyOrNone(bind, value) };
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
