import { type Dispatcher, SLICE_MS } from './dispatcher.ts';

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
    if (first && others) this.socket.gather(() => this.#runAll([first, ...others]));
    else first?.();
  };

  /** A socket with very many subscriptions gets a slice, and then goes to the end of the queue. */
  #runAll(tasks: readonly (() => void)[]): void {
    const endMs = performance.now() + SLICE_MS;
    for (const task of tasks) {
      if (performance.now() < endMs) task();
      else this.enqueue(task);
    }
  }
}
