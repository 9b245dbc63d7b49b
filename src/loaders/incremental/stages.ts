import { withClockAt } from '../../analysis/clock.ts';
import { print } from '../../analysis/print.ts';
import type { Call } from '../../analysis/tree.ts';
import type { Statement } from '../../clickhouse/database.ts';
import { quoteString } from '../../sql/quote.ts';
import type { SlidingWindow } from './sliding-window.ts';

/** All statements of one refresh read the clock from this parameter, so that they agree on the time. */
export const NOW_PARAMETER = 'livehouse_now';

export function pinClock(sql: string): string {
  return withClockAt(`{${NOW_PARAMETER}:DateTime64(6)}`, sql);
}

/** The stage that turns a table's rows into states. */
interface PartialStage {
  readonly from: string;
  /** The query's conditions, but for those of the window. */
  readonly filters: readonly string[];
  readonly keys: readonly string[];
  readonly aggregates: readonly Call[];
  readonly window: SlidingWindow | undefined;
}

/** The clauses that turn merged states into the result, as SQL. */
export interface FinalStage {
  readonly select: string;
  readonly havingAndOrder: string;
  readonly limits: string;
}

export interface Stages extends PartialStage {
  /** The columns of the states: `__set`, `__bucket`, each `__keyN` and each `__stateN`. */
  readonly structure: string;
  readonly final: FinalStage;
}

/** The states of one set of parts. Several sets may share their `data`, in which the `tag` marks their rows. */
export interface States {
  readonly tag: number;
  readonly data: Buffer;
}

/** The whole buckets within a sliding window, in epoch seconds. An open end is infinite. */
export interface Span {
  readonly fromSeconds: number;
  readonly untilSeconds: number;
}

/** An aggregate with a combinator, such as `quantileState(0.9)(x)`. */
export function combine(
  call: Call,
  combinator: string,
  args = call.args.map((arg) => print(arg)).join(', '),
): string {
  const parameters = call.parameters.map((parameter) => print(parameter)).join(', ');
  return `${call.name}${combinator}${parameters && `(${parameters})`}(${args})`;
}

/**
 * A second as a value of the window's own type. With a DateTime bound on a DateTime64 key, ClickHouse's index
 * skips granules that hold matching rows.
 */
export function timeAt({ type }: SlidingWindow, seconds: number): string {
  return `CAST(toDateTime(${seconds}), ${quoteString(type)})`;
}

/** Aggregates the rows that meet the conditions into states, tagged by the expression `tag`. */
export function partialSql(stage: PartialStage, tag: string, conditions: readonly string[]): string {
  const { window, keys, aggregates } = stage;
  const columns = [
    `toUInt32(${tag}) AS __set`,
    `${window ? `intDiv(toInt64(${window.time}), ${window.bucketSeconds})` : '0'} AS __bucket`,
    ...keys.map((key, at) => `${key} AS __key${at}`),
    ...aggregates.map((call, at) => `${combine(call, 'State')} AS __state${at}`),
  ];
  return pinClock(`SELECT ${columns.join(', ')} FROM ${stage.from}
    WHERE ${[...stage.filters, ...conditions].join(' AND ') || 1}
    GROUP BY ${['__set', '__bucket', ...keyColumns(stage)].join()}`);
}

/** Merges several sets' states into one set's, leaving out the buckets that the window has left behind. */
export function foldStatement(
  stages: Stages,
  sets: readonly States[],
  tag: number,
  fromSeconds: number,
): Statement {
  const grouping = ['__bucket', ...keyColumns(stages)];
  const states = stages.aggregates.map(
    (call, at) => `${combine(call, 'MergeState', `__state${at}`)} AS __state${at}`,
  );
  const kept = keptSql(stages, sets, { fromSeconds, untilSeconds: Number.POSITIVE_INFINITY });
  return {
    sql: pinClock(
      `SELECT ${[`toUInt32(${tag}) AS __set`, ...grouping, ...states].join()} FROM (${kept}) GROUP BY ${grouping.join()}`,
    ),
    externalTables: upload(stages, sets),
  };
}

/** For a sliding window: the rows outside its whole buckets are read again, from the parts that `parts` keeps. */
export interface Edges extends Span {
  readonly parts: string;
}

/** The query's result, from states. */
export function mergeStatement(stages: Stages, sets: readonly States[], edges: Edges | undefined): Statement {
  const { window, final, keys } = stages;
  const sources = [keptSql(stages, sets, edges)];
  if (window && edges) {
    const isInside = within(edges, (seconds) => timeAt(window, seconds), window.time);
    sources.push(partialSql(stages, '0', [...window.conditions, `NOT (${isInside})`, edges.parts]));
  }
  const groupBy = keys.length > 0 ? `GROUP BY ${keyColumns(stages).join()}` : '';
  return {
    sql: pinClock(
      `${final.select} FROM (${sources.join(' UNION ALL ')}) ${groupBy} ${final.havingAndOrder} ${final.limits}`,
    ),
    externalTables: upload(stages, sets),
  };
}

function keptSql({ window }: Stages, sets: readonly States[], span: Span | undefined): string {
  const isInside = window && span ? within(span, (seconds) => seconds / window.bucketSeconds, '__bucket') : 1;
  return `SELECT * FROM livehouse_states WHERE has([${sets.map(({ tag }) => tag)}], __set) AND ${isInside}`;
}

function within(span: Span, spell: (seconds: number) => string | number, value: string): string {
  const limits = [['>=', span.fromSeconds] as const, ['<', span.untilSeconds] as const];
  const finite = limits.filter(([, seconds]) => Number.isFinite(seconds));
  return finite.map(([operator, seconds]) => `${value} ${operator} ${spell(seconds)}`).join(' AND ') || '1';
}

function keyColumns({ keys }: PartialStage): string[] {
  return keys.map((_, at) => `__key${at}`);
}

function upload({ structure }: Stages, sets: readonly States[]): Statement['externalTables'] {
  const data = Buffer.concat([...new Set(sets.map((set) => set.data))]);
  return [{ name: 'livehouse_states', structure, data }];
}
