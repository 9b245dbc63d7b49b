import { setTimeout as sleep } from 'node:timers/promises';
import type { Read, TimeBound } from '../analysis/footprint.ts';
import type { OpenSession } from '../guard/session.ts';
import { quoteIdentifier, quoteString } from '../sql/quote.ts';
import { type Extent, extentOf, isNull, type KeyValues, readGroups, shapeOf, spanIn } from './extent.ts';
import type { Timeline } from './timelines.ts';

/** Instances that fall due within this time share a query. */
const GATHER_MS = 20;
const TIMEOUT_MS = 2000;
/** ClickHouse refuses a parameter of more than 131,072 bytes. */
const MOST_KEY_BYTES = 100_000;

interface Question {
  readonly keys: Set<string>;
  bytes: number;
  readonly answer: Promise<Extent | undefined>;
}

/** Finds when a moving bound next passes one of an instance's rows. */
export class Crossings {
  readonly #gathering = new Map<string, Question>();

  constructor(private readonly open: OpenSession) {}

  /**
   * The first step of the timeline after the one at `from` at which a row with these values crosses the bound.
   * It is never, if there is none. Undefined if that cannot be found out.
   */
  async next(
    read: Read,
    bound: TimeBound,
    { values, startsMs }: Timeline,
    from: number,
    keys: KeyValues,
  ): Promise<number | undefined> {
    // With `>` or `<=`, a row crosses as the bound reaches it. Otherwise it does once the bound is past it.
    const crossesOnArrival = bound.isLower === bound.isStrict;
    const [first, last] = [values[from] as number, Math.max(...values)];
    if (!(first >= 0 && last < 2 ** 32 - 1)) return undefined;
    const time = quoteIdentifier(read.time?.column ?? '');
    const where = `${time} >= toDateTime(${Math.floor(first)}) AND ${time} <= toDateTime(${Math.ceil(last)})
      ${crossesOnArrival && Number.isInteger(first) ? `AND ${time} != toDateTime(${first})` : ''}`;
    const extent = await this.#ask(read, where, keys[0]);
    if (!extent) return undefined;
    const row = spanIn(extent, keys)?.from ?? Number.POSITIVE_INFINITY;
    // A bound that goes back, as when summer time ends, meets rows that were not asked about.
    const step = values.findIndex(
      (value, at) =>
        at > from &&
        (value > row || (crossesOnArrival && value === row) || value < (values[at - 1] as number)),
    );
    return startsMs[step] ?? Number.POSITIVE_INFINITY;
  }

  #ask(read: Read, where: string, values: readonly string[] | undefined): Promise<Extent | undefined> {
    const literals = values?.some(isNull) ? undefined : values?.map(quoteString);
    const bytes = Buffer.byteLength(String(literals));
    const id = JSON.stringify([shapeOf(read), where, literals === undefined]);
    let question = this.#gathering.get(id);
    if (!question || question.bytes + bytes > MOST_KEY_BYTES) {
      const keys = new Set<string>();
      const answer = sleep(GATHER_MS).then(() => {
        if (this.#gathering.get(id)?.keys === keys) this.#gathering.delete(id);
        return this.#read(read, where, literals && keys).catch(() => undefined);
      });
      question = { keys, bytes: 0, answer };
      this.#gathering.set(id, question);
    }
    question.bytes += bytes + 1;
    for (const literal of literals ?? []) question.keys.add(literal);
    return question.answer;
  }

  async #read(read: Read, where: string, keys: ReadonlySet<string> | undefined): Promise<Extent | undefined> {
    const session = this.open({ view: 'clock', established: true, signal: AbortSignal.timeout(TIMEOUT_MS) });
    const column = quoteIdentifier(read.keys[0]?.column ?? '');
    const [groups] = await readGroups(session, [read], {
      where: keys ? `${where} AND ${column} IN {keys:Array(String)}` : where,
      params: keys && { keys: `[${[...keys]}]` },
      label: "''",
    });
    return groups && !session.mayLag ? extentOf([...groups.values()].flat()) : undefined;
  }
}
