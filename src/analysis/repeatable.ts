import { familyOf, precisionOf } from './aggregates.ts';
import { print } from './print.ts';
import type { Query, Tree } from './tree.ts';
import { findAll } from './walk.ts';

/**
 * Whether two runs over the same rows must give the same rows, apart from their order and the last digits of floats.
 * Ties at a LIMIT, `any()` and estimates such as `quantile()` need not.
 */
export function isRepeatable(trees: readonly Tree[]): boolean {
  const roots = trees.map(({ root }) => root);
  return (
    findAll('call', trees).every(
      ({ role, name }) => role === 'ordinary' || (role === 'aggregate' && familyOf(name) !== undefined),
    ) &&
    findAll('join', trees).every(({ strictness }) => /^(ALL|ANTI)$/.test(strictness)) &&
    findAll('query', trees).every((query) => hasNoChance(query, roots.includes(query)))
  );
}

function hasNoChance({ columns, groupBy, having, orderBy, limit, limitBy }: Query, isLast: boolean): boolean {
  const isLimited = [limit.count, limit.offset, limitBy.count].some(Boolean);
  const sorted = orderBy.map(({ value }) => print(value));
  const values = columns.map(({ value }) => value);
  const hasNoTies = [groupBy, values].some(
    (keys) => keys.length > 0 && keys.every((key) => sorted.includes(print(key))),
  );
  // A float's last digits are harmless only where nothing is decided by them.
  const allowed = isLast && !isLimited ? ['exact', 'rounded'] : ['exact'];
  return (
    (!isLimited || hasNoTies) &&
    [...values, ...having, ...orderBy.map(({ value }) => value)].every((value) =>
      allowed.includes(precisionOf(value, 'type' in value ? value.type : '')),
    )
  );
}
