import { createRemoteJWKSet, errors, type JWTPayload, type JWTVerifyGetKey, jwtVerify } from 'jose';
import { ClientError, messageOf, OperatorError } from '../errors.ts';
import type { Services } from '../services.ts';
import type { Settings } from '../settings.ts';
import type { Caller } from './caller.ts';

/** An unknown key makes us fetch the key set again, at most this often. */
const KEY_SET_COOLDOWN_MS = 2000;
/** The issuer's clock may be this far ahead of ours. It excuses an early token, and never an expired one. */
const CLOCK_SKEW_SECONDS = 60;

/**
 * Tells who is calling. Without a token, or with no key configured, the caller is anonymous.
 * Rejects with `UNAUTHENTICATED` for a bad token, and with `UNAVAILABLE` if the keys cannot be fetched.
 */
export type Authenticate = (token: string | undefined, address: string) => Caller | Promise<Caller>;

export function hasTokenKey({ jwtSecret, jwksUrl }: Settings): boolean {
  return jwtSecret !== undefined || jwksUrl !== undefined;
}

/** The token in an `Authorization` value, which clients send with or without the word `Bearer`. */
export function tokenIn(authorization: unknown): string | undefined {
  return typeof authorization === 'string'
    ? authorization.replace(/^\s*bearer\b/i, '').trim() || undefined
    : undefined;
}

/** The token in a WebSocket's first message. Apollo Router nests it in `connectionParams`, and Hasura's clients in `headers`. */
export function tokenInParams(params: unknown): string | undefined {
  const own = (parent: unknown): string | undefined =>
    tokenIn(memberOf(parent, 'authorization')) ?? tokenIn(memberOf(parent, 'token'));
  return own(params) ?? own(memberOf(params, 'connectionparams')) ?? own(memberOf(params, 'headers'));
}

function memberOf(parent: unknown, lowerCaseName: string): unknown {
  if (!(parent instanceof Object)) return undefined;
  const name = Object.keys(parent).find((key) => key.toLowerCase() === lowerCaseName);
  return name && (parent as Record<string, unknown>)[name];
}

export function expiredError(): ClientError {
  return new ClientError('UNAUTHENTICATED', 'The token has expired.');
}

function createKeyFinder({ settings: { jwtSecret, jwksUrl }, log }: Services): JWTVerifyGetKey {
  const secret = jwtSecret === undefined ? undefined : new TextEncoder().encode(jwtSecret);
  const keySet = jwksUrl && createRemoteJWKSet(new URL(jwksUrl), { cooldownDuration: KEY_SET_COOLDOWN_MS });
  return async (header, token) => {
    const isSymmetric = header.alg.startsWith('HS');
    if (isSymmetric && secret) return secret;
    if (isSymmetric || !keySet) throw new errors.JOSEAlgNotAllowed();
    try {
      return await keySet(header, token);
    } catch (cause) {
      const tokenFaults = [
        errors.JWKSNoMatchingKey,
        errors.JWKSMultipleMatchingKeys,
        errors.JOSENotSupported,
      ];
      if (tokenFaults.some((fault) => cause instanceof fault)) throw cause;
      log.error({ cause: messageOf(cause) }, 'cannot fetch the token keys');
      throw new ClientError('UNAVAILABLE', 'The token cannot be checked just now.', { retryAfterMs: 1000 });
    }
  };
}

/** A provider signs the tokens of all its applications with the same keys. Only the audience tells them apart. */
function audienceOf({ jwksUrl, jwtAudience }: Settings): string | undefined {
  if (jwksUrl !== undefined && !jwtAudience) {
    throw new OperatorError(
      'LIVEHOUSE_JWT_AUDIENCE (--jwt-audience): required with LIVEHOUSE_JWKS_URL, or tokens for other applications would be accepted. Give the "aud" of your tokens, or "any" to accept every audience.',
    );
  }
  return jwtAudience === 'any' ? undefined : jwtAudience;
}

export function createAuthenticator(services: Services): Authenticate {
  const { settings } = services;
  const expected = {
    issuer: settings.jwtIssuer,
    audience: audienceOf(settings),
    clockTolerance: CLOCK_SKEW_SECONDS,
  };
  const findKey = createKeyFinder(services);

  async function verify(token: string): Promise<JWTPayload> {
    try {
      const { payload } = await jwtVerify(token, findKey, expected);
      if (payload.exp !== undefined && payload.exp * 1000 <= Date.now()) throw expiredError();
      return payload;
    } catch (error) {
      if (error instanceof ClientError) throw error;
      if (error instanceof errors.JWTExpired) throw expiredError();
      const why = error instanceof errors.JWTClaimValidationFailed ? `: its "${error.claim}" is refused` : '';
      throw new ClientError('UNAUTHENTICATED', `The token is not valid${why}.`);
    }
  }

  return (token, address) => {
    if (token === undefined || !hasTokenKey(settings)) {
      return { id: address, claims: undefined, expiresAtMs: Number.POSITIVE_INFINITY };
    }
    return verify(token).then((claims) => ({
      id: claims.sub === undefined ? address : `sub:${claims.sub}`,
      claims,
      expiresAtMs: (claims.exp ?? Number.POSITIVE_INFINITY) * 1000,
    }));
  };
}
