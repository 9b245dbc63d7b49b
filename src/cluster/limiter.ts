import { RateLimiterRes } from 'rate-limiter-flexible';
import { ClientError } from '../errors.ts';
import type { Settings } from '../settings.ts';
import type { Peers } from './peers.ts';

export interface Limiter {
  /** Counts one operation. Rejects with `RATE_LIMITED` if the client has used up its rate, on all nodes together. */
  consume(clientId: string): Promise<void>;
}

export function createLimiter({ rateLimit }: Settings, peers: Peers): Limiter {
  const limiter =
    rateLimit && peers.createLimiter({ points: rateLimit.count, duration: rateLimit.perMs / 1000 });
  return {
    async consume(clientId) {
      try {
        await limiter?.consume(clientId);
      } catch (refusal) {
        if (!(refusal instanceof RateLimiterRes)) throw refusal;
        const retryAfterMs = Math.max(1, refusal.msBeforeNext);
        throw new ClientError('RATE_LIMITED', 'Too many requests. Try again shortly.', { retryAfterMs });
      }
    },
  };
}
