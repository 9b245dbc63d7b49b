import type { Following } from '../changes/follower.ts';
import type { Content } from '../loaders/content.ts';
import type { Settings } from '../settings.ts';
import { LONGEST_TIMER_MS } from '../units.ts';
import { isSameContent } from './compare.ts';
import type { Instance, Moment } from './instance.ts';
import type { Verdict, ViewMonitor } from './monitor.ts';
import type { Skipping } from './skipping.ts';
import type { RefreshUnit } from './unit.ts';

/** A check is judged one round after its start. By then the watcher has reported whatever its query saw. */
const ROUND_MS = 60_000;
const ROUNDS_BETWEEN_CHECKS = 5;

/** Undefined if a change or a failure has come in between, so that the check shows nothing. */
export type Judge = () => Verdict | undefined;

/**
 * Now and then has one idle instance run anyway. If its result differs with no change to explain that, skipping is
 * switched off for the whole view. `start` gives undefined if there is nothing to check. Returns the way to stop.
 */
export function startSpotChecks(
  { watchIntervalMs, queryTimeoutMs }: Settings,
  { following, monitor }: { readonly following: Following; readonly monitor: ViewMonitor },
  start: (judgedAtMs: number) => Judge | undefined,
): () => void {
  const roundMs = Math.min(
    Math.max(ROUND_MS, 4 * ((watchIntervalMs ?? 0) + queryTimeoutMs)),
    LONGEST_TIMER_MS,
  );
  let rounds = 0;
  let judge: Judge | undefined;
  const timer = setInterval(() => {
    const verdict = judge?.();
    if (verdict) monitor.spotChecked(verdict);
    if (verdict === 'differs') following.stopSkipping();
    judge = ++rounds % ROUNDS_BETWEEN_CHECKS === 0 ? start(performance.now() + roundMs) : undefined;
  }, roundMs);
  return () => clearInterval(timer);
}

/** Has the instance run whose last query is the oldest, among those that nothing is known to alter before the verdict. */
export function checkIdlest(
  view: { readonly skipping: Skipping; readonly unit: RefreshUnit; now(): Moment; tick(): number },
  instances: Iterable<Instance>,
  judgedAtMs: number,
): Judge | undefined {
  const { footprint, isExact } = view.skipping;
  const later = { ...view.now(), atMs: judgedAtMs };
  const asOf = ({ result }: Instance): string => result?.facts.asOf ?? '';
  let idlest: Instance | undefined;
  for (const instance of isExact ? instances : []) {
    const isIdle = instance.isWatched && instance.isFresh && instance.covers(instance.momentOf(later));
    if (isIdle && (!idlest || asOf(instance) < asOf(idlest))) idlest = instance;
  }
  const instance = idlest;
  const before = instance?.result?.facts.content;
  if (!instance || !before) return undefined;

  const tick = view.tick();
  instance.urgentTick = tick;
  instance.group.plan([instance]);
  return () => {
    const after = instance.result?.facts.content;
    const isTouched = instance.momentOf(view.now()).changedTick > tick;
    if (!after || isTouched || !instance.isWatched || instance.isUrgent || !instance.isFresh)
      return undefined;
    return isNearlySame(before, after, view.unit) ? 'same' : footprint?.isRepeatable ? 'differs' : 'unsure';
  };
}

/** Whether two results are the same, apart from the order of their rows and the last digits of their numbers. */
function isNearlySame(a: Content, b: Content, { isBoard }: RefreshUnit): boolean {
  const rounded = ({ value }: Content): Content => {
    const json = JSON.stringify(value, (_, item) =>
      typeof item === 'number' ? (Math.abs(item) < 1e-6 ? 0 : Math.fround(item)) : item,
    );
    return { json, value: JSON.parse(json) };
  };
  return a === b || isSameContent(rounded(a), rounded(b), { orderMatters: false, isBoard });
}
