import type { ViewReport } from '../../live/report.ts';
import { COSTLIEST } from '../../live/status.ts';
import type { Status } from '../../transport/admin.ts';

/** The workers' statuses as that of one node. Figures are added up, and of a state the worst counts. */
export function combineStatus(answers: readonly (readonly [pid: number, Status | undefined])[]): Status {
  const all = answers.flatMap(([, status]) => status ?? []);
  const worstBreaker = <Guarded extends { breaker: string }>(same: Guarded[]): Guarded => ({
    ...sum(same),
    ...(same.some(({ breaker }) => breaker === 'open') && { breaker: 'open' }),
  });
  const clusters = all.map(({ cluster }) => cluster);
  return {
    views: mergeBy(
      all.flatMap(({ views }) => views),
      nameOf,
      combineView,
    ),
    connections: sum(all).connections,
    guard: {
      servers: mergeBy(
        all.flatMap(({ guard }) => guard.servers),
        nameOf,
        worstBreaker,
      ),
      views: mergeBy(
        all.flatMap(({ guard }) => guard.views),
        nameOf,
        worstBreaker,
      ),
    },
    cluster: clusters.find(({ redis }) => redis === 'down') ?? (clusters[0] as Status['cluster']),
    workers: answers.map(([pid, status]) => ({ pid, connections: status?.connections })),
  };
}

function combineView(same: ViewReport[]): ViewReport {
  const errors = same.flatMap(({ lastError }) => lastError ?? []);
  const instances = same.flatMap(({ costliest }) => costliest);
  return {
    ...sum(same),
    held: same.some(({ held }) => held),
    staleReasons: sum(same.map(({ staleReasons }) => staleReasons)),
    lastError: errors.sort((a, b) => b.at.localeCompare(a.at))[0] ?? null,
    costliest: mergeBy(instances, (instance) => JSON.stringify(instance.arguments), sum)
      .sort((a, b) => b.queryMs - a.queryMs)
      .slice(0, COSTLIEST),
  };
}

function nameOf({ name }: { name: string }): string {
  return name;
}

function mergeBy<Item>(
  items: readonly Item[],
  keyOf: (item: Item) => string,
  merge: (same: Item[]) => Item,
): Item[] {
  return [...Map.groupBy(items, keyOf).values()].map(merge);
}

/** Adds up the members that are numbers. The others are the last item's. */
function sum<Item extends object>(items: readonly Item[]): Item {
  const total: Record<string, unknown> = {};
  for (const [name, value] of items.flatMap(Object.entries))
    total[name] = typeof value === 'number' ? value + Number(total[name] ?? 0) : value;
  return total as Item;
}
