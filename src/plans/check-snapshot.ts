import { conditionOf } from '../analysis/conditions.ts';
import { isHarmless } from '../analysis/settings.ts';
import type { Query } from '../analysis/tree.ts';
import { callsOf, childrenOf, findAll, nodesOf } from '../analysis/walk.ts';
import type { BoardDefinition, ViewDefinition } from '../catalog/definitions.ts';
import { placeAt } from '../catalog/written.ts';
import { isFault } from '../clickhouse/failures.ts';
import { findPhrase, tokenize } from '../sql/tokens.ts';
import type { SelectedBoard } from './plan.ts';
import type { Planned } from './plan-query.ts';
import type { Planning } from './planning.ts';

// A board's panels run as one statement. ClickHouse gives all reads of a MergeTree table in it the same parts, unless
// the table is read on other servers or as another user, or a count is taken from the table's own total.

const SHARED = 'enable_shared_storage_snapshot_in_query';
const TRIVIAL_COUNT = 'optimize_trivial_count_query';
const NEEDED = { [SHARED]: 1, allow_experimental_parallel_reading_from_replicas: 0, [TRIVIAL_COUNT]: 0 };
const ALTERS_RESULTS = /^(final|join_use_nulls|prefer_column_name_to_alias|do_not_merge_across_\w+)$/;

type Settings = SelectedBoard['settings'];

/** Gives those of the settings for one snapshot that this user can have, and reports any that no board can do without. */
export async function checkSnapshots(
  { lineage, report }: Planning,
  { name, place }: BoardDefinition,
): Promise<Settings> {
  const settings: Record<string, number> = {};
  for (const [setting, value] of Object.entries(NEEDED)) {
    // Even a `readonly=1` user may send a setting's present value.
    const refusal = await lineage.once(`setting ${setting}`, (database) =>
      database.rows({ sql: 'SELECT 1', settings: { [setting]: value } }).then(
        () => undefined,
        (error) => (isFault(error, 'statement') ? error : Promise.reject(error)),
      ),
    );
    if (!refusal) settings[setting] = value;
    else if (setting !== TRIVIAL_COUNT) {
      const isUnknown = /UNKNOWN_SETTING/.test(refusal.detail);
      report({
        place,
        message: `${name}: ClickHouse cannot give all panels one snapshot without ${setting} = ${value}.`,
        mend: isUnknown ? 'A board needs ClickHouse 25.6 or later.' : inProfile(setting, value),
      });
    }
  }
  return settings;
}

function inProfile(setting: string, value: number): string {
  return `Put ${setting} = ${value} in this user's profile, or let the user change it, as readonly = 2 does.`;
}

/** Reports what could make a panel see other rows than the others. */
export function checkPanel(
  { plan, tree }: Planned<ViewDefinition>,
  settings: Settings,
  { lineage, report }: Planning,
): void {
  const { definition } = plan;
  const refuse = (message: string, mend: string, offset = 0): void =>
    report({ place: placeAt(definition, offset), message: `${definition.name}: ${message}`, mend });
  const APART = 'Make it a view of its own.';

  for (const { within, reason } of findAll('unknown', [tree]))
    refuse(`in ${within}, ${reason}, so it may not share the board's snapshot.`, APART);
  const remote = [
    ...findAll('table', [tree]).filter(({ definition: table }) => table?.engine === 'Distributed'),
    ...findAll('opaque', [tree]).filter(({ name }) => /^(remote|cluster)/.test(name)),
  ];
  for (const { name } of remote)
    refuse(
      `${name} reads other servers, which take a snapshot for each panel.`,
      `Read a local table. Or: ${APART}`,
    );
  for (const { name } of [...findAll('view', [tree]), ...findAll('table', [tree])]) {
    const tokens = tokenize(lineage.find(name)?.create ?? '');
    if (['DEFINER', 'NONE'].some((whose) => findPhrase(tokens, `SQL SECURITY ${whose}`).length > 0))
      refuse(
        `${name} has an SQL SECURITY of its own, and so takes its own snapshot.`,
        'Read its tables, or give it SQL SECURITY INVOKER.',
      );
  }
  for (const statement of findAll('statement', [tree])) {
    for (const { name, offset } of statement.settings) {
      const isOwn = statement === tree;
      if (ALTERS_RESULTS.test(name) && findAll('query', [statement]).some(hasSubqueryAsValue))
        refuse(
          `ClickHouse shares a subquery's value among panels, whether or not they have the setting ${name}.`,
          `Move the subquery to FROM, or the setting to the user's profile.`,
          isOwn ? offset : 0,
        );
      // The zone of a session holds for a whole statement.
      if (isOwn ? !isHarmless(name) || name === 'session_timezone' : name in NEEDED)
        refuse(
          `the setting ${name} cannot hold for one panel alone.`,
          "Move it to the user's profile.",
          isOwn ? offset : 0,
        );
    }
  }
  if (!(TRIVIAL_COUNT in settings) && findAll('query', [tree]).some(mayCountTrivially)) {
    const message =
      "ClickHouse may take this count from the table's total, and not from the board's snapshot.";
    refuse(message, inProfile(TRIVIAL_COUNT, 0));
  }
}

function hasSubqueryAsValue(query: Query): boolean {
  return nodesOf(childrenOf(query).filter((child) => child !== query.from)).some(
    ({ kind }) => kind === 'query',
  );
}

/** It also turns `sum(1)` into a count, and drops a filter that it finds to be always true. */
function mayCountTrivially(query: Query): boolean {
  const counts = callsOf(query).some(
    ({ role, name, args }) =>
      role === 'aggregate' && (name === 'count' || (name === 'sum' && findAll('column', args).length === 0)),
  );
  const isOnColumn = (condition: Query['where'][number]): boolean =>
    condition.kind === 'call' &&
    /^(equals|in|(greater|less)(OrEquals)?)$/.test(condition.name) &&
    condition.args[0]?.kind === 'column';
  const isFiltered = [...query.prewhere, ...query.where].some((one) => conditionOf(one) || isOnColumn(one));
  return (
    counts && query.groupBy.length === 0 && !isFiltered && /^(table|view|generated)$/.test(query.from.kind)
  );
}
