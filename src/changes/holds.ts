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
    return this.all.filter(({ untilMs }) => untilMs > Date.now());
  }

  status(): { table: string; until: string }[] {
    return this.inForce.map(({ table, untilMs }) => ({ table, until: new Date(untilMs).toISOString() }));
  }

  /**
   * Whether a `database.table` is on hold, under that name or its bare one. A later release under either name
   * frees it. So releasing one database's table leaves the others of that name held.
   */
  isHeld(table: string): boolean {
    const words = namesOf(table).flatMap((name) => this.#byTable.get(name) ?? []);
    const releasedAtMs = Math.max(...words.map(({ setAtMs, untilMs }) => (untilMs === 0 ? setAtMs : 0)));
    return words.some(({ setAtMs, untilMs }) => untilMs > Date.now() && setAtMs > releasedAtMs);
  }

  /** Holds a table from now on, or releases it if `forMs` is 0. Gives what to tell the other nodes. */
  set(name: string, forMs: number): Hold[] {
    const nowMs = Date.now();
    const covered = this.all.filter(({ table }) => namesOf(table).includes(name));
    const earlier = [...covered, ...this.all.filter(({ table }) => namesOf(name).includes(table))];
    const word = {
      setAtMs: Math.max(nowMs, ...earlier.map(({ setAtMs }) => setAtMs + 1)),
      untilMs: forMs > 0 ? nowMs + forMs : 0,
      keptUntilMs: Math.max(nowMs + forMs, ...earlier.map(({ keptUntilMs }) => keptUntilMs)),
    };
    const names = new Set([name, ...(forMs > 0 ? [] : covered.map(({ table }) => table))]);
    const holds = [...names].map((table) => ({ table, ...word }));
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
