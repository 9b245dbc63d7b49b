import { unescape as percentDecode } from 'node:querystring';
import { type ClickHouseClient, ClickHouseLogLevel, createClient } from '@clickhouse/client';
import { messageOf, OperatorError } from '../errors.ts';
import { LONGEST_TIMER_MS } from '../units.ts';

/**
 * Reads `http[s]://user:password@host:port/prefix/database`. With `?database=` the whole path is the prefix.
 * Other options in the URL are those of `@clickhouse/client`.
 */
export function openClient(address: string): ClickHouseClient {
  const url = new URL(address);
  const take = (name: string): string | undefined => {
    const value = url.searchParams.get(name) ?? undefined;
    url.searchParams.delete(name);
    return value;
  };
  const prefix = url.pathname.split('/').filter(Boolean);
  const database = take('database') ?? percentDecode(prefix.pop() ?? '');
  const username = take('user') ?? percentDecode(url.username);
  const password = take('password') ?? percentDecode(url.password);
  const pathname = take('pathname') ?? `/${prefix.map((segment) => `${segment}/`).join('')}`;
  try {
    return createClient({
      url: url.origin + url.search,
      pathname,
      username: username || 'default',
      password,
      // The client's own `database` option leaves out "default", which need not be this user's default.
      clickhouse_settings: database ? { database } : {},
      application: 'livehouse',
      log: { level: ClickHouseLogLevel.OFF },
      // The guard limits queries and their time. A KILL must never wait behind them for a socket.
      max_open_connections: Number.POSITIVE_INFINITY,
      // A profile may ask for a progress header every 100 ms.
      max_response_headers_size: 2 ** 20,
      request_timeout: LONGEST_TIMER_MS,
    });
  } catch (error) {
    throw new OperatorError(`The ClickHouse URL is not understood. ${messageOf(error)}`);
  }
}
