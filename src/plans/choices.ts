import { isDeepStrictEqual } from 'node:util';
import type { Tree } from '../analysis/tree.ts';
import { findAll } from '../analysis/walk.ts';
import type { Report } from '../catalog/problems.ts';
import type { Bound, Database, Params, Statement } from '../clickhouse/database.ts';
import { isFault } from '../clickhouse/failures.ts';
import { describeColumns } from './describe-columns.ts';
import type { QueryPlan } from './plan.ts';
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
export function mayDecideTypes(trees: readonly Tree[], parameter: string): boolean {
  const compared = findAll('call', trees)
    .filter(
      ({ name, args }) => /^(equals|notEquals)$/.test(name) && args.some(({ kind }) => kind === 'column'),
    )
    .flatMap(({ args }) => args);
  return findAll('parameter', trees).some((use) => use.name === parameter && !compared.includes(use));
}

/**
 * Reports each choice whose columns cannot be served, and names it. `sample` has been checked already, and has given
 * `columns`. Gives the parameters whose values make a difference to the columns.
 */
export async function checkChoices(
  database: Database,
  needs: Needs,
  sample: Statement & Pick<QueryPlan, 'columns'>,
  choices: readonly Params[],
  report: Report,
): Promise<string[]> {
  const deciding = new Set<string>();
  const known = new Set<string>();
  planLayout(needs, sample.columns, ({ message }) => known.add(message));
  for (const choice of choices) {
    const changed = Object.keys(choice).filter((name) => choice[name] !== sample.params?.[name]);
    if (changed.length === 0) continue;
    const when = changed.map((name) => `{${name}} is ${choice[name]}`).join(' and ');
    const reportChoice: Report = (problem) => {
      if (!known.has(problem.message))
        report({ ...problem, message: `${problem.message} This is when ${when}.` });
      known.add(problem.message);
    };
    try {
      const columns = await describeColumns(database, {
        sql: sample.sql,
        params: { ...sample.params, ...choice },
      });
      if (isDeepStrictEqual(columns, sample.columns)) continue;
      for (const name of changed) deciding.add(name);
      planLayout(needs, columns, reportChoice);
    } catch (error) {
      if (!isFault(error, 'statement')) throw error;
      reportChoice(await sqlProblem(database, needs.definition, error));
    }
  }
  return [...deciding];
}
