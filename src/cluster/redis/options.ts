import { isIP } from 'node:net';
import type { RedisOptions } from 'ioredis';
import { OperatorError } from '../../errors.ts';

const SENTINEL_FORM = 'redis+sentinel://:password@host:26379/master-name?sentinel=other-host:26379';

/** `RedisConnection` does the reconnecting, and no command may wait for it: a node carries on alone instead. */
const NEVER_WAIT: RedisOptions = {
  lazyConnect: true,
  retryStrategy: null,
  enableOfflineQueue: false,
  autoResubscribe: false,
  autoResendUnfulfilledCommands: false,
  connectTimeout: 2000,
  disconnectTimeout: 100,
  connectionName: 'livehouse',
};

export function redisOptions(redisUrl: string): RedisOptions {
  const url = new URL(redisUrl);
  const viaSentinel = url.protocol.endsWith('+sentinel:');
  const path = url.pathname.split('/').filter(Boolean).map(decode);
  const name = viaSentinel ? path.shift() : undefined;
  if (viaSentinel && !name) throw new OperatorError(`REDIS_URL must name the master, as in ${SENTINEL_FORM}`);
  if (!/^\d*$/.test(path.join('/'))) throw new OperatorError('The database in REDIS_URL must be a number.');

  const isTls = url.protocol.startsWith('rediss');
  const common = {
    ...NEVER_WAIT,
    username: decode(url.username),
    password: decode(url.password),
    db: Number(path),
  };
  if (!viaSentinel) {
    const { host, port } = addressOf(url, 6379);
    return { ...common, host, port, tls: isTls ? { servername: isIP(host) ? undefined : host } : undefined };
  }
  const others = url.searchParams.getAll('sentinel').map((address) => URL.parse(`redis://${address}`));
  if (others.includes(null))
    throw new OperatorError(`Write each sentinel in REDIS_URL as in ${SENTINEL_FORM}`);
  return {
    ...common,
    name,
    sentinels: [url, ...(others as URL[])].map((sentinel) => addressOf(sentinel, 26_379)),
    sentinelUsername: url.searchParams.get('sentinelUsername') ?? undefined,
    sentinelPassword: url.searchParams.get('sentinelPassword') ?? undefined,
    sentinelRetryStrategy: () => null,
    sentinelCommandTimeout: 1000,
    failoverDetector: true,
    ...(isTls && { tls: {}, sentinelTLS: {}, enableTLSForSentinelMode: true }),
  };
}

function addressOf({ hostname, port }: URL, defaultPort: number): { host: string; port: number } {
  return { host: hostname.replace(/[[\]]/g, '') || 'localhost', port: Number(port || defaultPort) };
}

function decode(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw new OperatorError('Write a % in REDIS_URL as %25.');
  }
}
