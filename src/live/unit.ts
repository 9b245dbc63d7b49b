import type { Sources } from '../analysis/sources.ts';
import type { Loader } from '../loaders/loader.ts';
import type { SelectedBoard, ViewPlan } from '../plans/plan.ts';

/**
 * What is refreshed as one, and gives its subscribers one result. Nothing in `live/` knows how many
 * queries or views lie behind its loader.
 */
export interface RefreshUnit {
  readonly name: string;
  readonly sources: Sources;
  readonly throttleMs: number;
  /** Undefined if the schema does not say, so that the sources decide. */
  readonly everyMs: number | undefined;
  /** The parameter whose values share a refresh. */
  readonly batchBy: string | undefined;
  /** The fields that identify a row of the result, for diffs. */
  readonly key: readonly string[] | undefined;
  /** The same rows in another order are a new result. */
  readonly orderMatters: boolean;
  /** Each property of the result is a panel, with rows of its own. */
  readonly isBoard: boolean;
  readonly load: Loader;
}

export function unitOf(
  { definition, followed, orderMatters }: ViewPlan | SelectedBoard,
  load: Loader,
): RefreshUnit {
  const { name, throttleMs, everyMs } = definition;
  const isBoard = 'panels' in definition;
  const { batchBy, key } = isBoard ? { batchBy: undefined, key: undefined } : definition;
  return { name, sources: followed, throttleMs, everyMs, batchBy, key, orderMatters, isBoard, load };
}
