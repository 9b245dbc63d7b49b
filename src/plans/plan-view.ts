import { Lineage } from '../analysis/lineage.ts';
import { orderMatters } from '../analysis/order.ts';
import { type Sources, type Traced, traceSources } from '../analysis/sources.ts';
import type { FeedDefinition, SqlDefinition, ViewDefinition } from '../catalog/definitions.ts';
import { checkBatching } from './check-batching.ts';
import { checkFeed } from './check-feed.ts';
import type { FeedPlan, LookupPlan, Lookups, Streamed, UsedLookup, Varied, ViewPlan } from './plan.ts';
import { type Planned, planQuery } from './plan-query.ts';
import type { Planning } from './planning.ts';
import { lookupsReached, variantFingerprintOf } from './reach.ts';
import { planVariants } from './variants.ts';

export async function planView(
  planning: Planning,
  view: ViewDefinition,
  lookups: Lookups,
): Promise<Streamed<ViewPlan> | undefined> {
  const { batchBy, tables } = view;
  const spread = batchBy === undefined ? undefined : ({ argument: 'batchBy', name: batchBy } as const);
  const reached = lookupsReached(view, planning.lookups).flatMap(({ name }) =>
    lookups.has(name) ? { lookup: name, params: {} } : [],
  );
  const joined = await statementsOfLookups(lookups, reached);
  const first = await planVariants(planning, view, spread, async (within, variant) => {
    const planned = await planQuery(
      within,
      variant,
      { argument: 'batchBy', names: spread ? [spread.name] : [] },
      tables,
    );
    if (!planned) return undefined;
    if (spread) await checkBatching(within, planned, spread.name);
    const { sources } = planned.plan;
    const followed =
      joined.length > 0 ? await traceSources(within.lineage, [...sources.statements, ...joined]) : sources;
    return { ...planned.plan, followed, orderMatters: orderMattersIn(planned) };
  });
  if (!first) return undefined;
  const { keyOf, planFor } = first.variants;
  return {
    ...first,
    vary(params, used) {
      const chosen = used.filter(({ lookup, params: own }) => lookups.get(lookup)?.variants.keyOf(own));
      const key = keyOf(params) + (chosen.length > 0 ? keyOfLookups(lookups, chosen) : '');
      return {
        key,
        async plan() {
          const plan = await planFor(params);
          const statements = [...plan.followed.statements, ...(await statementsOfLookups(lookups, chosen))];
          const fingerprint = variantFingerprintOf(first.fingerprint, key);
          return { ...plan, fingerprint, followed: await traceLater(planning, statements) };
        },
      };
    },
  };
}

export async function planFeed(
  planning: Planning,
  feed: FeedDefinition,
): Promise<Streamed<FeedPlan> | undefined> {
  const first = await planVariants(planning, feed, undefined, async (within, variant) => {
    const planned = await planQuery(within, variant, { argument: 'cursor', names: feed.cursor });
    if (planned) checkFeed(planned.plan, planned.tree, within.report);
    return planned?.plan;
  });
  if (!first) return undefined;
  return {
    ...first,
    vary(params) {
      const key = first.variants.keyOf(params);
      return {
        key,
        async plan() {
          const plan = await first.variants.planFor(params);
          const fingerprint = variantFingerprintOf(first.fingerprint, key);
          return { ...plan, fingerprint, sources: await traceLater(planning, plan.sources.statements) };
        },
      };
    },
  };
}

export function orderMattersIn({ plan, layout, tree }: Planned<SqlDefinition>): boolean {
  const shown = layout.selected.map(({ name }) => plan.columns.findIndex((column) => column.name === name));
  return orderMatters(tree, shown);
}

/** Tables may have changed since the statements were planned. */
export async function traceLater({ openLater }: Planning, statements: readonly Traced[]): Promise<Sources> {
  return traceSources(await Lineage.read(openLater()), statements);
}

/** One use for each variant of a lookup, in a fixed order. */
function variantsAmong(lookups: Lookups, used: readonly UsedLookup[]): [key: string, UsedLookup][] {
  const keyed = used.map(
    (use) => [`${use.lookup} ${lookups.get(use.lookup)?.variants.keyOf(use.params)}`, use] as const,
  );
  return [...new Map(keyed)].sort(([a], [b]) => (a < b ? -1 : 1));
}

export function keyOfLookups(lookups: Lookups, used: readonly UsedLookup[]): string {
  return JSON.stringify(variantsAmong(lookups, used).map(([key]) => key));
}

export async function statementsOfLookups(lookups: Lookups, used: readonly UsedLookup[]): Promise<Traced[]> {
  const statements: Traced[] = [];
  for (const [, { lookup, params }] of variantsAmong(lookups, used)) {
    const { sources, definition } = await (lookups.get(lookup) as Varied<LookupPlan>).variants.planFor(
      params,
    );
    statements.push(
      ...sources.statements.map((one) => ({ ...one, lookup: { name: lookup, to: definition.to } })),
    );
  }
  return statements;
}
