import { withClockAt } from '../../analysis/clock.ts';
import type { Call } from '../../analysis/tree.ts';
import type { Statement } from '../../clickhouse/database.ts';
import { quoteString } from '../../sql/quote.ts';
import type { Named } from './open-views.ts';
import { sqlOf } from './print-query.ts';
import type { SlidingWindow } from './sliding-window.ts';

/** All statements of one refresh read the clock from this parameter, so that they agree on the time. */
export const NOW_PARAMETER = 'livehouse_now';

export function pinClock(sql: string): string {
  return withClockAt(`{${NOW_PARAMETER}:DateTime64(6)}`, sql);
}

/** How a table's rows become states. */
export interface PartialStage {
  readonly from: string;
  /** The table's `_part`, as SQL. */
  readonly part: string;
  /** The conditions, but for those of the window. */
  readonly filters: readonly string[];
  readonly keys: readonly string[];
  readonly aggregates: readonly Call[];
  readonly window: SlidingWindow | undefined;
}

/** One aggregation of one table's rows, for which states are kept. */
export interface Step extends PartialStage {
  /** Its position among the steps of a query. */
  readonly id: number;
  readonly table: Named;
  /** What its rows are joined to or filtered by. States hold only while these have the same parts. */
  readonly others: readonly Named[];
  /** Constants such as `today()`. States hold only while these keep their values. */
  readonly steady: readonly string[];
  /** The columns of the states: `__set`, `__bucket`, each `__keyN` and each `__stateN`. */
  readonly structure: string;
  /** If it keeps only the rows of a batch's values: the same condition on its states. */
  readonly batchFilter: string | undefined;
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

/** For a sliding window: the rows outside its whole buckets are read again, from the parts that `parts` keeps. */
export interface Edges extends Span {
  readonly parts: string;
}

/** A step's states at one moment: a subquery that gives them, and the table that must be sent with it. */
export interface StepRows {
  readonly sql: string;
  readonly table: NonNullable<Statement['externalTables']>[number];
}

/** Stands for a step's states in a template. SQL that ClickHouse has formatted has no such character of its own. */
export function placeholderOf({ id }: Pick<Step, 'id'>): string {
  return `(\0${id}\0)`;
}

/** `rows` are in the order of the steps. */
export function filled(template: string, rows: readonly StepRows[]): string {
  return template.replace(/\0(\d+)\0/g, (_, id) => (rows[id] as StepRows).sql);
}

/** An aggregate that gives its state for its rows, such as `quantileState(0.9)(x)`. */
function stateOf(call: Call): string {
  const name = /Merge(If)?$/.test(call.name)
    ? call.name.replace(/Merge(?=(If)?$)/, 'MergeState')
    : `${call.name}State`;
  return applied(name, call, call.args.map(sqlOf).join(', '));
}

/** The aggregate at a position, over its states. */
export function mergedOf(call: Call, at: number, combinator: 'Merge' | 'MergeState' = 'Merge'): string {
  return applied(call.name.replace(/Merge(If)?$/, '') + combinator, call, `__state${at}`);
}

function applied(name: string, { parameters }: Call, args: string): string {
  return `${name}${parameters.length > 0 ? `(${parameters.map(sqlOf).join(', ')})` : ''}(${args})`;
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
    ...aggregates.map((call, at) => `${stateOf(call)} AS __state${at}`),
  ];
  return pinClock(`SELECT ${columns.join(', ')} FROM ${stage.from}
    WHERE ${[...stage.filters, ...conditions].join(' AND ') || 1}
    GROUP BY ${['__set', '__bucket', ...keyColumnsOf(stage)].join()}`);
}

/** Merges several sets' states into one set's, leaving out the buckets that the window has left behind. */
export function foldStatement(
  step: Step,
  sets: readonly States[],
  tag: number,
  fromSeconds: number,
): Statement {
  const grouping = ['__bucket', ...keyColumnsOf(step)];
  const states = step.aggregates.map((call, at) => `${mergedOf(call, at, 'MergeState')} AS __state${at}`);
  const { sql, table } = keptRows(step, sets, { fromSeconds, untilSeconds: Number.POSITIVE_INFINITY });
  return {
    sql: pinClock(
      `SELECT ${[`toUInt32(${tag}) AS __set`, ...grouping, ...states].join()} FROM (${sql}) GROUP BY ${grouping.join()}`,
    ),
    externalTables: [table],
  };
}

/** All the states that a step's result is merged from. */
export function stepRowsOf(step: Step, sets: readonly States[], edges?: Edges): StepRows {
  const { window, batchFilter } = step;
  const { sql, table } = keptRows(step, sets, edges);
  const sources = [batchFilter ? `${sql} AND ${batchFilter}` : sql];
  if (window && edges) {
    const isInside = within(edges, (seconds) => timeAt(window, seconds), window.time);
    sources.push(partialSql(step, '0', [...window.conditions, `NOT (${isInside})`, edges.parts]));
  }
  return { sql: sources.join(' UNION ALL '), table };
}

function keptRows(
  { id, window, structure }: Step,
  sets: readonly States[],
  span: Span | undefined,
): StepRows {
  const name = `livehouse_states_${id}`;
  const isInside = window && span ? within(span, (seconds) => seconds / window.bucketSeconds, '__bucket') : 1;
  return {
    sql: `SELECT * FROM ${name} WHERE has([${sets.map(({ tag }) => tag)}], __set) AND ${isInside}`,
    table: { name, structure, data: Buffer.concat([...new Set(sets.map(({ data }) => data))]) },
  };
}

function within(span: Span, spell: (seconds: number) => string | number, value: string): string {
  const limits = [['>=', span.fromSeconds] as const, ['<', span.untilSeconds] as const];
  const finite = limits.filter(([, seconds]) => Number.isFinite(seconds));
  return finite.map(([operator, seconds]) => `${value} ${operator} ${spell(seconds)}`).join(' AND ') || '1';
}

export function keyColumnsOf({ keys }: PartialStage): string[] {
  return keys.map((_, at) => `__key${at}`);
}
