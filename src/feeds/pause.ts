import { setTimeout } from 'node:timers/promises';
import type { ClientError } from '../errors.ts';
import { LONGEST_OUTAGE_RETRY_MS, LONGEST_RETRY_MS, retryDelayMs } from '../live/schedule.ts';

/** Waits, but no longer than until the signal aborts. */
export function pause(durationMs: number, signal: AbortSignal): Promise<void> {
  return setTimeout(durationMs, undefined, { signal }).catch(() => {});
}

/** Waits before another try. */
export function backOff(error: ClientError, failures: number, signal: AbortSignal): Promise<void> {
  const longestMs = error.retryAfterMs ? LONGEST_OUTAGE_RETRY_MS : LONGEST_RETRY_MS;
  return pause(retryDelayMs(failures, longestMs, Math.random()), signal);
}
