import type { Writable } from 'node:stream';
import type { Dispatcher } from './dispatcher.ts';

/**
 * One socket's place in the dispatcher's queue. The subscriptions that get news before its turn comes are served
 * in that turn too, and their messages leave in one write. Nothing ever waits for another.
 */
export class Outlet {
  /** Apart from the others, as most turns have one task, and then need no list. */
  #first: (() => void) | undefined;
  #others: (() => void)[] | undefined;

  constructor(
    private readonly dispatcher: Dispatcher,
    private readonly socket: Writable,
  ) {}

  enqueue(task: () => void): void {
    if (this.#first) {
      this.#others ??= [];
      this.#others.push(task);
    } else {
      this.#first = task;
      this.dispatcher.enqueue(this.#run);
    }
  }

  readonly #run = (): void => {
    const first = this.#first;
    const others = this.#others;
    this.#first = this.#others = undefined;
    if (others) this.socket.cork();
    first?.();
    if (!others) return;
    for (const task of others) task();
    this.socket.uncork();
  };
}
