import type { Dispatcher } from './dispatcher.ts';

/** A socket that several subscriptions write to. */
export interface Gatherer {
  /** Sends all that is written meanwhile together. */
  gather(write: () => void): void;
}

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
    private readonly socket: Gatherer,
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
    if (others) {
      this.socket.gather(() => {
        for (const task of [first, ...others]) task?.();
      });
    } else first?.();
  };
}
