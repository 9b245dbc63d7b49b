import { Mismatch } from '../clickhouse/values/mismatch.ts';

/** A name without what does not count when it is matched: case, underscores and dots. */
export function fold(name: string | undefined): string | undefined {
  return name?.replace(/[_.]/g, '').toLowerCase();
}

/**
 * The column or tuple element that a GraphQL name stands for: the one so named, else the one that folds alike, as
 * `shop_id`, `ShopID` and `shop.id` do for `shopId`, else the one that a join has called `o.shop_id`.
 * Throws a `Mismatch` if that could be either of two.
 */
export function matchName<Named extends { readonly name: string | undefined }>(
  name: string,
  candidates: readonly Named[],
): Named | undefined {
  const ways = [
    (other: Named): boolean => other.name === name,
    (other: Named): boolean => fold(other.name) === fold(name),
    (other: Named): boolean => fold(other.name?.replace(/^\w+\./, '')) === fold(name),
  ];
  const [first, second] = ways.map((way) => candidates.filter(way)).find(({ length }) => length > 0) ?? [];
  if (!first || !second) return first;
  throw new Mismatch(
    `two columns could be "${name}": "${first.name}" and "${second.name}".`,
    'Rename one with AS, or leave it out with * EXCEPT.',
  );
}
