import { setTimeout as sleep } from 'node:timers/promises';
import type { Read, TimeBound } from '../analysis/footprint.ts';
import type { OpenSession } from '../guard/session.ts';
import { quoteIdentifier, quoteString } from '../sql/quote.ts';
import { type Extent, extentOf, groupsIn, isNull, type KeyValues, readGroups, shapeOf } from './extent.ts';
import type { Timeline } from './timelines.ts';

/** Instances that fall due within this time share a query. So do all that come while one runs. */
const GATHER_MS = 20;
/** Until it is answered, an instance counts as fresh. */
const TIMEOUT_MS = 2000;
/** ClickHouse refuses a parameter of more than 131,072 bytes. */
const MOST_KEY_BYTES = 100_000;

/** Which rows some instances have between their bound, wherever it stood for each, and the end of its timeline. */
interface Question {
  /** Undefined stands for all. */
  readonly keys: Set<string> | undefined;
  bytes: number;
  /** The least and the greatest of those bounds. */
  earliest: number;
  latest: number;
  readonly last: number;
}

/** One read of one instance, from the step of the timeline at `from` on. */
export interface Asking {
  readonly read: Read;
  readonly bound: TimeBound;
  readonly timeline: Timeline;
  readonly from: number;
  readonly keys: KeyValues;
}

/** Finds when a moving bound next passes one of an instance's rows. All views share its queries. */
export class Crossings {
  readonly #gathering = new Map<string, { question: Question; answer: Promise<Extent | undefined> }>();
  readonly #running = new Map<string, Promise<unknown>>();

  /** When the first later step comes at which a row crosses. It may be never. Undefined if that cannot be found out. */
  async next(open: OpenSession, { read, bound, timeline, from, keys }: Asking): Promise<number | undefined> {
    const { values, startsMs, greatest } = timeline;
    const first = values[from] as number;
    if (!(first >= 0 && greatest < 2 ** 32 - 2)) return undefined;
    const extent = await this.#ask(open, read, [first, greatest], keys[0]);
    if (!extent) return undefined;
    // With `>` or `<=`, a row crosses as the bound reaches it. Otherwise it does once the bound is past it.
    const crossesOnArrival = bound.isLower === bound.isStrict;
    const row = groupsIn(extent, keys)
      .filter(({ to }) => to > first || (to === first && !crossesOnArrival))
      .reduce((earliest, group) => Math.min(earliest, group.from), Number.POSITIVE_INFINITY);
    // A bound that goes back, as when summer time ends, meets rows that were not asked about.
    const step = values.findIndex(
      (value, at) =>
        at > from &&
        (value > row || (crossesOnArrival && value === row) || value < (values[at - 1] as number)),
    );
    return startsMs[step] ?? Number.POSITIVE_INFINITY;
  }

  #ask(
    open: OpenSession,
    read: Read,
    [first, last]: [number, number],
    values: readonly string[] | undefined,
  ): Promise<Extent | undefined> {
    const literals = values?.some(isNull) ? undefined : values?.map(quoteString);
    const bytes = Buffer.byteLength(String(literals)) + 1;
    const id = JSON.stringify([shapeOf(read), last, literals === undefined]);
    let gathering = this.#gathering.get(id);
    if (!gathering || gathering.question.bytes + bytes > MOST_KEY_BYTES) {
      const question = {
        keys: literals && new Set<string>(),
        bytes: 0,
        earliest: first,
        latest: first,
        last,
      };
      gathering = { question, answer: this.#answer(id, question, () => readRows(open, read, question)) };
      this.#gathering.set(id, gathering);
    }
    const { question, answer } = gathering;
    question.earliest = Math.min(question.earliest, first);
    question.latest = Math.max(question.latest, first);
    if (literals?.some((literal) => !question.keys?.has(literal))) question.bytes += bytes;
    for (const literal of literals ?? []) question.keys?.add(literal);
    return answer;
  }

  async #answer(
    id: string,
    question: Question,
    read: () => Promise<Extent | undefined>,
  ): Promise<Extent | undefined> {
    await Promise.all([sleep(GATHER_MS), this.#running.get(id)]);
    if (this.#gathering.get(id)?.question === question) this.#gathering.delete(id);
    const answer = read().catch(() => undefined);
    this.#running.set(id, answer);
    await answer;
    if (this.#running.get(id) === answer) this.#running.delete(id);
    return answer;
  }
}

/** Each second in which some instance's bound stood has groups of its own. All later rows of a key make one. */
async function readRows(
  open: OpenSession,
  read: Read,
  { keys, earliest, latest, last }: Question,
): Promise<Extent | undefined> {
  const session = open({ view: 'clock', established: true, signal: AbortSignal.timeout(TIMEOUT_MS) });
  const [time, column] = [read.time?.column, read.keys[0]?.column].map((name) => quoteIdentifier(name ?? ''));
  const where = `${time} >= toDateTime(${Math.floor(earliest)}) AND ${time} <= toDateTime(${Math.ceil(last)})`;
  const [groups] = await readGroups(session, [read], {
    where: keys ? `${where} AND ${column} IN {keys:Array(String)}` : where,
    params: keys && { keys: `[${[...keys]}]` },
    label: `least(toUInt32(${time}), ${Math.floor(latest) + 1})`,
  });
  return groups && !session.mayLag ? extentOf([...groups.values()].flat()) : undefined;
}
