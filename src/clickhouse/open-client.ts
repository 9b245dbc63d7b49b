import { Agent as HttpAgent } from 'node:http';
import { Agent as HttpsAgent } from 'node:https';
import { unescape as percentDecode } from 'node:querystring';
import { type ClickHouseClient, ClickHouseLogLevel, createClient } from '@clickhouse/client';
import { messageOf, OperatorError } from '../errors.ts';
import { LONGEST_TIMER_MS } from '../units.ts';

export type Client = ClickHouseClient & { dropIdleSockets(): void };

/**
 * Reads `http[s]://user:password@host:port/prefix/database`. With `?database=` the whole path is the prefix.
 * Other options in the URL are those of `@clickhouse/client`.
 */
export function openClient(address: string): Client {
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
  // It has no limit on sockets: the guard limits queries, and a KILL must never wait behind them.
  const agent = new (url.protocol === 'https:' ? HttpsAgent : HttpAgent)({ keepAlive: true });
  const dropIdleSockets = (): void => {
    for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy();
  };
  try {
    const client = createClient({
      url: url.origin + url.search,
      pathname,
      username: username || 'default',
      password,
      // The client's own `database` option leaves out "default", which need not be this user's default.
      clickhouse_settings: database ? { database } : {},
      application: 'livehouse',
      log: { level: ClickHouseLogLevel.OFF },
      http_agent: agent,
      // A profile may ask for a progress header every 100 ms.
      max_response_headers_size: 2 ** 20,
      request_timeout: LONGEST_TIMER_MS,
    });
    return Object.assign(client, { dropIdleSockets });
  } catch (error) {
    throw new OperatorError(`The ClickHouse URL is not understood. ${messageOf(error)}`);
  }
}
