export const TENANTS = 50;
const REGIONS = 7;

/** Write number `id`, from 1. Its amount is beyond what a float holds exactly, once a few are added up. */
export function eventOf(id: number) {
  return { id, tenant: id % TENANTS, region: id % REGIONS, amount: String(2n ** 49n + BigInt(id)) };
}

/** The sums of the writes `last`, `last - step`, ... down to the first. */
function sumsOf(last: number, step: number) {
  const count = Math.ceil(last / step);
  const ids = count * last - (step * count * (count - 1)) / 2;
  return { count, last, sum: String(2n ** 49n * BigInt(count) + BigInt(ids)) };
}

/** The tenant's last write among the first `upTo`, or 0. */
export function lastOf(tenant: number, upTo: number) {
  return Math.max(0, upTo - ((upTo - tenant + TENANTS) % TENANTS));
}

function tenantSumsOf(upTo: number, tenant: number) {
  return lastOf(tenant, upTo) ? sumsOf(lastOf(tenant, upTo), TENANTS) : null;
}

/** What each view must give once just the first `upTo` writes are stored. Writes are made one at a time. */
export const TRUTH = {
  totals: (upTo: number) => sumsOf(upTo, 1),
  regions: (upTo: number) =>
    Array.from({ length: Math.min(upTo, REGIONS) }, (_, back) => upTo - back)
      .map((last) => ({ region: last % REGIONS, ...sumsOf(last, REGIONS) }))
      .sort((a, b) => a.region - b.region),
  mine: tenantSumsOf,
  own: tenantSumsOf,
};
