import type { Statement } from './database.ts';
import { failure } from './failures.ts';

/** What the user's settings profile allows, and what must be sent to overrule it. */
export interface Profile {
  readonly canSet: boolean;
  readonly settings: NonNullable<Statement['settings']>;
}

/** With any other value, a result can be partial or old and not say so. */
const REQUIRED: Readonly<Record<string, string>> = {
  read_overflow_mode: 'throw',
  read_overflow_mode_leaf: 'throw',
  group_by_overflow_mode: 'throw',
  sort_overflow_mode: 'throw',
  result_overflow_mode: 'throw',
  timeout_overflow_mode: 'throw',
  timeout_overflow_mode_leaf: 'throw',
  set_overflow_mode: 'throw',
  join_overflow_mode: 'throw',
  transfer_overflow_mode: 'throw',
  distinct_overflow_mode: 'throw',
  skip_unavailable_shards: '0',
  use_query_cache: '0',
  limit: '0',
  offset: '0',
};

const TIME_LIMIT = 'max_execution_time';

export const PROFILE_SQL = `SELECT name, value, readonly, max FROM system.settings
WHERE name IN ('readonly', '${[TIME_LIMIT, ...Object.keys(REQUIRED)].join("', '")}')`;

export type SettingRow = [name: string, value: string, isFixed: number, max: string | null];

/** Throws a `login` failure if the profile is unsafe and the user may not overrule it. */
export function readProfile(rows: readonly SettingRow[], timeoutMs: number): Profile {
  const settings: Record<string, string | number> = {};
  const unsafe: string[] = [];
  for (const [name, value, isFixed, max] of rows) {
    const required = REQUIRED[name];
    if (required && value !== required) {
      if (isFixed) unsafe.push(`${name} = ${required}`);
      else settings[name] = required;
    }
    // This ends the queries of a gateway that has died. It never raises the profile's own limit.
    if (name === TIME_LIMIT && !isFixed) {
      settings[name] = Math.min(...[timeoutMs / 1000, Number(value), Number(max)].filter(Boolean));
    }
  }
  if (unsafe.length > 0) {
    throw failure(
      'login',
      `This user's profile lets ClickHouse give partial or old results. Set ${unsafe.join(', ')} in it.`,
    );
  }
  return { canSet: !rows.some(([name, value]) => name === 'readonly' && value === '1'), settings };
}
