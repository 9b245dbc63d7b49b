import { restAfterSlice, SLICE_MS } from './dispatcher.ts';

/** Resolves once every promise callback that can run has run. */
function microtasksDone(): Promise<void> {
  return new Promise((resolve) => process.nextTick(resolve));
}

/**
 * Gives clients turns at work that may take long, such as parsing a large request or making an answer.
 * Clients take turns in a circle, and the event loop runs between slices, so one client's queue delays neither
 * the others nor health checks.
 */
export class Turns {
  readonly #queues = new Map<string, (() => void)[]>();
  #isRunning = false;

  /** Whatever the caller goes on to do without waiting for I/O is over before the next turn starts. */
  wait(clientId: string): Promise<void> {
    return new Promise((resolve) => {
      const queue = this.#queues.get(clientId);
      if (queue) queue.push(resolve);
      else this.#queues.set(clientId, [resolve]);
      if (!this.#isRunning) void this.#run();
    });
  }

  async #run(): Promise<void> {
    this.#isRunning = true;
    let endMs = performance.now();
    // A client that is put back goes to the end of the map, where this loop meets it again.
    for (const [clientId, queue] of this.#queues) {
      if (performance.now() >= endMs) {
        await restAfterSlice(endMs);
        endMs = performance.now() + SLICE_MS;
      }
      queue.shift()?.();
      await microtasksDone();
      this.#queues.delete(clientId);
      if (queue.length > 0) this.#queues.set(clientId, queue);
    }
    this.#isRunning = false;
  }
}
