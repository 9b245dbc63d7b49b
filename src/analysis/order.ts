import { print, printColumn } from './print.ts';
import type { Source, Tree } from './tree.ts';
import { columnNamesOf, inputsOf, isAggregating } from './walk.ts';

/**
 * Whether the SQL sorts by something that the `shown` columns, given by position, do not hold. If it does not, the
 * same rows in another order can only be ties, or no order at all. In doubt it says true, which costs a message at worst.
 */
export function orderMatters({ root }: Tree, shown: readonly number[]): boolean {
  return sortsByHidden(root, shown);
}

function sortsByHidden(source: Source, shown: readonly number[]): boolean {
  if (source.kind === 'unknown') return true;
  if (source.kind === 'union' || source.kind === 'view')
    return inputsOf(source).some((input) => sortsByHidden(input, shown));
  if (source.kind !== 'query') return inputsOf(source).some((input) => sortsByHidden(input, []));
  const values = source.columns.flatMap(({ value }, at) => (shown.includes(at) ? print(value) : []));
  if (source.orderBy.length > 0) return source.orderBy.some(({ value }) => !values.includes(print(value)));
  // The order of a subquery or a view shows through, unless its rows are grouped.
  const showsThrough = (input: Source): boolean => {
    if (input.kind === 'join' || input.kind === 'arrayJoin') return inputsOf(input).some(showsThrough);
    const names = columnNamesOf(input);
    return sortsByHidden(
      input,
      names.flatMap((name, at) => (values.includes(printColumn(input.id, name)) ? at : [])),
    );
  };
  return !isAggregating(source) && showsThrough(source.from);
}
