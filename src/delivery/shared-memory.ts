import { memoize1 } from '@graphql-tools/utils';
import type { DocumentNode } from 'graphql';
import type { Budget } from '../budget.ts';
import type { ClientError } from '../errors.ts';
import { SharedCharge } from '../live/shared-charge.ts';

/** The heap that a token takes, with its node and its location. */
const TOKEN_BYTES = 500;

/** An estimate of the heap that a parsed document takes. */
export const documentBytes = memoize1(({ loc }: DocumentNode): number => {
  let bytes = TOKEN_BYTES + 2 * (loc?.source.body.length ?? 0);
  for (let token = loc?.startToken.next; token; token = token.next) bytes += TOKEN_BYTES;
  return bytes;
});

export interface Use {
  /** Set if none of the value's users can pay for it. */
  readonly refusal: ClientError | undefined;
  release(): void;
}

/** A `SharedCharge` for each document, selection or message that is in use. */
export class SharedMemory {
  readonly #values = new Map<object, { users: Set<{ clientId: string }>; charge: SharedCharge }>();

  constructor(private readonly budget: Budget) {}

  has(value: object): boolean {
    return this.#values.has(value);
  }

  use(value: object, bytes: number, clientId: string): Use {
    const known = this.#values.get(value);
    const users = known?.users ?? new Set();
    const charge = known?.charge ?? new SharedCharge(this.budget, users);
    if (!known) this.#values.set(value, { users, charge });
    const user = { clientId };
    users.add(user);
    const release = (): void => {
      users.delete(user);
      charge.left(user);
      if (users.size === 0) this.#values.delete(value);
    };
    return { refusal: charge.resize(bytes), release };
  }
}
