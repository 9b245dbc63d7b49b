import type { Caller } from '../access/caller.ts';
import type { Budget } from '../budget.ts';
import type { ClientError } from '../errors.ts';
import type { Variation } from '../plans/plan.ts';
import { type Admit, Arrivals } from './admission.ts';
import type { Observable, Observed } from './status.ts';

/** What a variant's plan and sources take, on the high side. The client that first asks for it pays. */
const VARIANT_BYTES = 256 * 1024;
/** A variant without instances goes after one to two of these. */
const IDLE_MS = 60_000;

/** A view, a board's selection of panels, or a feed. */
export interface Stream extends Observable {
  close(error: ClientError): void;
}

export interface VariantParts<Plan, S> {
  readonly admit: Admit;
  readonly budget: Budget;
  create(plan: Plan): S;
  /** Keeps the plan's sources traced, until the function that it gives is called. */
  retain(plan: Plan): () => void;
}

interface Entry<S> {
  readonly stream: S;
  readonly fingerprint: string;
  /** Undefined for the default, which stays. */
  readonly release: (() => void) | undefined;
  wasAsked: boolean;
}

/** The streams of one field: one for each of its statements that is in use. They are started on demand. */
export class Variants<Plan extends { readonly fingerprint: string }, S extends Stream> implements Stream {
  readonly #entries = new Map<string, Entry<S>>();
  readonly #arrivals = new Arrivals();
  #timer: NodeJS.Timeout | undefined;
  #closedWith: ClientError | undefined;

  /** `first` is the plan for the empty key, if there is one. */
  constructor(
    private readonly parts: VariantParts<Plan, S>,
    first?: Plan,
  ) {
    if (first) this.#add('', first, undefined);
  }

  get(variation: Variation<Plan>, caller: Caller): S | Promise<S> {
    const find = (): S | undefined => {
      if (this.#closedWith) throw this.#closedWith;
      const entry = this.#entries.get(variation.key);
      if (entry) entry.wasAsked = true;
      return entry?.stream;
    };
    return find() ?? this.#arrivals.joinOrStart(variation.key, find, () => this.#start(variation, caller));
  }

  find(fingerprint: string): S | undefined {
    for (const entry of this.#entries.values()) if (entry.fingerprint === fingerprint) return entry.stream;
    return undefined;
  }

  get isHeld(): boolean {
    return this.#entries.values().some(({ stream }) => stream.isHeld);
  }

  observed(): Observed[] {
    return [...this.#entries.values()].flatMap(({ stream }) => stream.observed());
  }

  close(error: ClientError): void {
    this.#closedWith = error;
    clearTimeout(this.#timer);
    for (const { stream, release } of this.#entries.values()) {
      stream.close(error);
      release?.();
    }
    this.#entries.clear();
  }

  async #start({ key, plan }: Variation<Plan>, caller: Caller): Promise<void> {
    const { admit, budget, retain } = this.parts;
    // Checking a statement takes some queries, so it counts against the client's limits as an instance does.
    (await admit(caller))();
    const charge = budget.charge(caller.id, VARIANT_BYTES);
    try {
      const planned = await plan();
      if (this.#closedWith) throw this.#closedWith;
      const forget = retain(planned);
      this.#add(key, planned, () => {
        forget();
        charge.release();
      });
      this.#timer ??= setTimeout(this.#dropIdle, IDLE_MS).unref();
    } catch (error) {
      charge.release();
      throw error;
    }
  }

  #add(key: string, plan: Plan, release: Entry<S>['release']): void {
    this.#entries.set(key, {
      stream: this.parts.create(plan),
      fingerprint: plan.fingerprint,
      release,
      wasAsked: true,
    });
  }

  readonly #dropIdle = (): void => {
    for (const [key, entry] of this.#entries) {
      if (entry.release && !entry.wasAsked && entry.stream.observed().length === 0) {
        this.#entries.delete(key);
        entry.release();
      }
      entry.wasAsked = false;
    }
    const hasMore = this.#entries.values().some(({ release }) => release);
    this.#timer = hasMore ? this.#timer?.refresh() : undefined;
  };
}
