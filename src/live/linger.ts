import { LRUCache } from 'lru-cache';
import type { Instance } from './instance.ts';

export const LINGER_MS = 5000;

/** A result is held as text and as objects, which take about twice as much again. */
const BYTES_PER_CHARACTER = 3;
const INSTANCE_BYTES = 1024;

/**
 * The result cache: instances without subscribers, kept for the next query or reconnect. They are not
 * refreshed, and go when they have lingered for long enough or their memory is needed.
 */
export class Linger {
  readonly #evictions: LRUCache<Instance, () => void>;

  constructor(maxBytes: number) {
    this.#evictions = new LRUCache({
      maxSize: maxBytes,
      ttl: LINGER_MS,
      ttlAutopurge: true,
      disposeAfter: (evict, _instance, reason) => {
        if (reason === 'evict' || reason === 'expire') evict();
      },
    });
  }

  add(instance: Instance, evict: () => void): void {
    const size = INSTANCE_BYTES + BYTES_PER_CHARACTER * (instance.result?.facts.content.json.length ?? 0);
    if (size > this.#evictions.maxSize) evict();
    else this.#evictions.set(instance, evict, { size });
  }

  remove(instance: Instance): void {
    this.#evictions.delete(instance);
  }
}
