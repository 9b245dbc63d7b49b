import type { IncomingMessage } from 'node:http';
import { BlockList, isIPv6 } from 'node:net';
import proxyAddress from 'proxy-addr';
import { messageOf, OperatorError } from '../errors.ts';
import type { Settings } from '../settings.ts';

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);
LOOPBACK.addAddress('::1', 'ipv6');

export function isLoopback(host: string): boolean {
  return host.toLowerCase() === 'localhost' || LOOPBACK.check(host, isIPv6(host) ? 'ipv6' : 'ipv4');
}

/** Where a request comes from. */
export interface Origins {
  addressOf(request: IncomingMessage): string;
  /** Whether the page that sent it, if a page did, may use the gateway. */
  isAllowed(request: IncomingMessage): boolean;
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

export function createOrigins({ trustedProxies, corsOrigin }: Settings): Origins {
  const isTrusted = compileTrust(trustedProxies);
  const allowed = new Set(corsOrigin.map(parseOrigin));
  return {
    addressOf: (request) => proxyAddress(request, isTrusted) ?? 'unknown',
    isAllowed({ headers, socket }): boolean {
      const { origin } = headers;
      if (origin === undefined || allowed.has('*') || allowed.has(origin)) return true;
      const forwarded = isTrusted(socket.remoteAddress ?? '', 0) && headers['x-forwarded-host'];
      return origin.replace(/^https?:\/\//, '') === String(forwarded || headers.host).toLowerCase();
    },
  };
}
