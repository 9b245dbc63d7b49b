import { ACCESS_DENIED, isFault } from '../../clickhouse/failures.ts';

/** Says why a view must run in full, in words for `check` and the log. */
export class Ineligible extends Error {}

export function refuseIf(condition: unknown, reason: string): void {
  if (condition) throw new Ineligible(reason);
}

/** Why a failure means running in full. Undefined if the full query would fare no better. */
export function reasonOf(error: unknown): string | undefined {
  if (error instanceof Ineligible) return error.message;
  if (!isFault(error, 'statement', 'view') || error.code === 'UNAVAILABLE') return undefined;
  const needed = error.errorNumber === ACCESS_DENIED && /\bsystem\.\w+/.exec(error.detail);
  return needed ? `the user lacks GRANT SELECT ON ${needed[0]}` : `a stage of it failed: ${error.detail}`;
}
