import type { Params } from '../clickhouse/database.ts';

/** How many of a view's instances its status names. */
export const COSTLIEST = 5;
const LONGEST_ARGUMENT = 200;

export const STALE_REASONS = {
  held: 'a table is on hold',
  unreachable: 'ClickHouse is not answering',
  overdue: 'the refresh is overdue',
  failed: 'the refresh has failed',
  lagging: 'the backup or a lagging replica has answered',
  borrowed: 'the node that runs the query has marked the result stale',
  unanswered: 'there is no result yet, only an error',
};

export type StaleReason = keyof typeof STALE_REASONS;

/** What an instance's refreshes have cost on this node. The instances of one query each bear an equal share. */
export class Cost {
  refreshes = 0;
  queryMs = 0;
  rowsRead = 0;

  add({ busyMs, rowsRead }: { readonly busyMs: number; readonly rowsRead: number }, sharedBy = 1): void {
    this.refreshes++;
    this.queryMs += busyMs / sharedBy;
    if (Number.isFinite(rowsRead)) this.rowsRead += rowsRead / sharedBy;
  }
}

/** An instance of a view, or a feed's tail, as an operator sees it. */
export interface Observed {
  readonly subscribers: number;
  /** Undefined unless its subscribers hold a stale result, or an error. */
  readonly whyStale: StaleReason | undefined;
  readonly cost: Cost;
  /** Its arguments and claims, as SQL literals. */
  readonly args: Params;
}

/** A view, a board or a feed. */
export interface Observable {
  readonly isHeld: boolean;
  observed(): Observed[];
}

export interface ViewState {
  readonly name: string;
  readonly held: boolean;
  readonly instances: number;
  readonly subscribers: number;
  readonly staleInstances: number;
  /** How many instances are stale, for each reason. */
  readonly staleReasons: Partial<Record<StaleReason, number>>;
}

export interface InstanceCost extends Omit<Cost, 'add'> {
  readonly arguments: Params;
  readonly subscribers: number;
}

export function stateOf(name: string, view: Observable): ViewState {
  const all = view.observed();
  const staleReasons: ViewState['staleReasons'] = {};
  let [subscribers, staleInstances] = [0, 0];
  for (const { whyStale, subscribers: own } of all) {
    subscribers += own;
    if (!whyStale) continue;
    staleInstances++;
    staleReasons[whyStale] = (staleReasons[whyStale] ?? 0) + 1;
  }
  return { name, held: view.isHeld, instances: all.length, subscribers, staleInstances, staleReasons };
}

export function costliestOf(view: Observable): InstanceCost[] {
  return view
    .observed()
    .filter(({ cost }) => cost.refreshes > 0)
    .sort((a, b) => b.cost.queryMs - a.cost.queryMs)
    .slice(0, COSTLIEST)
    .map(({ args, subscribers, cost }) => ({
      arguments: Object.fromEntries(Object.entries(args).map(([name, value]) => [name, shortened(value)])),
      subscribers,
      refreshes: cost.refreshes,
      queryMs: Math.round(cost.queryMs),
      rowsRead: Math.round(cost.rowsRead),
    }));
}

function shortened(value: string): string {
  return value.length > LONGEST_ARGUMENT ? `${value.slice(0, LONGEST_ARGUMENT)}…` : value;
}
