/** Who sent an operation. */
export interface Caller {
  /** What rate limits count by: the token's subject, else the address. */
  readonly id: string;
  /** The verified token's claims; undefined without a token. */
  readonly claims: Readonly<Record<string, unknown>> | undefined;
  /** When the token expires, as epoch time; infinite if it never does, or if there is none. */
  readonly expiresAtMs: number;
}
