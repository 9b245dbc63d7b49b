import { setMaxListeners } from 'node:events';

/** The time for which a client wants something. It ends, and cleans up, when its last owner releases it. */
export class Lifetime {
  #owners = 1;
  #cleanups: (() => void)[] = [];
  #abort: AbortController | undefined;

  get hasEnded(): boolean {
    return this.#owners <= 0;
  }

  /** Aborted at the end. Made on demand, as aborting is slow and most operations never need it. */
  get signal(): AbortSignal {
    if (!this.#abort) {
      const abort = new AbortController();
      setMaxListeners(0, abort.signal);
      this.onEnd(() => abort.abort());
      this.#abort = abort;
    }
    return this.#abort.signal;
  }

  /** Runs `cleanup` at the end, or at once if that has passed. */
  onEnd(cleanup: () => void): void {
    if (this.hasEnded) cleanup();
    else this.#cleanups.push(cleanup);
  }

  /** Adds an owner, unless it is too late. */
  retain(): void {
    if (!this.hasEnded) this.#owners++;
  }

  release(): void {
    if (--this.#owners === 0) for (const cleanup of this.#cleanups.splice(0)) cleanup();
  }
}
