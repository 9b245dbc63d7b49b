import type { Budget } from '../budget.ts';
import type { ClientError } from '../errors.ts';
import type { Services } from '../services.ts';

/** Stops counting some memory. Call it once. */
export type Release = () => void;

/** Adds to a count, and forgets a count of zero. */
function addTo(counts: Map<string, number>, key: string, change: number): void {
  const count = (counts.get(key) ?? 0) + change;
  if (count > 0) counts.set(key, count);
  else counts.delete(key);
}

/**
 * Charges for values that many subscribers may share, such as a parsed document or a message. Each value is
 * charged once, to the client that has used it longest. It exists already, so the charge is never refused.
 */
export class SharedMemory {
  /** For each value: how many times each client uses it. */
  readonly #users = new Map<object, { payer: string; counts: Map<string, number> }>();

  constructor(protected readonly budget: Budget) {}

  has(value: object): boolean {
    return this.#users.has(value);
  }

  /** `bytes` must be the same for every use of one value. */
  use(value: object, bytes: number, clientId: string): Release {
    const users = this.#users.get(value) ?? { payer: clientId, counts: new Map() };
    if (users.counts.size === 0) {
      this.#users.set(value, users);
      this.budget.add(clientId, bytes);
    }
    addTo(users.counts, clientId, 1);
    return () => {
      addTo(users.counts, clientId, -1);
      if (users.counts.has(users.payer)) return;
      this.budget.add(users.payer, -bytes);
      [users.payer] = users.counts.keys();
      if (users.counts.size > 0) this.budget.add(users.payer, bytes);
      else this.#users.delete(value);
    };
  }
}

/** Charges for answers that are being made, or that a socket has not yet sent. */
export class AnswerMemory extends SharedMemory {
  readonly #usesByClient = new Map<string, number>();
  readonly #memoryBytes: number;

  constructor({ budget, settings }: Pick<Services, 'budget' | 'settings'>) {
    super(budget);
    this.#memoryBytes = settings.memoryBytes;
  }

  override use(value: object, bytes: number, clientId: string): Release {
    const release = super.use(value, bytes, clientId);
    addTo(this.#usesByClient, clientId, 1);
    return () => {
      addTo(this.#usesByClient, clientId, -1);
      release();
    };
  }

  /**
   * Why the client may not have another answer now, if it may not. A client that is over its budget still gets
   * one answer at a time, or it could never read the large result that took it there.
   * `ownUses` is how many uses belong to the answer in question.
   */
  refusal(clientId: string, ownUses = 0): ClientError | undefined {
    const hasOthers = (this.#usesByClient.get(clientId) ?? 0) > ownUses;
    return hasOthers || this.budget.bytes >= this.#memoryBytes ? this.budget.refusal(clientId) : undefined;
  }
}
