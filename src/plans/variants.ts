import { LRUCache } from 'lru-cache';
import { Lineage } from '../analysis/lineage.ts';
import { readTimeZones } from '../analysis/system-tables.ts';
import type { SqlDefinition } from '../catalog/definitions.ts';
import { spell } from '../catalog/fragments.ts';
import { type Problem, type Report, SchemaError } from '../catalog/problems.ts';
import type { Params } from '../clickhouse/database.ts';
import { isFault } from '../clickhouse/failures.ts';
import { ClientError } from '../errors.ts';
import { unquote } from '../sql/quote.ts';
import { combinationsOf, describeChoice, eachValueOf } from './choices.ts';
import { sentNameOf } from './parameters.ts';
import type { Varied } from './plan.ts';
import { choiceNameOf, planBinding, type Spread } from './plan-binding.ts';
import type { Planning, Variant } from './planning.ts';
import { sqlProblem } from './sql-problem.ts';

// The Identifier and `{name:SQL}` choices of a field select one of many statements. Each is a *variant*, with a plan
// of its own. The start checks every value once, beside the defaults of the others. Any other combination gets the
// same checks when a client first asks for it.

/** For each field, of those that were not checked at the start. */
const KEPT_VARIANTS = 200;

export type PlanVariant<Definition extends SqlDefinition, Plan> = (
  planning: Planning,
  variant: Variant<Definition>,
) => Promise<Plan | undefined>;

/** Plans a field's default variant and its neighbours. Gives undefined if the default cannot be planned. */
export async function planVariants<Definition extends SqlDefinition, Plan extends object>(
  planning: Planning,
  definition: Definition,
  spread: Spread | undefined,
  plan: PlanVariant<Definition, Plan>,
): Promise<Varied<Plan> | undefined> {
  const timeZones = await planning.lineage.once('time zones', readTimeZones);
  const binding = planBinding(definition, spread, timeZones, planning.report);
  const choices = [...binding.identifiers, ...binding.spellings];
  if (choices.some(([, values]) => values.length === 0)) return undefined;
  const choiceIn = (params: Params): Params =>
    Object.fromEntries(choices.map(([name, [first]]) => [name, params[name] ?? (first as string)]));
  const defaults = choiceIn({});
  const keyOf = (params: Params): string =>
    choices.every(([name, [first]]) => (params[name] ?? first) === first)
      ? ''
      : JSON.stringify(choiceIn(params));

  async function planChoice(within: Planning, choice: Params): Promise<Plan | undefined> {
    const chosen = (name: string): string => unquote(choice[choiceNameOf(name)] as string);
    const spelt = { ...definition, ...spell(definition, definition.fragments, chosen, sentNameOf) };
    const when = describeChoice(choice, defaults);
    const report: Report = (problem) => within.report(when ? { ...problem, when } : problem);
    try {
      return await plan({ ...within, report }, { definition: spelt, binding, choice, isDefault: !when });
    } catch (error) {
      if (!isFault(error, 'statement', 'view')) throw error;
      report(await sqlProblem(within.lineage.database, spelt, error));
      return undefined;
    }
  }

  async function planLater(choice: Params): Promise<Plan> {
    const problems: Problem[] = [];
    const lineage = await Lineage.read(planning.openLater());
    const planned = await planChoice({ ...planning, lineage, report: (one) => problems.push(one) }, choice);
    if (planned && problems.length === 0) return planned;
    const cause = new SchemaError(problems);
    planning.onLateProblem(cause);
    const message = `${definition.name} cannot be served when ${describeChoice(choice, defaults)}. The cause is in the log.`;
    throw new ClientError('QUERY_FAILED', message, { cause });
  }

  const checked = new Map<string, Plan | undefined>();
  for (const params of [{}, ...combinationsOf(binding.identifiers), ...eachValueOf(binding.spellings)]) {
    if (!checked.has(keyOf(params))) checked.set(keyOf(params), await planChoice(planning, choiceIn(params)));
  }
  const first = checked.get('');
  if (!first) return undefined;
  const later = new LRUCache<string, Promise<Plan>>({ max: KEPT_VARIANTS });

  function planFor(params: Params): Promise<Plan> {
    const key = keyOf(params);
    const known = checked.get(key) ?? later.get(key);
    if (known) return Promise.resolve(known);
    const planned = planLater(choiceIn(params));
    later.set(key, planned);
    planned.catch(() => later.delete(key));
    return planned;
  }

  const all = [...checked.values()].filter((one) => one !== undefined);
  return { ...first, variants: { checked: all, used: binding.used, keyOf, planFor } };
}
