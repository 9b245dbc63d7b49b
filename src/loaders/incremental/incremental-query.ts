import type { Bound, Database, Params, Statement } from '../../clickhouse/database.ts';
import { hasMoved, type Listing, listTables, type Moment, onlyParts } from './parts.ts';
import { digestsOf, expectSame, type OnlyListed, WrongStates, wrongPicksSql } from './self-check.ts';
import { type Queries, type Split, splitQueries } from './split-query.ts';
import { filled, NOW_PARAMETER, type Step, type StepRows } from './stages.ts';
import { StepStates } from './step-states.ts';

/** How often one refresh starts over because parts were merged under it. What it has read is not lost. */
const ATTEMPTS = 4;

/** Statements to run as one, with what they need. */
export interface Runnable extends Pick<Statement, 'externalTables'> {
  readonly sqls: readonly string[];
  readonly params: Params;
}

export interface Job<Answer> {
  readonly database: Database;
  /** The values that a batch wants now. */
  readonly values?: readonly Bound[];
  /** How long ClickHouse has worked for `database` so far. */
  busyMs(): number;
  /** Runs the statements that give the result. */
  read(runnable: Runnable): Promise<Answer>;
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

/** A view or a board with its parameters, and the states kept for it. One refresh at a time. */
export class IncrementalQuery {
  #split: Split | undefined;
  #states: StepStates[] = [];
  #isChecked = false;

  constructor(
    private readonly queries: Queries,
    private readonly maxBytes: number,
  ) {}

  get bytes(): number {
    return this.#states.reduce((sum, { bytes }) => sum + bytes, 0);
  }

  /**
   * Gives the result over the parts that the tables have now, or undefined if they are changing so that only the
   * full query can be trusted. No result is given before the states have passed a check.
   * Rejects with `Ineligible`, `WrongStates` or a `QueryError`.
   */
  async refresh<Answer>(job: Job<Answer>): Promise<Refreshed<Answer> | undefined> {
    for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
      const split = this.#split ?? (await this.#splitAfresh(job.database));
      const moment = await listTables(
        job.database,
        split.tables,
        split.steps.flatMap(clockedOf),
        this.queries.params,
      );
      const listings = [...moment.listings.values()];
      if (split.tables.some(({ id, definition }) => moment.listings.get(id)?.definition !== definition)) {
        this.#split = undefined;
        continue;
      }
      if (listings.some(({ hasPendingChange }) => hasPendingChange)) return undefined;
      const outcome = await this.#refreshAt(job, split, moment).catch((error: Error) => error);
      const isOwnFault = outcome instanceof WrongStates || hasMoved(outcome);
      if (outcome instanceof Error && !isOwnFault) throw outcome;
      if ((await this.#haveOthersChanged(job.database, split, moment)) || hasMoved(outcome)) continue;
      if (outcome instanceof Error) throw outcome;
      this.#isChecked = true;
      return outcome;
    }
    return undefined;
  }

  async #splitAfresh(database: Database): Promise<Split> {
    this.#split = await splitQueries(database, this.queries);
    this.#states = this.#split.steps.map((step) => new StepStates(step));
    this.#isChecked = false;
    return this.#split;
  }

  async #refreshAt<Answer>(job: Job<Answer>, split: Split, moment: Moment): Promise<Refreshed<Answer>> {
    const { batchBy } = this.queries;
    const paramsFor = (values = job.values): Params => ({
      ...this.queries.params,
      ...(batchBy !== undefined && { [batchBy]: `[${values}]` }),
      [NOW_PARAMETER]: moment.now,
    });
    const clock = [...moment.values];
    const rows: StepRows[] = [];
    for (const step of split.steps) {
      const states = this.#states[step.id] as StepStates;
      const own = clock.splice(0, clockedOf(step).length);
      const steady = own.splice(0, step.steady.length);
      rows.push(
        await states.refresh({
          listing: moment.listings.get(step.table.id) as Listing,
          basis: JSON.stringify([steady, contentsOf(step, moment)]),
          limits: own.map(Number.parseFloat),
          values: job.values ?? [],
          maxBytes: this.maxBytes - (this.bytes - states.bytes),
          native: ({ sql, externalTables }, values) =>
            job.database.native({
              sql: `${sql} ${split.settings}`,
              externalTables,
              params: paramsFor(values),
              maxBytes: this.maxBytes,
            }),
          onRead: job.onRead,
        }),
      );
    }
    const common = { params: paramsFor(), externalTables: rows.map(({ table }) => table) };
    const answer = await job.read({
      ...common,
      sqls: split.templates.map((template) => filled(template, rows)),
    });
    if (this.#isChecked && !job.check) return { answer, fullMs: undefined };
    return { answer, fullMs: await check(job, split, moment, rows, { ...common, maxBytes: this.maxBytes }) };
  }

  /** A table that is joined is read as it is at each statement. So it must be the same after them as it was before. */
  async #haveOthersChanged(database: Database, { steps }: Split, before: Moment): Promise<boolean> {
    const others = [...new Set(steps.flatMap((step) => step.others))];
    if (others.length === 0) return false;
    const after = await listTables(database, others);
    const changed = steps.filter((step) => contentsOf(step, after) !== contentsOf(step, before));
    for (const { id } of changed) this.#states[id]?.forget();
    return changed.length > 0;
  }
}

/** What the listing must work out for a step: its steady constants, and then its window's bounds. */
function clockedOf({ steady, window }: Step): string[] {
  return [
    // Hashed, because two times print alike when summer time ends.
    ...steady.map((constant) => `cityHash64(${constant})`),
    ...[...(window?.lower ?? []), ...(window?.upper ?? [])].map((limit) => `floor(toFloat64(${limit}))`),
  ];
}

/** Stands for the rows of a step's other tables. */
function contentsOf({ others }: Step, { listings }: Moment): string {
  return JSON.stringify(
    others.map(({ id }) => {
      const { definition, hasPendingChange, parts } = listings.get(id) as Listing;
      return [definition, hasPendingChange, parts.map((part) => part.id).sort()];
    }),
  );
}

/** Rejects with `WrongStates`. Gives how long the SQL as it was written took. */
async function check(
  { database, busyMs }: Job<unknown>,
  { steps, checks }: Split,
  { listings }: Moment,
  rows: readonly StepRows[],
  common: Omit<Statement, 'sql'>,
): Promise<number> {
  const onlyListed: OnlyListed = (id, part) => {
    const listing = steps.some(({ table }) => table.id === id) ? listings.get(id) : undefined;
    return listing && onlyParts(listing, listing.parts, part);
  };
  let fullMs = 0;
  for (const { merged, written, precisions } of checks) {
    const fromStates = await digestsOf(database, precisions, { ...common, sql: filled(merged, rows) });
    const beforeMs = busyMs();
    const inFull = await digestsOf(database, precisions, {
      ...common,
      externalTables: [],
      sql: written(onlyListed),
    });
    fullMs += busyMs() - beforeMs;
    expectSame(fromStates, inFull);
  }
  for (const step of steps) {
    const sql = wrongPicksSql(step, onlyListed(step.table.id, step.part) as string);
    const wrong = sql ? await database.rows({ ...common, sql: filled(sql, rows) }) : [];
    if (wrong.length > 0) throw new WrongStates('the states pick another row than the full query can');
  }
  return fullMs;
}
