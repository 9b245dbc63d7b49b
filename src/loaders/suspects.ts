import { LRUCache } from 'lru-cache';
import type { Bound, Params } from '../clickhouse/database.ts';
import type { ClientError } from '../errors.ts';
import type { QueryPlan } from '../plans/plan.ts';

const MAX_BYTES = 4_000_000;
const ENTRY_BYTES = 400;
const LONGEST_REST_FACTOR = 16;

/** A value that failed when it was last queried alone. */
export interface Suspect {
  readonly error: ClientError;
  readonly failures: number;
  /** When it may be tried again, by `performance.now()`. */
  readonly retryAtMs: number;
}

/** What is known outlives a refresh, but not a plan. */
const knownByPlan = new WeakMap<QueryPlan, LRUCache<string, Suspect>>();

/** The values to keep apart from the rest of a batch, so that the search for them is made only once. */
export class Suspects {
  readonly #known: LRUCache<string, Suspect>;
  readonly #scope: string;

  constructor(plan: QueryPlan, params: Params) {
    this.#known =
      knownByPlan.get(plan) ??
      new LRUCache({ maxSize: MAX_BYTES, sizeCalculation: (_, key) => key.length + ENTRY_BYTES });
    knownByPlan.set(plan, this.#known);
    this.#scope = JSON.stringify(params);
  }

  get(value: Bound): Suspect | undefined {
    return this.#known.size > 0 ? this.#known.peek(this.#scope + value) : undefined;
  }

  /** A value that wasted ClickHouse's time rests for as long, and twice as long with each further failure. */
  accuse(value: Bound, error: ClientError, wastedMs: number): void {
    const failures = this.get(value)?.failures ?? 0;
    const retryAtMs = performance.now() + wastedMs * Math.min(2 ** failures, LONGEST_REST_FACTOR);
    this.#known.set(this.#scope + value, { error, failures: failures + 1, retryAtMs });
  }

  clear(value: Bound): void {
    if (this.#known.size > 0) this.#known.delete(this.#scope + value);
  }

  /** Those of the values that may be tried again now. The longest untried come first, so that each gets its turn. */
  due(values: readonly Bound[]): Bound[] {
    const retryAtMs = (value: Bound): number => this.get(value)?.retryAtMs ?? Number.POSITIVE_INFINITY;
    const nowMs = performance.now();
    return values.filter((value) => retryAtMs(value) <= nowMs).sort((a, b) => retryAtMs(a) - retryAtMs(b));
  }
}
