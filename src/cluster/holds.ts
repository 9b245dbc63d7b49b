import { z } from 'zod';
import { namesOf } from '../analysis/table-names.ts';
import { LONGEST_TIMER_MS } from '../units.ts';

/** The latest word on one table. A release is a hold that has already ended. Times are epoch times. */
export const holdSchema = z.object({
  table: z.string(),
  setAtMs: z.number(),
  untilMs: z.number(),
  /** A release is remembered for as long as the hold that it ended could come back from another node. */
  keptUntilMs: z.number(),
});
export type Hold = z.infer<typeof holdSchema>;

/** The holds that a node knows of. The latest word wins, so they may be merged in any order, and twice. */
export class Holds {
  readonly #byTable = new Map<string, Hold>();
  #timer: NodeJS.Timeout | undefined;

  /** `onChange` is called when a hold may have begun or ended. */
  constructor(private readonly onChange: () => void) {}

  get all(): Hold[] {
    return [...this.#byTable.values()];
  }

  get inForce(): Hold[] {
    return this.all.filter(({ table }) => this.isHeld(table));
  }

  isHeld(name: string): boolean {
    return (this.#byTable.get(name)?.untilMs ?? 0) > Date.now();
  }

  /** Holds a table from now on, or releases it if `forMs` is 0. Gives what to tell the other nodes. */
  set(name: string, forMs: number): Hold[] {
    const nowMs = Date.now();
    // A table may be released by its other name.
    const aliases = [...this.#byTable.keys()].filter(
      (held) => namesOf(held)[1] === name || namesOf(name)[1] === held,
    );
    const holds = [...new Set([name, ...(forMs > 0 ? [] : aliases)])].map((table) => {
      const last = this.#byTable.get(table);
      return {
        table,
        setAtMs: Math.max(nowMs, (last?.setAtMs ?? 0) + 1),
        untilMs: forMs > 0 ? nowMs + forMs : 0,
        keptUntilMs: Math.max(nowMs + forMs, last?.keptUntilMs ?? 0),
      };
    });
    this.merge(holds);
    return holds;
  }

  merge(holds: readonly Hold[]): void {
    let hasChanged = false;
    for (const hold of holds) {
      if (hold.setAtMs <= (this.#byTable.get(hold.table)?.setAtMs ?? 0)) continue;
      this.#byTable.set(hold.table, hold);
      hasChanged = true;
    }
    if (hasChanged) this.#expire();
  }

  close(): void {
    clearTimeout(this.#timer);
  }

  #expire(): void {
    clearTimeout(this.#timer);
    const nowMs = Date.now();
    for (const { table, keptUntilMs } of this.all) if (keptUntilMs <= nowMs) this.#byTable.delete(table);
    this.onChange();
    if (this.#byTable.size === 0) return;
    const nextMs = Math.min(
      ...this.all.map(({ untilMs, keptUntilMs }) => (untilMs > nowMs ? untilMs : keptUntilMs)),
    );
    this.#timer = setTimeout(() => this.#expire(), Math.min(nextMs - nowMs, LONGEST_TIMER_MS));
  }
}
