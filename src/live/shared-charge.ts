import type { Budget, Charge } from '../budget.ts';
import type { ClientError } from '../errors.ts';

/** One of those who use something. Another node, which answers for its own clients' memory, has no id. */
interface User {
  readonly clientId: string | undefined;
}

/**
 * The memory of something that many clients share, such as a result. One of them pays for it. When that one
 * leaves or runs out of budget, another takes over, so no client can take a result away from the others.
 */
export class SharedCharge {
  #payer: string | undefined;
  #charge: Charge | undefined;
  #bytes = 0;

  /** `users` is the live collection, not a copy. */
  constructor(
    private readonly budget: Budget,
    private readonly users: ReadonlySet<User>,
  ) {}

  get payer(): string | undefined {
    return this.#payer;
  }

  /** Gives the refusal, and stays as it was, if it has users and none of them can pay. */
  resize(bytes: number): ClientError | undefined {
    const ownRefusal = this.#charge?.replace(bytes);
    const refusal = this.#charge && !ownRefusal ? undefined : this.#moveTo(bytes, ownRefusal);
    if (!refusal) this.#bytes = bytes;
    return refusal;
  }

  /** Why none of its users could pay for more, if none could. */
  refusal(): ClientError | undefined {
    return this.resize(this.#bytes + 1);
  }

  /** To be called when a user has left. */
  left({ clientId }: User): void {
    const [next] = this.users;
    // A payer that has left goes on paying while none of the others can, but not once they have all gone.
    if (next && (clientId !== this.#payer || next.clientId === clientId)) return;
    const charge = this.#charge;
    const refusal = this.#moveTo(this.#bytes);
    if (refusal || this.#charge !== charge) return;
    charge?.release();
    this.#charge = undefined;
    this.#payer = undefined;
  }

  #moveTo(bytes: number, firstRefusal?: ClientError): ClientError | undefined {
    const refused = new Set(firstRefusal ? [this.#payer] : []);
    let refusal = firstRefusal;
    for (const { clientId } of this.users) {
      if (clientId === undefined || refused.has(clientId)) continue;
      const own = this.budget.refusal(clientId);
      if (!own) {
        const charge = this.budget.charge(clientId, bytes);
        this.#charge?.release();
        this.#charge = charge;
        this.#payer = clientId;
        return undefined;
      }
      refused.add(clientId);
      refusal ??= own;
    }
    return refusal;
  }
}
