import type { Sources } from '../analysis/sources.ts';
import type { Definition } from '../catalog/definitions.ts';
import type { Database } from '../clickhouse/database.ts';
import { explainIncremental } from '../loaders/incremental/incremental.ts';
import type { ViewPlan } from '../plans/plan.ts';
import type { Plans } from '../plans/plan-catalog.ts';
import { formatDuration } from '../units.ts';

type Fact = readonly [label: string, text: string];

/** What the gateway will do for each field, as `check` prints it. */
export async function describePlans(database: Database, plans: Plans): Promise<string> {
  const views: string[] = [];
  for (const view of plans.views) {
    const refresh: Fact = ['refresh', await explainIncremental(database, view)];
    views.push(section('view', view, [...sourceFacts(view.followed), ...viewFacts(view), refresh]));
  }
  const feeds = plans.feeds.map((feed) =>
    section('feed', feed, [
      ...sourceFacts(feed.sources),
      ['cursor', feed.keyColumns.join(', ')],
      ['grace', formatDuration(feed.definition.graceMs)],
    ]),
  );
  const lookups = [...plans.lookups.values()].map((lookup) =>
    section('lookup', lookup, [
      ...sourceFacts(lookup.sources),
      ['matches', `${lookup.definition.from} with ${lookup.keyColumns[0]}`],
    ]),
  );
  const inserts = plans.inserts.map((insert) =>
    section('insert', insert, [['writes', insert.definition.table]]),
  );
  return [...views, ...feeds, ...lookups, ...inserts].join('\n\n');
}

function section(kind: string, { definition }: { definition: Definition }, facts: readonly Fact[]): string {
  const { name, place } = definition;
  const lines = facts.map(([label, text]) => `  ${label.padEnd(9)}${text}`);
  return [`${kind} ${name} (${place.file}:${place.line})`, ...lines].join('\n');
}

function sourceFacts({ tables, polled }: Sources): Fact[] {
  return [
    ['follows', tables.join(', ') || 'no table'],
    ...polled.map(({ source, reason }): Fact => ['polls', `${source}: ${reason}`]),
  ];
}

function viewFacts({ definition, everyMs, followed, keyColumns }: ViewPlan): Fact[] {
  const { batchBy, key, throttleMs } = definition;
  const why = definition.everyMs === undefined && followed.readsClock ? ', as the SQL reads the time' : '';
  return [
    ['clock', `every ${formatDuration(everyMs)}${why}`],
    ['throttle', throttleMs > 0 ? formatDuration(throttleMs) : 'none'],
    ['batching', batchBy ? `by ${batchBy}, on the column ${keyColumns[0]}` : 'none'],
    ['diffs', key ? `by ${key.join(', ')}` : 'none'],
  ];
}
