import { type Declared, directiveOn } from '../catalog/directives.ts';
import { expected, Mismatch } from '../clickhouse/values/mismatch.ts';
import { compareNumbers } from '../clickhouse/values/numbers.ts';

/** One end as it is written, since a Float would round a BigInt's or a Decimal's. */
function endOf({ astNode }: Declared, end: 'min' | 'max'): string | undefined {
  const node = astNode?.directives
    ?.find(({ name }) => name.value === 'range')
    ?.arguments?.find(({ name }) => name.value === end)?.value;
  return node && 'value' in node ? String(node.value) : undefined;
}

/** The check that an input's `@range` asks for, if it has one. The check throws `Unfit`. */
export function rangeOf(
  input: Declared & { readonly name: string },
  scalar: string,
): ((value: unknown) => void) | undefined {
  if (!directiveOn(input, 'range')) return undefined;
  const [min, max] = [endOf(input, 'min'), endOf(input, 'max')];
  if (!['Int', 'Float', 'BigInt', 'Decimal'].includes(scalar)) {
    throw new Mismatch(`"${input.name}" has @range, but ${scalar} is not a number.`, 'Remove @range.');
  }
  if (compareNumbers(min, max) > 0) {
    throw new Mismatch(`"${input.name}" has a @range whose min is above its max.`, 'Swap them.');
  }
  const range = [min && `at least ${min}`, max && `at most ${max}`].filter(Boolean).join(' and ');
  return (value) => {
    if (compareNumbers(value, min) < 0 || compareNumbers(value, max) > 0) expected(range);
  };
}
