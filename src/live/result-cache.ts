import { LRUCache } from 'lru-cache';
import type { Instance } from './instance.ts';

/** How long an instance stays after its last use. */
export const LINGER_MS = 5000;

/**
 * The instances that nobody is watching, kept for the next query, reconnect or other node. They go when their
 * time is up or their memory is needed.
 */
export class ResultCache {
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

  /** Adding an instance again weighs it again. */
  add(instance: Instance, forMs: number, evict: () => void): void {
    const size = instance.bytes;
    this.remove(instance);
    if (size > this.#evictions.maxSize) evict();
    else this.#evictions.set(instance, evict, { size, ttl: forMs });
  }

  remove(instance: Instance): void {
    this.#evictions.delete(instance);
  }
}
