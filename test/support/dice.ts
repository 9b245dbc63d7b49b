import * as fc from 'fast-check';

export async function diceFrom(seed: number) {
  const rolls = await fc.sample(fc.noBias(fc.nat()), { seed, numRuns: 20_000 });
  const below = (limit: number) => (rolls.pop() as number) % limit;
  const pick = <T>(items: readonly T[]) => items[below(items.length)] as T;
  const some = <T>(items: readonly T[], least: number, most: number) => [
    ...new Set(Array.from({ length: least + below(most - least + 1) }, () => pick(items))),
  ];
  return { below, pick, some };
}

export type Dice = Awaited<ReturnType<typeof diceFrom>>;
