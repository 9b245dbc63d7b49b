/**
 * How far two runs over the same rows may differ.
 * - `exact`: not at all.
 * - `rounded`: by the order in which floats are added.
 * - `loose`: by more, as the aggregate samples its rows or its arithmetic is unstable.
 */
export type Precision = 'exact' | 'rounded' | 'loose';

const COMBINATORS = /(If|Array|ForEach|Distinct|OrNull|OrDefault)+$/;

/** Aggregates that do not depend on the order of rows. Whatever is not here runs in full. */
const FAMILIES: Record<Precision, RegExp> = {
  exact:
    /^(count|min|max|groupBit(And|Or|Xor)|uniq(Exact|Combined|Combined64|HLL12)?|quantiles?Exact(Low|High|Weighted|Inclusive|Exclusive)?)$/,
  rounded: /^(sum|sumKahan|sumWithOverflow|avg|avgWeighted)$/,
  loose: /^(quantiles?(TDigest|Timing|BFloat16)?(Weighted)?|((var|stddev|covar)(Pop|Samp)|corr)(Stable)?)$/,
};

/** Undefined if the aggregate's states are not known to merge into what one pass gives. */
export function precisionOf(aggregate: string): Precision | undefined {
  const name = aggregate.replace(COMBINATORS, '');
  return (Object.keys(FAMILIES) as Precision[]).find((precision) => FAMILIES[precision].test(name));
}
