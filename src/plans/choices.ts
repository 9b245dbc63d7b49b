import type { Tree } from '../analysis/tree.ts';
import { findAll } from '../analysis/walk.ts';
import type { Report } from '../catalog/problems.ts';
import type { Bound, Database, Params, Statement } from '../clickhouse/database.ts';
import { isFault } from '../clickhouse/failures.ts';
import { unquote } from '../sql/quote.ts';
import { describeColumns } from './describe-columns.ts';
import { withDots } from './parameters.ts';
import { type Needs, planLayout } from './plan-layout.ts';
import { sqlProblem } from './sql-problem.ts';

/** For each parameter that an enum fills, the values that clients can choose. */
export type Choices = readonly (readonly [parameter: string, values: readonly Bound[]])[];

/** Beyond this many combinations, each value is checked once instead. */
const MAX_COMBINATIONS = 100;

/** Every value once, so that the work grows with the number of values and not with their product. */
export function eachValueOf(choices: Choices): Params[] {
  return choices.flatMap(([name, values]) => values.map((value) => ({ [name]: value })));
}

/** Identifiers are combined, since one may name a table and another a column of it. */
export function combinationsOf(choices: Choices): Params[] {
  if (choices.reduce((count, [, values]) => count * values.length, 1) > MAX_COMBINATIONS)
    return eachValueOf(choices);
  return choices.reduce<Params[]>(
    (all, [name, values]) => all.flatMap((params) => values.map((value) => ({ ...params, [name]: value }))),
    [{}],
  );
}

/** A value can decide a type, as the unit of `date_trunc` does, unless it is only ever compared with a column. */
export function mayDecideTypes(tree: Tree, parameter: string): boolean {
  const compared = findAll('call', [tree])
    .filter(
      ({ name, args }) => /^(equals|notEquals)$/.test(name) && args.some(({ kind }) => kind === 'column'),
    )
    .flatMap(({ args }) => args);
  return findAll('parameter', [tree]).some((use) => use.name === parameter && !compared.includes(use));
}

/** How a choice differs from another, in words. Empty if it does not. */
export function describeChoice(choice: Params, usual: Params = {}): string {
  return Object.entries(choice)
    .filter(([name, value]) => value !== usual[name])
    .map(([name, value]) =>
      name.endsWith('$$')
        ? withDots(`{${name.slice(0, -2)}} is ${unquote(value)}`)
        : `${withDots(`{${name}}`)} is ${value}`,
    )
    .join(' and ');
}

/** Reports each choice of values whose columns cannot be served. `sample` has been checked already. */
export async function checkChoices(
  database: Database,
  needs: Needs,
  sample: Statement,
  choices: readonly Params[],
  report: Report,
): Promise<void> {
  for (const choice of choices) {
    const when = describeChoice(choice, sample.params);
    if (!when) continue;
    const reportChoice: Report = (problem) => report({ ...problem, when });
    try {
      const params = { ...sample.params, ...choice };
      planLayout(needs, await describeColumns(database, { sql: sample.sql, params }), reportChoice);
    } catch (error) {
      if (!isFault(error, 'statement')) throw error;
      reportChoice(await sqlProblem(database, needs.definition, error));
    }
  }
}
