import { setTimeout } from 'node:timers/promises';
import type { ClientError } from '../errors.ts';
import { retryDelayMs } from '../live/schedule.ts';

/** Waits, but no longer than until the signal aborts. */
export function pause(durationMs: number, signal: AbortSignal): Promise<void> {
  return setTimeout(durationMs, undefined, { signal }).catch(() => {});
}

/** Waits before another try. An outage is tried often, as the guard's breaker makes that cheap. */
export function backOff(error: ClientError, failures: number, signal: AbortSignal): Promise<void> {
  return pause(retryDelayMs(failures, error.retryAfterMs ? 3000 : 30_000, Math.random()), signal);
}
