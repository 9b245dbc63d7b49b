import { SignJWT } from 'jose';
import { pino } from 'pino';
import { createGateway, type GatewayOptions } from '../../src/gateway.ts';
import { makeFolder } from './command.ts';

export const JWT_SECRET = 'a secret that is long enough for HS256';
export const ADMIN_TOKEN = 'the-admin-token';

export function signToken(claims: Record<string, unknown>, expiresInSeconds = 3600) {
  return new SignJWT(claims)
    .setProtectedHeader({ alg: 'HS256' })
    .setExpirationTime(Math.floor(Date.now() / 1000) + expiresInSeconds)
    .sign(new TextEncoder().encode(JWT_SECRET));
}

/** A temporary schema folder, from one SDL text or from files by name. */
export function schemaFolder(files: string | Record<string, string>) {
  return makeFolder(typeof files === 'string' ? { 'views.graphql': files } : files);
}

/** The sum of the series that start with this text, such as `livehouse_queries_total{view="a"}`. */
export async function readMetric(url: string, series: string) {
  const lines = (await (await fetch(new URL('/metrics', url))).text()).split('\n');
  return lines
    .filter((line) => line.startsWith(series) && line[series.length] !== '_')
    .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}

export interface TestOptions extends GatewayOptions {
  /**
   * For tests that count queries, or that need an insert to go unnoticed: nothing is refreshed unless it is
   * announced. The watcher is off, and views whose SQL does not read the clock get an `every` of weeks.
   */
  onlyAnnounced?: boolean;
}

export const withoutEvery = (schema: string) =>
  schema.replaceAll(/@live\((?![^@]*(every:|now\(|now64\(|today\())/g, '@live(every: "24d", ');

/** A gateway in this process, on a free port. */
export async function startGateway(
  files: string | Record<string, string>,
  { onlyAnnounced, ...options }: TestOptions,
) {
  const folder = schemaFolder(onlyAnnounced && typeof files === 'string' ? withoutEvery(files) : files);
  const logs: Record<string, unknown>[] = [];
  const logger = pino({ level: 'debug' }, { write: (line) => logs.push(JSON.parse(line)) });
  const defaults = {
    port: 0,
    drain: '0s',
    adminToken: ADMIN_TOKEN,
    ...(onlyAnnounced && { watchInterval: 'off' }),
  };
  const gateway = await createGateway({ schema: folder.path, logger, ...defaults, ...options }).catch(
    (error) => {
      folder.remove();
      throw error;
    },
  );
  const { origin } = new URL(gateway.url, 'http://127.0.0.1');
  const admin = (action: string, body?: object) =>
    fetch(`${origin}/admin/${action}`, {
      method: body ? 'POST' : 'GET',
      headers: { authorization: `Bearer ${ADMIN_TOKEN}` },
      body: JSON.stringify(body),
    });
  return {
    url: gateway.url,
    origin,
    folder,
    logs,
    admin,
    notify: gateway.notify,
    reload: gateway.reload,
    status: async () => (await admin('status')).json(),
    metric: (series: string) => readMetric(origin, series),
    async close() {
      await gateway.close();
      folder.remove();
    },
  };
}
