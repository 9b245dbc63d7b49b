/** Two types that can never meet. No row is to blame, so it is told to the operator. */
export class Mismatch extends Error {
  readonly mend: string | undefined;

  constructor(message: string, mend?: string) {
    super(message);
    this.mend = mend;
  }
}

/** A value that its type cannot hold unaltered. The message says what is expected, and never quotes the value. */
export class Unfit extends Error {}

export function expected(what: string): never {
  throw new Unfit(`expected ${what}`);
}
