import { Mismatch } from '../clickhouse/values/mismatch.ts';

export function fold(name: string | undefined): string | undefined {
  return name?.replaceAll('_', '').toLowerCase();
}

/**
 * The column or tuple element that a GraphQL name stands for: the one so named, else the one that differs only
 * in case and underscores, as `shop_id` and `ShopID` do from `shopId`. Throws a `Mismatch` if several do.
 */
export function matchName<Named extends { readonly name: string | undefined }>(
  name: string,
  candidates: readonly Named[],
): Named | undefined {
  const exact = candidates.find((candidate) => candidate.name === name);
  const close = candidates.filter((candidate) => fold(candidate.name) === fold(name));
  const names = new Set(close.map((candidate) => `"${candidate.name}"`));
  if (!exact && names.size > 1) {
    throw new Mismatch(
      `"${name}" could be ${[...names].join(' or ')}.`,
      `Name one of them "${name}" with AS.`,
    );
  }
  return exact ?? close[0];
}
