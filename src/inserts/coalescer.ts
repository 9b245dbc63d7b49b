import { isFault } from '../clickhouse/failures.ts';
import type { Batch } from './batch.ts';

interface Waiter {
  readonly batch: Batch;
  resolve(): void;
  reject(error: unknown): void;
}

/** Keeps a merged insert well within one block, which ClickHouse checks whole before it stores any of it. */
const MOST_ROWS = 20_000;

/** Makes one insert of all that arrive in a lane while its previous insert runs. The first waits for nothing. */
export class Coalescer {
  readonly #write: (batch: Batch) => Promise<void>;
  readonly #lanes = new Map<unknown, Waiter[]>();

  constructor(write: (batch: Batch) => Promise<void>) {
    this.#write = write;
  }

  /** All batches in a lane must have the same plan. */
  add(lane: unknown, batch: Batch): Promise<void> {
    return new Promise((resolve, reject) => {
      const waiter = { batch, resolve, reject };
      const waiters = this.#lanes.get(lane);
      if (waiters) waiters.push(waiter);
      else void this.#drain(lane, [waiter]);
    });
  }

  async #drain(lane: unknown, waiters: Waiter[]): Promise<void> {
    this.#lanes.set(lane, waiters);
    while (waiters.length > 0) {
      let rows = 0;
      const full = waiters.findIndex(({ batch }) => {
        rows += batch.rows.length;
        return rows >= MOST_ROWS;
      });
      await this.#flush(waiters.splice(0, full + 1 || waiters.length));
    }
    this.#lanes.delete(lane);
  }

  /** Halves a refused insert until the bad rows fail alone, where the refusal proves that nothing was stored. */
  async #flush(waiters: readonly Waiter[]): Promise<void> {
    const { plan } = (waiters[0] as Waiter).batch;
    try {
      await this.#write({ plan, rows: waiters.flatMap(({ batch }) => batch.rows) });
      for (const { resolve } of waiters) resolve();
    } catch (error) {
      // A view created since the plan was made can fail after the table has taken the rows.
      const storedNothing =
        plan.target.isAlone && isFault(error, 'statement') && !/pushing to view/.test(error.detail);
      if (storedNothing && waiters.length > 1) {
        const half = waiters.length >> 1;
        await Promise.all([this.#flush(waiters.slice(0, half)), this.#flush(waiters.slice(half))]);
      } else for (const { reject } of waiters) reject(error);
    }
  }
}
