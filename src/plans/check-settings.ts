import type { Setting } from '../analysis/settings.ts';
import type { Tree } from '../analysis/tree.ts';
import { findAll } from '../analysis/walk.ts';
import type { SqlDefinition } from '../catalog/definitions.ts';
import type { Report } from '../catalog/problems.ts';
import { placeOfLine } from '../catalog/written.ts';
import { OVERRULED_SETTINGS } from '../clickhouse/profile.ts';
import { linesBefore } from '../sql/tokens.ts';

/** The only value that each may have. With another, a result can be partial or old and not say so. */
const SAFE_VALUES = new Map<string, string | number>(
  Object.entries({
    ...OVERRULED_SETTINGS,
    apply_deleted_mask: 1,
    apply_patch_parts: 1,
    use_skip_indexes_if_final_exact_mode: 1,
    partial_result_on_first_cancel: 0,
    parallel_replicas_count: 0,
    parallel_replica_offset: 0,
    ignore_cold_parts_seconds: 0,
    iceberg_metadata_staleness_ms: 0,
    // It could set any of the others.
    profile: '',
  }),
);

/** A SETTINGS clause wins over what the gateway sends with a query. Reports unsafe ones, in views too, and says if all are safe. */
export function checkSettings(definition: SqlDefinition, tree: Tree, report: Report): boolean {
  const views = new Map(findAll('view', [tree]).map(({ name, body }) => [name, body]));
  const unsafe = [[undefined, tree] as const, ...views].flatMap(([view, { statement, settings }]) =>
    settings.filter(isUnsafe).map(({ name, value, offset }) => {
      const instead = /^(limit|offset)$/.test(name) ? ` Write ${name.toUpperCase()} instead.` : '';
      return {
        place: placeOfLine(definition, view ? 0 : linesBefore(statement.sql, offset)),
        message: `${definition.name}: with the setting ${name} = ${value}, a result could be partial or old and not say so.`,
        mend: `Remove it from ${view ? `the view ${view}` : 'the SQL'}.${instead}`,
      };
    }),
  );
  for (const problem of unsafe) report(problem);
  return unsafe.length === 0;
}

function isUnsafe({ name, value }: Setting): boolean {
  const safe = SAFE_VALUES.get(name) ?? (name.includes('_overflow_mode') ? 'throw' : value);
  return value !== String(safe);
}
