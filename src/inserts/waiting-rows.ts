import type { Budget } from '../budget.ts';

/** Charges the rows that wait for ClickHouse to their clients. */
export class WaitingRows {
  readonly #budget: Budget;
  readonly #bytesByClient = new Map<string, number>();

  constructor(budget: Budget) {
    this.#budget = budget;
  }

  /** Charges `bytes` for as long as `store` takes. Rejects as `Budget.charge` throws, without calling it. */
  async during(clientId: string, bytes: number, store: () => Promise<void>): Promise<void> {
    const refusal = this.#budget.refusal(clientId);
    // The request is charged already, and may alone fill its client's share. It would then never be served.
    if (refusal && (refusal.code !== 'RATE_LIMITED' || this.#bytesByClient.has(clientId))) throw refusal;
    this.#add(clientId, bytes);
    try {
      await store();
    } finally {
      this.#add(clientId, -bytes);
    }
  }

  #add(clientId: string, bytes: number): void {
    this.#budget.add(clientId, bytes);
    const own = (this.#bytesByClient.get(clientId) ?? 0) + bytes;
    if (own > 0) this.#bytesByClient.set(clientId, own);
    else this.#bytesByClient.delete(clientId);
  }
}
