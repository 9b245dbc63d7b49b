import { Mismatch } from '../clickhouse/values/mismatch.ts';

/** A name without what does not count when it is matched: case, underscores and dots. */
export function fold(name: string | undefined): string | undefined {
  return name?.replace(/[_.]/g, '').toLowerCase();
}

/**
 * The column or tuple element that a GraphQL name stands for: the one so named, else the one that folds alike, as
 * `shop_id`, `ShopID` and `shop.id` do for `shopId`. Throws a `Mismatch` if that could be either of two.
 */
export function matchName<Named extends { readonly name: string | undefined }>(
  name: string,
  candidates: readonly Named[],
): Named | undefined {
  const exact = candidates.filter((candidate) => candidate.name === name);
  const [first, second] =
    exact.length > 0 ? exact : candidates.filter((other) => fold(other.name) === fold(name));
  if (!first || !second) return first;
  throw new Mismatch(
    `two columns could be "${name}": "${first.name}" and "${second.name}".`,
    'Rename one with AS, or leave it out with * EXCEPT.',
  );
}
