import type { Place, Report } from '../catalog/problems.ts';
import { Mismatch } from '../clickhouse/values/mismatch.ts';

/** Runs one check. A `Mismatch` is reported under `subject` and gives undefined, so that other checks go on. */
export function attempt<T>(report: Report, place: Place, subject: string, check: () => T): T | undefined {
  try {
    return check();
  } catch (error) {
    if (!(error instanceof Mismatch)) throw error;
    report({ place, message: `${subject}: ${error.message}`, mend: error.mend });
    return undefined;
  }
}
