import { isDeepStrictEqual } from 'node:util';
import type { QueryError, Statement } from './database.ts';
import { failure, isFault } from './failures.ts';
import type { Client } from './open-client.ts';
import { rowsRequest } from './request.ts';
import { ask, newQueryId } from './send.ts';
import { withSettingsClause } from './settings-clause.ts';
import { isOlder, OLDEST_VERSION } from './version.ts';

/** What the user's settings profile allows, and what is sent with every statement to overrule it. */
export interface Profile {
  readonly canSet: boolean;
  readonly settings: NonNullable<Statement['settings']>;
  /** Added to the URL of a read, if the user may. Then hanging up ends its query, on whichever replica that runs. */
  readonly hangUpSettings: Statement['settings'];
  /** A proxy drops settings from the URL, as chproxy does, so they must be written into each statement. */
  readonly needsSettingsClause: boolean;
  /** False if a proxy replaces the id of each query. Then the gateway cannot find a query to kill it. */
  readonly keepsQueryId: boolean;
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

/** Every check of a view reads the analyzer's tree. `compatibility` switches it off for versions before 24.3. */
const REQUIRED_SETTINGS = { ...OVERRULED_SETTINGS, allow_experimental_analyzer: 1 };
const ENDS_ON_HANG_UP = { cancel_http_readonly_queries_on_client_close: 1 };

const SQL = `SELECT version(), queryID(), toString(getSetting('readonly')), readonly, value, max
FROM system.settings WHERE name = 'max_execution_time'`;

type Row = [
  version: string,
  queryId: string,
  readonlyLevel: string,
  isLimitFixed: number,
  limit: string,
  highestLimit: string | null,
];

/** With the profile that was `known` before, this is one statement as long as nothing has changed. */
export async function readProfile(client: Client, timeoutMs: number, known?: Profile): Promise<Profile> {
  const request = rowsRequest<Row>({ sql: SQL, settings: REQUIRED_SETTINGS });
  const queryId = newQueryId('control');
  const rows = await ask(client, { ...request, sql: withSettingsClause(request) }, queryId).catch((error) =>
    explainRefusal(client, error),
  );
  const [version, receivedId, readonlyLevel, isLimitFixed, ...limits] = rows[0] as Row;
  refuseIfOld(version);
  // This ends the queries of a gateway that has died. It never raises the profile's own limit.
  const seconds = Math.min(timeoutMs / 1000, ...limits.map(Number).filter(Boolean));
  const settings = isLimitFixed ? REQUIRED_SETTINGS : { ...REQUIRED_SETTINGS, max_execution_time: seconds };
  const profile = { canSet: readonlyLevel !== '1', settings, keepsQueryId: receivedId === queryId };
  if (known && isDeepStrictEqual(known, { ...known, ...profile })) return known;
  const forReads = { ...ENDS_ON_HANG_UP, readonly: Number(readonlyLevel) || 2 };
  const endsOnHangUp =
    profile.keepsQueryId && (await takeEffectFromUrl(client, { ...settings, ...forReads }));
  const trustsUrl = endsOnHangUp || (profile.keepsQueryId && (await takeEffectFromUrl(client, settings)));
  return { ...profile, hangUpSettings: endsOnHangUp ? forReads : undefined, needsSettingsClause: !trustsUrl };
}

/** The statement is sound, so what is refused is the URL's database, or a setting that is fixed or too new. */
async function explainRefusal(client: Client, error: QueryError): Promise<never> {
  if (error.fault !== 'statement') throw error;
  const bare = rowsRequest<[string]>({ sql: 'SELECT version() FORMAT JSONCompact' });
  const [[version] = []] = await ask(client, bare).catch(() => []);
  if (version) refuseIfOld(version);
  const mend = /analyzer/.test(error.detail)
    ? "\nSet allow_experimental_analyzer = 1 in this user's profile, or let the user change it, as readonly = 2 does."
    : "\nLeave it at its default in this user's profile, or results could be partial or old.";
  throw failure('login', error.detail + (refusesSetting(error) ? mend : ''), error.errorNumber);
}

function refuseIfOld(version: string): void {
  if (!isOlder(version, OLDEST_VERSION)) return;
  throw failure('login', `Livehouse needs ClickHouse ${OLDEST_VERSION} or later, and this is ${version}.`);
}

async function takeEffectFromUrl(client: Client, settings: Profile['settings']): Promise<boolean> {
  const sql = `SELECT name, value FROM system.settings WHERE name IN ('${Object.keys(settings).join("', '")}')`;
  try {
    const values = new Map(await ask(client, rowsRequest<[string, string]>({ sql, settings })));
    return Object.entries(settings).every(([name, value]) => values.get(name) === String(value));
  } catch (error) {
    // A setting that was not overruled can fail this very statement, as `use_query_cache` does.
    if (isFault(error, 'statement', 'view')) return false;
    throw error;
  }
}

export function refusesSetting({ errorNumber }: QueryError): boolean {
  return errorNumber === 164 || errorNumber === 452;
}
