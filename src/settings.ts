import { getHeapStatistics } from 'node:v8';
import bytes from 'bytes';
import { z } from 'zod';
import { OperatorError } from './errors.ts';
import { DURATION_HINT, parseDurationMs } from './units.ts';

/** A setting typed as text, which `parse` reads or refuses by giving undefined. */
function text<T>(expected: string, parse: (text: string) => T | undefined): z.ZodType<T, string | number> {
  return z.union([z.string(), z.number()], `expected ${expected}`).transform((input, context) => {
    const value = parse(String(input).trim());
    if (value === undefined) context.addIssue(`expected ${expected}`);
    return value as T;
  });
}

function whole(min: number, max = Number.MAX_SAFE_INTEGER): (text: string) => number | undefined {
  return (input) => (/^\d+$/.test(input) && +input >= min && +input <= max ? +input : undefined);
}

function orOff<T>(parse: (text: string) => T | undefined): (text: string) => T | null | undefined {
  return (input) => (input.toLowerCase() === 'off' ? null : parse(input));
}

function url(...schemes: string[]): z.ZodType<string, string | number> {
  const expected = `a URL that starts with ${schemes.map((scheme) => `${scheme}://`).join(' or ')}`;
  return text(`${expected}, with any special characters in its password percent-encoded`, (input) =>
    URL.canParse(input) && schemes.includes(new URL(input).protocol.slice(0, -1)) ? input : undefined,
  );
}

function parseRate(input: string): { count: number; perMs: number } | undefined {
  const [, count, span, unit] = /^([1-9]\d*) *\/ *(\d*) *([a-z]+)$/i.exec(input) ?? [];
  const perMs = unit && parseDurationMs(`${span || 1}${unit}`);
  return perMs && perMs % 1000 === 0 ? { count: Number(count), perMs } : undefined;
}

const positiveMs = (input: string): number | undefined => parseDurationMs(input) || undefined;
const count = text('a whole number above 0', whole(1));
const duration = text(DURATION_HINT, positiveMs);
const size = text('a size such as 512kb or 64mb', (input) =>
  /^[\d.]+ *([kmg]?b)?$/i.test(input) ? bytes.parse(input) || undefined : undefined,
);
const toggle = z.union([z.boolean(), z.stringbool()], 'expected true or false');
const list = z
  .union([z.string(), z.array(z.string())])
  .transform((input) => [input].flat().flatMap((item) => item.match(/[^\s,]+/g) ?? []));
const secret = z.string().min(1);
const httpUrl = url('http', 'https');

/** Every setting, once. Its flag, environment variable, option and line of help all come from here. */
export const SETTINGS = {
  schema: z.string().prefault('schema').describe('The folder that holds the *.graphql files'),
  clickhouseUrl: httpUrl.optional().describe('ClickHouse, with user, password and database in the URL'),
  clickhouseBackupUrl: httpUrl.optional().describe('A second ClickHouse to read while the first is down'),
  redisUrl: url('redis', 'rediss', 'redis+sentinel', 'rediss+sentinel')
    .optional()
    .describe('Redis, for notifications and for sharing work between nodes'),
  redisPrefix: z.string().min(1).prefault('livehouse').describe('Starts every Redis channel and key'),
  host: z.string().min(1).prefault('127.0.0.1').describe('The address to listen on'),
  port: text('a port from 0 to 65535', whole(0, 65_535)).prefault(4000).describe('The port to listen on'),
  allowAnonymous: toggle.prefault(false).describe('Listen beyond this machine without a token key'),
  playground: toggle.prefault(false).describe('Serve the playground at /graphql'),
  compression: toggle
    .prefault(true)
    .describe('Compress larger WebSocket messages, for clients that offer it'),
  corsOrigin: list.prefault([]).describe('Other origins whose pages may connect, or *'),
  trustedProxies: list.prefault([]).describe('Addresses or ranges whose X-Forwarded-For is believed'),
  callbackUrls: list.prefault([]).describe('URL prefixes that Apollo Router callbacks may go to'),
  operations: z
    .string()
    .min(1)
    .optional()
    .describe('Accept only the operations in this persisted-documents.json'),
  jwtSecret: secret.optional().describe('The shared secret that signs tokens'),
  jwksUrl: httpUrl.optional().describe('Where the public keys that sign tokens are published'),
  jwtIssuer: z.string().optional().describe('The issuer that tokens must name'),
  jwtAudience: z
    .string()
    .optional()
    .describe('The audience that tokens must name, or any; required with --jwks-url'),
  adminToken: secret.optional().describe('Turns on the admin routes, for callers that send it'),
  logLevel: z
    .string()
    .toLowerCase()
    .pipe(z.enum(['debug', 'info', 'warn', 'error', 'silent']))
    .prefault('info')
    .describe('debug, info, warn, error or silent'),
  watchInterval: text(`${DURATION_HINT}, or off`, orOff(positiveMs))
    .prefault('1s')
    .describe('How often to ask ClickHouse what has changed, or off'),
  queryTimeout: duration.prefault('10s').describe('How long one query may run'),
  initTimeout: duration.prefault('10s').describe('How long a WebSocket may take to initialise'),
  heartbeat: duration.prefault('12s').describe('The time between heartbeats on a connection'),
  drain: text(DURATION_HINT, parseDurationMs)
    .prefault('3s')
    .describe('The longest time over which a shutdown spreads reconnects'),
  rateLimit: text('a rate such as 50/s or 600/m, or off', orOff(parseRate))
    .prefault('50/s')
    .describe('New instances, queries and inserts per client, or off'),
  maxQueries: count.prefault(8).describe('Queries at once, across all nodes that share a Redis'),
  maxQueuedQueries: count.prefault(1000).describe('Queries of one view that may wait for their turn'),
  maxConnections: count.prefault(50_000).describe('Open WebSockets and streams'),
  maxOperations: count.prefault(200).describe('Operations at once on one WebSocket'),
  maxInstances: count.prefault(100_000).describe('Instances in use'),
  maxClientInstances: count.prefault(1000).describe('Instances in use that one client started'),
  maxRequestBytes: size.prefault('4mb').describe('The size of a request body or WebSocket message'),
  maxDepth: count.prefault(20).describe('How deeply a document may nest its fields'),
  maxAliases: count.prefault(100).describe('Aliases in a document'),
  maxTokens: count.prefault(5000).describe('Tokens in a document'),
  maxResultRows: count.prefault(100_000).describe('Rows in one result'),
  maxResultBytes: size.prefault('32mb').describe('The size of one result'),
  memoryBytes: size.optional().describe('Memory for all that clients hold; 40% of the heap limit if unset'),
  clientBytes: size.optional().describe('Memory for what one client holds; 10% of the heap limit if unset'),
  cacheBytes: size
    .optional()
    .describe('Memory for results that nobody subscribes to; 10% of the heap limit if unset'),
  stateBytes: size.prefault('256mb').describe('Memory for the aggregate states of incremental refresh'),
};

function shareOfHeap(share: number): number {
  return Math.floor(getHeapStatistics().heap_size_limit * share);
}

const settingsSchema = z
  .strictObject(SETTINGS)
  .transform(({ watchInterval, queryTimeout, initTimeout, heartbeat, drain, ...others }) => ({
    ...others,
    memoryBytes: others.memoryBytes ?? shareOfHeap(0.4),
    clientBytes: others.clientBytes ?? shareOfHeap(0.1),
    cacheBytes: others.cacheBytes ?? shareOfHeap(0.1),
    watchIntervalMs: watchInterval,
    queryTimeoutMs: queryTimeout,
    initTimeoutMs: initTimeout,
    heartbeatMs: heartbeat,
    drainMs: drain,
  }));

export type SettingName = keyof typeof SETTINGS;
/** Settings as people write them. */
export type SettingsInput = z.input<typeof settingsSchema>;
/** Settings as the code reads them. What is `off` is null. */
export type Settings = z.output<typeof settingsSchema>;

export function flagOf(name: string): string {
  return `--${name.replace(/[A-Z]/g, '-$&').toLowerCase()}`;
}

export function variableOf(name: string): string {
  const variable = name.replace(/[A-Z]/g, '_$&').toUpperCase();
  return /^(CLICKHOUSE|REDIS)_.*URL$/.test(variable) ? variable : `LIVEHOUSE_${variable}`;
}

/** Applies the defaults. A refusal names every bad setting but never its value, which may be a secret. */
export function readSettings(input: SettingsInput): Settings {
  const { data, error } = settingsSchema.safeParse(input);
  if (data) return data;
  const lines = error.issues.map(({ path: [name], message }) =>
    typeof name === 'string' ? `${variableOf(name)} (${flagOf(name)}): ${message}` : message,
  );
  throw new OperatorError(lines.join('\n'));
}
