import { readsOf } from '../analysis/sources.ts';
import type { ViewPlan } from './plan.ts';

/** What would shorten the queue when many of a view's instances refresh together. */
export function queueAdviceFor({ definition, followed }: ViewPlan): string {
  const reads = readsOf(followed).filter(({ lookup }) => !lookup);
  const parameter = reads.flatMap(({ keys }) => keys).find((key) => !key.parameter.includes('$'))?.parameter;
  const isUnfiltered = reads.length === 0 || reads.some(({ whyAll }) => whyAll);
  const advice = [
    isUnfiltered && 'Some changes refresh all its instances: livehouse check says why.',
    parameter &&
      !definition.batchBy &&
      `With batchBy: "${parameter}", its instances would share their queries.`,
  ];
  return advice.filter(Boolean).join(' ') || 'Raise its throttle or --max-queries, or make its SQL cheaper.';
}
