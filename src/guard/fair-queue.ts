export interface Slot {
  /** How many slots this one had to leave free for other lanes. */
  readonly spare: number;
  /** Safe to call twice. */
  release(): void;
}

interface Waiter {
  grant(slot: Slot): void;
  refuse(reason: unknown): void;
}

interface Lane {
  readonly isBackground: boolean;
  running: number;
  /** In order of arrival. */
  readonly waiters: Set<Waiter>;
}

/**
 * Shares a fixed number of slots between named lanes. A free slot goes to the lane that holds the fewest.
 * The last quarter is only for lanes that hold none, so a quiet lane need not wait for a slow query to end.
 * A background lane comes last among equals, and takes a second slot only while most are free.
 */
export class FairQueue {
  /** The lane served longest ago comes first. An idle lane is not kept. */
  readonly #lanes = new Map<string, Lane>();
  readonly #spare: number;
  readonly #backgroundSpare: number;
  #free: number;

  constructor(slots: number) {
    this.#free = slots;
    this.#spare = Math.min(Math.ceil(slots / 4), slots - 1);
    this.#backgroundSpare = slots - Math.max(this.#spare, 1);
  }

  get running(): number {
    return this.#lanes.values().reduce((sum, lane) => sum + lane.running, 0);
  }

  get queued(): number {
    return this.#lanes.values().reduce((sum, lane) => sum + lane.waiters.size, 0);
  }

  queuedIn(name: string): number {
    return this.#lanes.get(name)?.waiters.size ?? 0;
  }

  /** Rejects with the signal's reason if it aborts first. */
  acquire(name: string, signal: AbortSignal, isBackground = false): Promise<Slot> {
    return new Promise((grant, refuse) => {
      signal.throwIfAborted();
      const lane = this.#lanes.getOrInsert(name, { isBackground, running: 0, waiters: new Set() });
      const waiter = { grant, refuse };
      lane.waiters.add(waiter);
      signal.addEventListener('abort', () => {
        if (lane.waiters.delete(waiter)) refuse(signal.reason);
      });
      this.#dispatch();
    });
  }

  refuseAll(reason: Error): void {
    for (const { waiters } of this.#lanes.values()) {
      for (const waiter of waiters) waiter.refuse(reason);
      waiters.clear();
    }
  }

  #dispatch(): void {
    for (let next = this.#neediest(); next; next = this.#neediest()) {
      const [name, lane] = next;
      const waiter = lane.waiters.values().next().value as Waiter;
      lane.waiters.delete(waiter);
      this.#lanes.delete(name);
      this.#lanes.set(name, lane);
      waiter.grant(this.#take(lane));
    }
  }

  #neediest(): [string, Lane] | undefined {
    let neediest: [string, Lane] | undefined;
    for (const [name, lane] of this.#lanes) {
      if (lane.waiters.size === 0 && lane.running === 0) this.#lanes.delete(name);
      const mayRun = lane.waiters.size > 0 && this.#free > this.#spareFor(lane);
      if (mayRun && (!neediest || rankOf(lane) < rankOf(neediest[1]))) neediest = [name, lane];
    }
    return neediest;
  }

  #spareFor({ running, isBackground }: Lane): number {
    return running === 0 ? 0 : isBackground ? this.#backgroundSpare : this.#spare;
  }

  #take(lane: Lane): Slot {
    const spare = this.#spareFor(lane);
    let isHeld = true;
    this.#free--;
    lane.running++;
    const release = (): void => {
      if (!isHeld) return;
      isHeld = false;
      this.#free++;
      lane.running--;
      this.#dispatch();
    };
    return { spare, release };
  }
}

function rankOf({ running, isBackground }: Lane): number {
  return running + (isBackground ? 0.5 : 0);
}
