import ms from 'ms';

/** Node's timers overflow beyond this, and then fire at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Reads `100ms`, `5s`, `1m`, `2h` or `1d`. Gives undefined for anything else, a bare number included. */
export function parseDurationMs(text: string): number | undefined {
  const trimmed = text.trim();
  if (!/^[\d.].*[a-z]$/i.test(trimmed)) return undefined;
  const durationMs: number | undefined = ms(trimmed as ms.StringValue);
  return durationMs <= LONGEST_TIMER_MS ? durationMs : undefined;
}

export const DURATION_HINT = 'a duration of at most 24 days, such as 100ms, 5s or 1m';

/** The shortest exact spelling, such as `90s`. */
export function formatDuration(durationMs: number): string {
  if (durationMs === 0) return '0s';
  const unit = (['d', 'h', 'm', 's'] as const).find((name) => durationMs % ms(`1${name}`) === 0) ?? 'ms';
  return `${durationMs / ms(`1${unit}`)}${unit}`;
}
