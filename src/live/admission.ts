import type { Caller } from '../access/caller.ts';
import { ClientError } from '../errors.ts';
import type { Services } from '../services.ts';
import { LINGER_MS } from './result-cache.ts';

export interface Requester extends Caller {
  /** A reload has replaced the view that it was watching. That is none of its doing, so its own limits do not apply. */
  readonly isMoving?: boolean;
}

/** Lets a client start an instance, or refuses. The function that it gives ends the instance's count. */
export type Admit = (caller: Requester) => Promise<() => void>;

export function createAdmission(
  { settings: { maxInstances, maxClientInstances, rateLimit }, budget }: Services,
  limiter: { consume(clientId: string): Promise<void> },
): Admit {
  const standing = new Map<string, number>();
  let total = 0;

  return async ({ id, isMoving }) => {
    if (!isMoving) await limiter.consume(id);
    const refusal = budget.refusal(id);
    if (refusal) throw refusal;
    const own = standing.get(id) ?? 0;
    if (rateLimit && !isMoving && own >= maxClientInstances) {
      const message = `One client may start at most ${maxClientInstances} instances. End some of yours.`;
      throw new ClientError('RATE_LIMITED', message, { retryAfterMs: LINGER_MS });
    }
    if (total >= maxInstances) {
      const message = `The gateway is at its limit of ${maxInstances} instances.`;
      throw new ClientError('UNAVAILABLE', message, { retryAfterMs: LINGER_MS });
    }
    total++;
    standing.set(id, own + 1);
    return () => {
      total--;
      const left = (standing.get(id) ?? 1) - 1;
      if (left > 0) standing.set(id, left);
      else standing.delete(id);
    };
  };
}

/** A crowd that arrives together is admitted once: the others wait, and then join what the first has started. */
export class Arrivals {
  readonly #starting = new Map<string, Promise<void>>();

  /** If one caller's `start` is refused, only that caller hears of it, and the next in the crowd tries. */
  async joinOrStart<T>(key: string, join: () => T | undefined, start: () => Promise<void>): Promise<T> {
    for (;;) {
      const joined = join();
      if (joined) return joined;
      const theirs = this.#starting.get(key);
      if (theirs) {
        await theirs.catch(() => {});
      } else {
        const ours = start().finally(() => this.#starting.delete(key));
        this.#starting.set(key, ours);
        await ours;
      }
    }
  }
}
