import type { Database, Statement } from '../../clickhouse/database.ts';
import { quoteString } from '../../sql/quote.ts';
import { Ineligible } from './ineligible.ts';
import { allReadable, hasMoved, type Listing, listParts, onlyParts, type Part } from './parts.ts';
import { digestsOf, expectSame, referenceSql } from './self-check.ts';
import { type Split, splitQuery } from './split-query.ts';
import {
  type Edges,
  foldStatement,
  mergeStatement,
  NOW_PARAMETER,
  partialSql,
  type Span,
  timeAt,
} from './stages.ts';
import { StateStore } from './state-store.ts';

/** How often one refresh starts over because parts were merged under it. What it has read is not lost. */
const ATTEMPTS = 4;
const LAST_DATE_TIME = 2 ** 32 - 1;

export interface Job<Answer> {
  readonly database: Database;
  /** How long ClickHouse has worked for `database` so far. */
  busyMs(): number;
  /** Runs the statement that gives the query's result. */
  read(statement: Statement): Promise<Answer>;
  /** Hold the states against a full run, even if they have been before. */
  readonly check: boolean;
  /** Told the size of the parts that are read into states. */
  onRead(rows: number): void;
}

export interface Refreshed<Answer> {
  readonly answer: Answer;
  /** How long the full run took, if there was one. */
  readonly fullMs: number | undefined;
}

/** One query with its parameters, and the states kept for it. One refresh at a time. */
export class IncrementalQuery {
  readonly #full: Statement;
  readonly #maxBytes: number;
  #split: Split | undefined;
  #isChecked = false;
  #store = new StateStore();
  /** The values of the steady clock constants under which the states were read. */
  #steadyValues = '';
  /** The states may lack rows from before this time. It never goes back, even if the clock does. */
  #fromSeconds = Number.NEGATIVE_INFINITY;

  constructor(full: Statement, maxBytes: number) {
    this.#full = full;
    this.#maxBytes = maxBytes;
  }

  get bytes(): number {
    return this.#store.bytes;
  }

  /**
   * Gives the query's result over the parts that the table has now, or undefined if the table is changing so
   * that only the full query can be trusted. No result is given before the states have passed a check.
   * Rejects with `Ineligible`, `WrongStates` or a `QueryError`.
   */
  async refresh<Answer>(job: Job<Answer>): Promise<Refreshed<Answer> | undefined> {
    for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
      this.#split ??= await splitQuery(job.database, this.#full);
      const split = this.#split;
      const limits = [...(split.window?.lower ?? []), ...(split.window?.upper ?? [])];
      // Hashed, because two times print alike when summer time ends.
      const clocked = [
        ...split.steady.map((constant) => `cityHash64(${constant})`),
        ...limits.map((limit) => `floor(toFloat64(${limit}))`),
      ];
      const listing = await listParts(job.database, split.table, clocked, this.#full.params);
      if (listing.definition !== split.definition) {
        this.#split = undefined;
        this.#isChecked = false;
        this.#forget();
        continue;
      }
      if (listing.hasPendingChange) return undefined;
      try {
        return await this.#refreshAt(job, split, listing);
      } catch (error) {
        if (!hasMoved(error)) throw error;
      }
    }
    return undefined;
  }

  async #refreshAt<Answer>(job: Job<Answer>, split: Split, listing: Listing): Promise<Refreshed<Answer>> {
    const span = this.#followClock(split, listing);
    const common = {
      params: { ...this.#full.params, [NOW_PARAMETER]: listing.now },
      maxBytes: this.#maxBytes,
    };
    const native = (statement: Statement): Promise<Buffer> =>
      job.database.native({ ...statement, ...common });

    this.#store.update(listing.parts);
    for (const sets of this.#store.reads()) {
      await this.#read(native, split, listing, sets);
      job.onRead(sets.flat().reduce((sum, { rows }) => sum + rows, 0));
      if (this.bytes > this.#maxBytes) await this.#compact(native, split);
    }
    await this.#compact(native, split);

    const { sets } = this.#store.cover();
    const edges: Edges | undefined = span && { ...span, parts: onlyParts(listing, listing.parts) };
    const answer = await job.read({ ...mergeStatement(split, sets, edges), params: common.params });
    if (this.#isChecked && !job.check) return { answer, fullMs: undefined };

    const whole = mergeStatement({ ...split, final: { ...split.final, limits: '' } }, sets, edges);
    const merged = await digestsOf(job.database, split.precisions, { ...whole, ...common });
    const beforeMs = job.busyMs();
    const full = await digestsOf(job.database, split.precisions, {
      ...common,
      sql: referenceSql(split.written, onlyParts(listing, listing.parts)),
    });
    expectSame(merged, full);
    this.#isChecked = true;
    return { answer, fullMs: job.busyMs() - beforeMs };
  }

  /** Starts afresh when a steady constant has changed, as at midnight. Gives the window's whole buckets. */
  #followClock({ steady, window }: Split, { values }: Listing): Span | undefined {
    const steadyValues = JSON.stringify(values.slice(0, steady.length));
    if (steadyValues !== this.#steadyValues) this.#forget();
    this.#steadyValues = steadyValues;
    if (!window) return undefined;

    const limits = values.slice(steady.length).map((value) => Number.parseFloat(value));
    if (!limits.every((seconds) => seconds > 0 && seconds + window.bucketSeconds < LAST_DATE_TIME)) {
      throw new Ineligible('its window reaches beyond the years 1970 to 2105');
    }
    const starts = limits.map((seconds) => seconds - (seconds % window.bucketSeconds));
    const lower = starts.slice(0, window.lower.length).map((seconds) => seconds + window.bucketSeconds);
    this.#fromSeconds = Math.max(this.#fromSeconds, ...lower);
    return { fromSeconds: this.#fromSeconds, untilSeconds: Math.min(...starts.slice(lower.length)) };
  }

  async #read(native: Database['native'], split: Split, listing: Listing, sets: Part[][]): Promise<void> {
    const tagged = sets.map((parts) => ({ parts, tag: this.#store.newTag() }));
    const names = sets.flat().map(({ name }) => quoteString(name));
    const tags = tagged.flatMap(({ parts, tag }) => parts.map(() => tag));
    const tag = sets.length === 1 ? `${tags[0]}` : `transform(_part, [${names}], [${tags}], 0)`;
    const conditions = [onlyParts(listing, sets.flat()), allReadable(listing, sets.flat())];
    if (split.window?.lower.length) {
      conditions.push(`${split.window.time} >= ${timeAt(split.window, this.#fromSeconds)}`);
    }
    const data = await native({ sql: partialSql(split, tag, conditions) });
    for (const { parts, tag } of tagged) {
      this.#store.add({ tag, data, partIds: parts.map(({ id }) => id), isFold: false });
    }
  }

  async #compact(native: Database['native'], split: Split): Promise<void> {
    const sets = this.#store.foldable();
    if (sets.length > 0) {
      const tag = this.#store.newTag();
      const data = await native(foldStatement(split, sets, tag, this.#fromSeconds));
      this.#store.add({ tag, data, partIds: sets.flatMap(({ partIds }) => partIds), isFold: true });
    }
    this.#store.trim(this.#maxBytes);
    if (this.bytes > this.#maxBytes) throw new Ineligible('its states are too large to keep');
  }

  #forget(): void {
    this.#store = new StateStore();
    this.#fromSeconds = Number.NEGATIVE_INFINITY;
  }
}
