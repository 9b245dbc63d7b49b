import type { Expression } from './tree.ts';
import { findAll } from './walk.ts';

/**
 * How far two runs over the same rows may differ.
 * - `exact`: not at all.
 * - `rounded`: by the order in which floats are added.
 * - `loose`: by more, as an aggregate samples its rows or its arithmetic is unstable.
 */
export type Precision = 'exact' | 'rounded' | 'loose';

const COMBINATORS = /(If|Array|ForEach|Distinct|OrNull|OrDefault|Merge)+$/;

/** Aggregates that do not depend on the order of rows. */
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

/** Whether an aggregate gives the value of one row. ClickHouse leaves it open which of several tied rows that is. */
export function isPick(aggregate: string): boolean {
  return /^(argMin|argMax|any)(If)?(Merge(If)?)?$/.test(aggregate);
}

/** Of a result column with this expression and type. */
export function precisionOf(expression: Expression, type: string): Precision {
  const calls = findAll('call', [expression]);
  const inexact = calls.flatMap(({ name, role, args }) => {
    const family = role === 'aggregate' ? (familyOf(name) ?? 'loose') : 'exact';
    const addsFloats = args.some((arg) => 'type' in arg && arg.type.includes('Float'));
    return family === 'exact' || (family === 'rounded' && !addsFloats) ? [] : family;
  });
  // A dictionary may be reloaded between two runs.
  if (inexact.includes('loose') || calls.some(({ reads }) => reads)) return 'loose';
  if (inexact.length === 0) return 'exact';
  return /^(Nullable\()?Float64/.test(type) && !calls.some(({ name }) => STEPS.test(name))
    ? 'rounded'
    : 'loose';
}
