import type { Logger } from 'pino';
import { type ClientError, causeOf } from '../errors.ts';
import { type Observable, STALE_REASONS, type StaleReason, stateOf } from './status.ts';

/** How often a stale view is looked at. It also bounds how often one that comes and goes can be logged. */
const RECOVERY_POLL_MS = 1000;

/** Logs one line when a view's first instance turns stale, and one when its last has recovered. */
export function createStaleLog(
  log: Logger,
  views: () => ReadonlyMap<string, Observable>,
): (view: string, reason: StaleReason, error?: ClientError) => void {
  const stale = new Set<string>();
  return (view, reason, error) => {
    if (stale.has(view)) return;
    stale.add(view);
    log.warn({ view, reason: STALE_REASONS[reason], cause: error && causeOf(error) }, 'the view is stale');
    const sinceMs = performance.now();
    const timer = setInterval(() => {
      const current = views().get(view);
      const state = current && stateOf(view, current);
      if (state && state.staleInstances > (state.staleReasons.unanswered ?? 0)) return;
      clearInterval(timer);
      stale.delete(view);
      const facts = {
        view,
        subscribers: state?.subscribers,
        staleMs: Math.round(performance.now() - sinceMs),
      };
      if (state) log.info(facts, 'the view is no longer stale');
    }, RECOVERY_POLL_MS).unref();
  };
}
