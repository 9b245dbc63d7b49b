/** Something that is read again and again, by one read at a time for all who ask. */
export class FreshRead<Value> {
  readonly #read: () => Promise<Value>;
  #running: Promise<unknown> = Promise.resolve();
  #next: Promise<Value> | undefined;
  #last: { readonly value: Promise<Value>; readonly startedAtMs: number } | undefined;

  constructor(read: () => Promise<Value>) {
    this.#read = read;
  }

  /** Gives the result of a read that starts after this call. */
  now(): Promise<Value> {
    this.#next ??= this.#running.then(() => {
      this.#next = undefined;
      const value = this.#read();
      this.#last = { value, startedAtMs: performance.now() };
      this.#running = value.catch(() => {
        this.#last = undefined;
      });
      return value;
    });
    return this.#next;
  }

  /** Gives the result of a read that started at most a second before this call. */
  recent(): Promise<Value> {
    return this.#last && performance.now() - this.#last.startedAtMs < 1000 ? this.#last.value : this.now();
  }
}
