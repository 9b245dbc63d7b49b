import { setImmediate as nextLoop } from 'node:timers/promises';

/** The longest that a fan-out keeps the event loop from sockets, timers and health checks. */
export const SLICE_MS = 8;

/** Node accepts one connection in each round of its loop. So the longer a slice has overrun, the more rounds follow it. */
export async function restAfterSlice(endMs: number): Promise<void> {
  for (let rounds = performance.now() - endMs; rounds >= 0; rounds--) await nextLoop();
}

/** Runs the writes of all fan-outs in order of arrival, in slices of time. */
export class Dispatcher {
  #queue: (() => void)[] = [];
  #batch: (() => void)[] = [];
  #position = 0;
  #scheduled = false;

  enqueue(task: () => void): void {
    this.#queue.push(task);
    if (this.#scheduled) return;
    this.#scheduled = true;
    setImmediate(this.#runSlice);
  }

  readonly #runSlice = (): void => {
    const endMs = performance.now() + SLICE_MS;
    do {
      if (this.#position === this.#batch.length) {
        this.#batch = this.#queue;
        this.#queue = [];
        this.#position = 0;
      }
      const task = this.#batch[this.#position];
      if (!task) {
        this.#scheduled = false;
        return;
      }
      this.#position++;
      task();
    } while (performance.now() < endMs);
    void restAfterSlice(endMs).then(this.#runSlice);
  };
}
