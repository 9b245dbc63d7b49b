import type { Constant } from '../analysis/clock.ts';
import type { Read } from '../analysis/footprint.ts';
import { defaultEveryMs, type Sources } from '../analysis/sources.ts';
import type { Definition, Pace } from '../catalog/definitions.ts';
import { Timelines } from '../changes/timelines.ts';
import type { Database, Params } from '../clickhouse/database.ts';
import { explainIncremental } from '../loaders/incremental/incremental.ts';
import { withDots } from '../plans/parameters.ts';
import type { QueryPlan, Varied, ViewPlan } from '../plans/plan.ts';
import type { Plans } from '../plans/plan-catalog.ts';
import { formatDuration } from '../units.ts';

/** A value that changes this often in an hour does so about each second. */
const EACH_SECOND_STEPS = 1000;

type Section = [name: string, text: string];
type Fact = readonly [label: string, text: string];

/** What the gateway will do for each field, as `check` prints it, by the field's name. */
export async function describePlans(database: Database, plans: Plans): Promise<Section[]> {
  const timelines = new Timelines(database);
  const views: Section[] = [];
  for (const view of plans.views) {
    const clock: Fact = [
      'clock',
      await describeClock(timelines, view.definition, view.followed, view.sampleParams),
    ];
    const refresh: Fact = ['refresh', await explainIncremental(database, view)];
    const sources = sourceFacts(view.variants.checked.map(({ followed }) => followed));
    views.push(section('view', view, [...sources, clock, ...viewFacts(view), refresh]));
  }
  for (const board of plans.boards) {
    const [name, ...texts] = section('board', board, [
      ['panels', [...board.panels.keys()].join(', ')],
      throttleFact(board.definition),
    ]);
    for (const panel of board.panels.values()) {
      const clock = await describeClock(timelines, board.definition, panel.sources, panel.sampleParams);
      const refresh: Fact = ['refresh', await explainIncremental(database, panel)];
      texts.push(section('panel', panel, [...ownSourceFacts(panel), ['clock', clock], refresh])[1]);
    }
    views.push([name, texts.join('\n\n')]);
  }
  const feeds = plans.feeds.map((feed) =>
    section('feed', feed, [
      ...ownSourceFacts(feed),
      ['cursor', feed.keyColumns.join(', ')],
      ['grace', formatDuration(feed.definition.graceMs)],
    ]),
  );
  const lookups = [...plans.lookups.values()].map((lookup) =>
    section('lookup', lookup, [
      ...ownSourceFacts(lookup).filter(([label]) => label !== 'rows'),
      ['matches', `${lookup.definition.from} with ${lookup.keyColumns[0]}`],
    ]),
  );
  const inserts = plans.inserts.map((insert) =>
    section('insert', insert, [['writes', insert.definition.table]]),
  );
  return [...views, ...feeds, ...lookups, ...inserts];
}

function section(kind: string, { definition }: { definition: Definition }, facts: readonly Fact[]): Section {
  const { name, place } = definition;
  const lines = facts.map(([label, text]) => `  ${label.padEnd(9)}${withDots(text)}`);
  return [name, [`${kind} ${name} (${place.file}:${place.line})`, ...lines].join('\n')];
}

function ownSourceFacts({ variants }: Varied<QueryPlan>): Fact[] {
  return sourceFacts(variants.checked.map(({ sources }) => sources));
}

/** What any of a field's statements reads. */
function sourceFacts(all: readonly Sources[]): Fact[] {
  const tables = new Set(all.flatMap((sources) => sources.tables).sort());
  const polled = all.flatMap((sources) => sources.polled).map(({ source, reason }) => `${source}: ${reason}`);
  const rows = all.flatMap(({ footprint }) =>
    typeof footprint === 'string' ? `all, as ${footprint}` : footprint.reads.map(describeRead),
  );
  return [
    ['follows', [...tables].join(', ') || 'no table'],
    ...[...new Set(polled)].map((text): Fact => ['polls', text]),
    ...[...new Set(rows)].map((text): Fact => ['rows', text]),
  ];
}

/** Which new rows cause a refresh. */
function describeRead({ table, lookup, keys, time, whyAll }: Read): string {
  if (whyAll) return `${table}: all, as ${whyAll}.`;
  const filters = time?.bounds.filter(({ isFilter }) => isFilter) ?? [];
  const sides = [...new Set(filters.map(({ isLower }) => (isLower ? 'lower' : 'upper')))].sort();
  const conditions = [
    ...keys.map(
      ({ column, parameter }) => `${column} matches ${lookup ? `what ${lookup} looks up` : `{${parameter}}`}`,
    ),
    ...(time && sides.length > 0 ? [`${time.column} meets its ${sides.join(' and ')} bound`] : []),
  ];
  return `${table}: only where ${conditions.join(' and ')}`;
}

async function describeStep(timelines: Timelines, constant: Constant, params: Params): Promise<string> {
  const steps = (await timelines.of(constant, params, false))?.values.length ?? 0;
  if (steps < EACH_SECOND_STEPS) return `when ${constant.label} changes`;
  return `every 1s, as ${constant.label} keeps changing. Round it, as toStartOfMinute() does`;
}

async function describeClock(
  timelines: Timelines,
  definition: Pace,
  followed: Sources,
  sampleParams: Params,
): Promise<string> {
  if (definition.everyMs !== undefined) return `every ${formatDuration(definition.everyMs)}`;
  const { footprint, readsClock } = followed;
  const everyMs = defaultEveryMs(followed);
  const every = Number.isFinite(everyMs) && `every ${formatDuration(everyMs)}`;
  if (typeof footprint === 'string' || !footprint.clock)
    return `${every}${readsClock ? ', as the SQL reads the time' : ''}`;
  const sliding = footprint.reads.filter(({ time }) => time?.bounds.some(({ isSliding }) => isSliding));
  const reasons = [
    ...(await Promise.all(footprint.clock.map((one) => describeStep(timelines, one, sampleParams)))),
    ...sliding.map(({ time }) => `when a row's ${time?.column} crosses a bound`),
    every && `${every}, as ${footprint.inexact}`,
  ];
  return [...new Set(reasons.filter(Boolean))].join('; ') || 'none';
}

function throttleFact({ throttleMs }: Pace): Fact {
  return ['throttle', throttleMs > 0 ? formatDuration(throttleMs) : 'none'];
}

function viewFacts(view: ViewPlan): Fact[] {
  const { batchBy, key } = view.definition;
  return [
    throttleFact(view.definition),
    ['batching', batchBy ? `by ${batchBy}, on the column ${view.keyColumns[0]}` : 'none'],
    ['diffs', key ? `by ${key.join(', ')}` : 'none'],
  ];
}
