import { ClientError } from '../errors.ts';

export type Claims = Readonly<Record<string, unknown>>;

/** Who sent an operation. */
export interface Caller {
  /** What rate limits count by: the token's subject, else the address. */
  readonly id: string;
  /** The verified token's claims; undefined without a token. */
  readonly claims: Claims | undefined;
  /** When the token expires, as epoch time; infinite if it never does, or if there is none. */
  readonly expiresAtMs: number;
}

/** The claims of a caller who must have a token. */
export function claimsOf({ claims }: Caller): Claims {
  if (!claims)
    throw new ClientError('UNAUTHENTICATED', 'This needs a token. Send it as "Authorization: Bearer …".');
  return claims;
}
