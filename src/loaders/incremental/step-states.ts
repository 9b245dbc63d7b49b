import type { Bound, Statement } from '../../clickhouse/database.ts';
import { quoteString } from '../../sql/quote.ts';
import { refuseIf } from './ineligible.ts';
import { allReadable, type Listing, onlyParts, type Part } from './parts.ts';
import {
  foldStatement,
  partialSql,
  type Span,
  type Step,
  type StepRows,
  stepRowsOf,
  timeAt,
} from './stages.ts';
import { StateStore } from './state-store.ts';

const LAST_DATE_TIME = 2 ** 32 - 1;
/** Each layer reads a new part by itself. So when a refresh needs more than this, they are built again as one. */
const MOST_LAYERS = 4;

/** One step's part of a refresh. */
export interface Round {
  readonly listing: Listing;
  /** Changes whenever something other than the table's own parts has a bearing on the states. */
  readonly basis: string;
  /** The window's lower bounds and then its upper ones, in epoch seconds. */
  readonly limits: readonly number[];
  /** Those of a batch. */
  readonly values: readonly Bound[];
  readonly maxBytes: number;
  /** Runs a statement that gives states: with `values` as the batch, if there are any. */
  native(statement: Statement, values?: readonly Bound[]): Promise<Buffer>;
  /** Told the size of the parts that are read into states. */
  onRead(rows: number): void;
}

/** The states of some of a batch's values. No value is in two. Without a batch, a step has one layer for all. */
interface Layer {
  readonly values: ReadonlySet<Bound>;
  readonly store: StateStore;
}

/** The states that are kept for one step. */
export class StepStates {
  /** The one that was used last comes first. */
  #layers: Layer[] = [];
  #basis = '';
  #lastTag = 0;
  /** The states may lack rows from before this time. It never goes back, even if the clock does. */
  #fromSeconds = Number.NEGATIVE_INFINITY;

  constructor(private readonly step: Step) {}

  get bytes(): number {
    return this.#layers.reduce((sum, { store, values }) => sum + store.bytes + 64 * values.size, 0);
  }

  /** Reads the parts that it has no states of, and gives the states of all that are listed. */
  async refresh(round: Round): Promise<StepRows> {
    const { step } = this;
    const { listing, maxBytes } = round;
    if (round.basis !== this.#basis) this.forget();
    this.#basis = round.basis;
    const span = this.#spanOf(round.limits);
    const layers = this.#layersFor(step.batchFilter ? round.values : ['']);
    for (const layer of layers) {
      layer.store.update(listing.parts);
      for (const sets of layer.store.reads()) {
        await this.#read(round, layer, sets);
        round.onRead(sets.flat().reduce((sum, { rows }) => sum + rows, 0));
        if (this.bytes > maxBytes) await this.#compact(round, layer, layers.length);
      }
      await this.#compact(round, layer, layers.length);
    }
    const sets = layers.flatMap(({ store }) => store.cover().sets);
    return stepRowsOf(step, sets, span && { ...span, parts: onlyParts(listing, listing.parts, step.part) });
  }

  forget(): void {
    this.#layers = [];
    this.#fromSeconds = Number.NEGATIVE_INFINITY;
  }

  /** The window's whole buckets. */
  #spanOf(limits: readonly number[]): Span | undefined {
    const { window } = this.step;
    if (!window) return undefined;
    refuseIf(
      !limits.every((seconds) => seconds > 0 && seconds + window.bucketSeconds < LAST_DATE_TIME),
      'its window reaches beyond the years 1970 to 2105',
    );
    const starts = limits.map((seconds) => seconds - (seconds % window.bucketSeconds));
    const lower = starts.slice(0, window.lower.length).map((seconds) => seconds + window.bucketSeconds);
    this.#fromSeconds = Math.max(this.#fromSeconds, ...lower);
    return { fromSeconds: this.#fromSeconds, untilSeconds: Math.min(...starts.slice(lower.length)) };
  }

  #layersFor(wanted: readonly Bound[]): Layer[] {
    const layerOf = (values: Bound[]): Layer => ({ values: new Set(values), store: new StateStore() });
    const known = this.#layers.filter(({ values }) => wanted.some((value) => values.has(value)));
    const fresh = wanted.filter((value) => !known.some(({ values }) => values.has(value)));
    const all = fresh.length > 0 ? [...known, layerOf(fresh)] : known;
    const used = all.length > MOST_LAYERS ? [layerOf(all.flatMap(({ values }) => [...values]))] : all;
    this.#layers = [...used, ...this.#layers.filter((layer) => !known.includes(layer))];
    return used;
  }

  async #read({ listing, native }: Round, { store, values }: Layer, sets: Part[][]): Promise<void> {
    const { step } = this;
    const tagged = sets.map((parts) => ({ parts, tag: ++this.#lastTag }));
    const names = sets.flat().map(({ name }) => quoteString(name));
    const tags = tagged.flatMap(({ parts, tag }) => parts.map(() => tag));
    const tag = sets.length === 1 ? `${tags[0]}` : `transform(${step.part}, [${names}], [${tags}], 0)`;
    const conditions = [onlyParts(listing, sets.flat(), step.part), allReadable(listing, sets.flat())];
    if (step.window?.lower.length)
      conditions.push(`${step.window.time} >= ${timeAt(step.window, this.#fromSeconds)}`);
    const data = await native(
      { sql: partialSql(step, tag, conditions) },
      step.batchFilter ? [...values] : undefined,
    );
    for (const { parts, tag } of tagged)
      store.add({ tag, data, partIds: parts.map(({ id }) => id), isFold: false });
  }

  /** The first `inUse` layers stay, and others go if their memory is needed. */
  async #compact({ native, maxBytes }: Round, { store }: Layer, inUse: number): Promise<void> {
    const sets = store.foldable();
    if (sets.length > 0) {
      const tag = ++this.#lastTag;
      const data = await native(foldStatement(this.step, sets, tag, this.#fromSeconds));
      store.add({ tag, data, partIds: sets.flatMap(({ partIds }) => partIds), isFold: true });
    }
    store.trim(maxBytes - (this.bytes - store.bytes));
    while (this.bytes > maxBytes && this.#layers.length > inUse) this.#layers.pop();
    refuseIf(this.bytes > maxBytes, 'its states are too large to keep');
  }
}
