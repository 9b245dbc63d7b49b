import type { IncomingMessage } from 'node:http';
import { BlockList, isIPv6 } from 'node:net';
import proxyAddress from 'proxy-addr';
import { hasTokenKey } from '../access/tokens.ts';
import { ClientError, messageOf, OperatorError } from '../errors.ts';
import type { Settings } from '../settings.ts';

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);
LOOPBACK.addAddress('::1', 'ipv6');

export function isLoopback(host: string): boolean {
  return (
    /^(127\.0\.0\.1|(.+\.)?localhost)$/i.test(host) || LOOPBACK.check(host, isIPv6(host) ? 'ipv6' : 'ipv4')
  );
}

/** Where a request comes from. */
export interface Origins {
  addressOf(request: IncomingMessage): string;
  /** Why it may not use the gateway. It is refused outright, as a page needs no CORS to post a form. */
  refusalOf(request: IncomingMessage): ClientError | undefined;
}

function compileTrust(trustedProxies: string[]): (address: string, hop: number) => boolean {
  try {
    return proxyAddress.compile(trustedProxies);
  } catch (error) {
    throw new OperatorError(`LIVEHOUSE_TRUSTED_PROXIES (--trusted-proxies): ${messageOf(error)}`);
  }
}

function parseOrigin(origin: string): string {
  if (origin === '*') return origin;
  if (/^https?:\/\//i.test(origin) && URL.canParse(origin)) return new URL(origin).origin;
  throw new OperatorError(
    'LIVEHOUSE_CORS_ORIGIN (--cors-origin): expected * or origins such as https://app.example',
  );
}

/** A page can point a name of its own at this machine, and is then of the "same origin". So the name counts too. */
export function isLocal({
  headers: { host = 'localhost' },
  socket: { localAddress = '127.0.0.1' },
}: IncomingMessage): boolean {
  return isLoopback(localAddress) && isLoopback(host.replace(/:\d+$|[[\]]/g, ''));
}

/** Yoga makes the request's URL of this header, so it must be nothing but a host and a port. */
function isHost(host: string | undefined): boolean {
  return !host || (/^[\w.:[\]~-]+$/.test(host) && URL.canParse(`http://${host}`));
}

export function createOrigins(settings: Settings): Origins {
  const isTrusted = compileTrust(settings.trustedProxies);
  const allowed = new Set(settings.corsOrigin.map(parseOrigin));
  const isLocalOnly = !settings.allowAnonymous && !hasTokenKey(settings);

  function isAllowed({ headers, socket }: IncomingMessage): boolean {
    const { origin } = headers;
    if (origin === undefined || allowed.has('*') || allowed.has(origin)) return true;
    const forwarded = isTrusted(socket.remoteAddress ?? '', 0) && headers['x-forwarded-host'];
    return origin.replace(/^https?:\/\//, '') === String(forwarded || headers.host).toLowerCase();
  }

  return {
    addressOf: (request) => proxyAddress(request, isTrusted) ?? 'unknown',
    refusalOf(request): ClientError | undefined {
      if (!isHost(request.headers.host))
        return new ClientError('BAD_USER_INPUT', 'The Host header is not valid.');
      if (!isAllowed(request)) {
        return new ClientError(
          'FORBIDDEN',
          'Pages from this origin may not connect. See LIVEHOUSE_CORS_ORIGIN.',
        );
      }
      if (isLocalOnly && !isLocal(request)) {
        return new ClientError(
          'FORBIDDEN',
          'Only localhost is served without a token key or --allow-anonymous.',
        );
      }
      return undefined;
    },
  };
}
