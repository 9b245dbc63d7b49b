import type { Traced } from '../analysis/sources.ts';
import type { BoardDefinition } from '../catalog/definitions.ts';
import { spell } from '../catalog/fragments.ts';
import { writtenFrom } from '../catalog/written.ts';
import type { Params, Statement } from '../clickhouse/database.ts';
import { ClientError } from '../errors.ts';
import { checkAllUsed } from './arguments.ts';
import { checkPanel, checkSnapshots } from './check-snapshot.ts';
import type { BoardPlan, Lookups, PanelPlan, SelectedPanel, Varied } from './plan.ts';
import { planQuery } from './plan-query.ts';
import { keyOfLookups, orderMattersIn, statementsOfLookups, traceLater } from './plan-view.ts';
import type { Planning } from './planning.ts';
import { fingerprintOf, variantFingerprintOf } from './reach.ts';
import { planVariants } from './variants.ts';

/** In one operation, counting aliases with different arguments. */
const MOST_PANELS = 64;

export async function planBoard(
  planning: Planning,
  definition: BoardDefinition,
  lookups: Lookups,
): Promise<BoardPlan | undefined> {
  const { name, place } = definition;
  const settings = await checkSnapshots(planning, definition);
  const panels = new Map<string, Varied<PanelPlan>>();
  for (const panel of definition.panels) {
    const plan = await planVariants(planning, panel, undefined, async (within, variant) => {
      const planned = await planQuery(within, variant, { argument: 'batchBy', names: [] }, panel.tables);
      if (!planned) return undefined;
      checkPanel(planned, settings, within);
      return { ...planned.plan, orderMatters: orderMattersIn(planned) };
    });
    if (plan) panels.set(panel.field.name, plan);
  }
  if (panels.size < definition.panels.length) return undefined;
  checkAllUsed(
    definition,
    [...panels.values()].flatMap(({ variants }) => variants.used),
    planning.report,
  );
  const fingerprint = fingerprintOf(definition, planning.lookups, definition.panels);

  return {
    definition,
    fingerprint,
    panels,
    select(wanted, usedLookups) {
      // Sorted, so that operations which differ only in order and aliases share their refreshes.
      const ids = wanted.map(({ panel, params }) =>
        JSON.stringify([panel, panels.get(panel)?.variants.keyOf(params), params]),
      );
      const sorted = [...new Set(ids)].sort();
      if (sorted.length > MOST_PANELS)
        throw new ClientError(
          'BAD_USER_INPUT',
          `An operation may select at most ${MOST_PANELS} panels of ${name}.`,
        );
      const distinct = sorted.map((id) => wanted[ids.indexOf(id)] as (typeof wanted)[number]);
      const planOf = (panel: string): Varied<PanelPlan> => panels.get(panel) as Varied<PanelPlan>;
      const key = JSON.stringify([
        distinct.map(({ panel, params }) => [panel, planOf(panel).variants.keyOf(params)]),
        keyOfLookups(lookups, usedLookups),
      ]);
      return {
        positions: ids.map((id) => sorted.indexOf(id)),
        params: Object.assign({}, ...distinct.map(({ params }, at) => prefixed(prefixOf(at), params))),
        variation: {
          key,
          async plan() {
            const selected: SelectedPanel[] = [];
            const statements: Traced[] = [];
            for (const { panel, params } of distinct) {
              const plan = await planOf(panel).variants.planFor(params);
              const prefix = prefixOf(selected.length);
              const rename = (sql: string): string =>
                spell(writtenFrom(place, sql), new Map(), String, (own) => prefix + own).sql;
              const apart = ({ sql, params: own = {} }: Statement): Traced => ({
                sql: rename(sql),
                params: prefixed(prefix, own),
              });
              selected.push({ plan, prefix, sql: rename(plan.sql) });
              statements.push(...plan.sources.statements.map(apart));
            }
            statements.push(...(await statementsOfLookups(lookups, usedLookups)));
            return {
              definition,
              fingerprint: variantFingerprintOf(fingerprint, key),
              followed: await traceLater(planning, statements),
              orderMatters: selected.some(({ plan }) => plan.orderMatters),
              panels: selected,
              settings,
            };
          },
        },
      };
    },
  };
}

/** All panels go into one statement, where each has parameters of its own. */
function prefixOf(position: number): string {
  return `panel${position}$`;
}

function prefixed(prefix: string, params: Params): Params {
  return Object.fromEntries(Object.entries(params).map(([name, value]) => [prefix + name, value]));
}
