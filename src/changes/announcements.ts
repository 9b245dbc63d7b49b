import { setTimeout as sleep } from 'node:timers/promises';

/** The least time from one listing for announcements to the next. A slow one is followed by as long a rest. */
const THROTTLE_MS = 50;

/**
 * The tables that have been announced, and whose parts have yet to be listed. Announcements that come during a
 * listing share the next one.
 */
export class Announcements {
  readonly #unlisted = new Set<string>();
  /** Of those, the ones that somebody waits for. */
  readonly #wanted = new Set<string>();
  #running: { tables: readonly string[]; done: Promise<void> } | undefined;
  #next: Promise<void> | undefined;
  #restUntilMs = 0;

  /** `list` resolves once this node has taken in a listing that began after the call. It never rejects. */
  constructor(private readonly list: (tables: readonly string[]) => Promise<void>) {}

  heard(table: string): void {
    this.#unlisted.add(table);
  }

  /** Has those of these tables listed that need it. Resolves when they are, and is undefined if they are already. */
  settle(tables: readonly string[]): Promise<void> | undefined {
    const unlisted = tables.filter((table) => this.#unlisted.has(table));
    if (unlisted.length === 0) {
      return this.#running?.tables.some((table) => tables.includes(table)) ? this.#running.done : undefined;
    }
    for (const table of unlisted) this.#wanted.add(table);
    this.#next ??= this.#listNext();
    return this.#next;
  }

  async #listNext(): Promise<void> {
    await this.#running?.done;
    const restMs = this.#restUntilMs - performance.now();
    if (restMs > 0) await sleep(restMs);
    const [tables, startMs] = [[...this.#wanted], performance.now()];
    for (const table of tables) this.#unlisted.delete(table);
    this.#wanted.clear();
    this.#next = undefined;
    const done = this.list(tables).then(() => {
      this.#running = undefined;
      this.#restUntilMs = startMs + Math.max(THROTTLE_MS, Math.min(2 * (performance.now() - startMs), 1000));
    });
    this.#running = { tables, done };
    await done;
  }
}
