import type { ClickHouseClient } from '@clickhouse/client';
import type { QueryError, Statement } from './database.ts';
import { failure } from './failures.ts';
import { rowsRequest } from './request.ts';
import { ask } from './send.ts';

/** What the user's settings profile allows, and what is sent with every statement to overrule it. */
export interface Profile {
  readonly canSet: boolean;
  readonly settings: NonNullable<Statement['settings']>;
}

/**
 * With any other value, a result can be partial or old and not say so. These are ClickHouse's defaults, and
 * even a `readonly=1` user may send a setting's present value. So such a user fails only if the profile is unsafe.
 */
export const OVERRULED_SETTINGS = {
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
  skip_unavailable_shards: 0,
  use_query_cache: 0,
  limit: 0,
  offset: 0,
};

const SQL = `SELECT toString(getSetting('readonly')), readonly, value, max
FROM system.settings WHERE name = 'max_execution_time'`;

type Row = [readonlyLevel: string, isLimitFixed: number, limit: string, highestLimit: string | null];

export async function readProfile(client: ClickHouseClient, timeoutMs: number): Promise<Profile> {
  const rows = await ask(client, rowsRequest<Row>({ sql: SQL, settings: OVERRULED_SETTINGS })).catch(
    (error: QueryError) => {
      if (error.fault !== 'statement') throw error;
      // The statement is sound, so what is refused is the URL's database, or a setting.
      const mend = refusesSetting(error)
        ? "\nLeave it at its default in this user's profile, or results could be partial or old."
        : '';
      throw failure('login', error.detail + mend, error.errorNumber);
    },
  );
  const [readonlyLevel, isLimitFixed, ...limits] = rows[0] as Row;
  // This ends the queries of a gateway that has died. It never raises the profile's own limit.
  const seconds = Math.min(timeoutMs / 1000, ...limits.map(Number).filter(Boolean));
  return {
    canSet: readonlyLevel !== '1',
    settings: isLimitFixed ? OVERRULED_SETTINGS : { ...OVERRULED_SETTINGS, max_execution_time: seconds },
  };
}

export function refusesSetting({ errorNumber }: QueryError): boolean {
  return errorNumber === 164 || errorNumber === 452;
}
