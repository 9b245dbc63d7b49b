import { functionsIn, type Term } from './expressions.ts';

/**
 * How far two runs over the same rows may differ.
 * - `exact`: not at all.
 * - `rounded`: by the order in which floats are added.
 * - `loose`: by more, as an aggregate samples its rows or its arithmetic is unstable.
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

/** After these, the last bit of a float can decide a whole step. */
const STEPS = /^(round|floor|ceil|trunc|if|multiIf)/;

/** Undefined if the aggregate's states are not known to merge into what one pass gives. */
export function familyOf(aggregate: string): Precision | undefined {
  const name = aggregate.replace(COMBINATORS, '');
  return (Object.keys(FAMILIES) as Precision[]).find((precision) => FAMILIES[precision].test(name));
}

/** Of a result column, given each aggregate of the query with the type of its state. */
export function precisionOf(expression: string, type: string, states: ReadonlyMap<Term, string>): Precision {
  const functions = functionsIn(expression);
  const inexact = [...states].flatMap(([{ name, text }, stateType]) => {
    const family = expression.includes(text) ? familyOf(name) : 'exact';
    return family === 'exact' || (family === 'rounded' && !stateType.includes('Float')) ? [] : family;
  });
  // A dictionary may be reloaded between two runs.
  if (inexact.includes('loose') || functions.some((name) => name.startsWith('dict'))) return 'loose';
  if (inexact.length === 0) return 'exact';
  return /^(Nullable\()?Float64/.test(type) && !functions.some((name) => STEPS.test(name))
    ? 'rounded'
    : 'loose';
}
