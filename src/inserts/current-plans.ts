import { isDeepStrictEqual } from 'node:util';
import { Lineage } from '../analysis/lineage.ts';
import { type Problem, SchemaError } from '../catalog/problems.ts';
import { Refusal } from '../clickhouse/failures.ts';
import { ClientError } from '../errors.ts';
import type { OpenSession } from '../guard/session.ts';
import { type InsertPlan, planInsert } from '../plans/inserts/plan-insert.ts';
import { readDefinitions, readShardColumns, routesWithin } from '../plans/inserts/routes.ts';
import { FreshRead } from './fresh-read.ts';
import { openPrimary } from './open-primary.ts';

/** The tables have changed since the rows were checked, and nothing was stored. They are to be checked again. */
export class StalePlan extends Refusal {
  constructor() {
    super('server', 'The table is being altered.');
  }
}

/** Keeps each mutation's plan in step with its tables, which may be altered or gain a view at any time. */
export class CurrentPlans {
  readonly #open: OpenSession;
  readonly #byDefinition = new WeakMap<InsertPlan['definition'], Tracked>();

  constructor(open: OpenSession) {
    this.#open = open;
  }

  /** The latest plan for the same mutation. It asks ClickHouse nothing. */
  latest(plan: InsertPlan): InsertPlan {
    return this.#track(plan).plan;
  }

  /** Throws `StalePlan` unless the plan fits the tables as they are now, or were `recent`ly. */
  async confirm(plan: InsertPlan, when: 'now' | 'recent'): Promise<void> {
    const tracked = this.#track(plan);
    await tracked.renewal[when]();
    if (tracked.plan !== plan) throw new StalePlan();
  }

  #track(plan: InsertPlan): Tracked {
    const known = this.#byDefinition.get(plan.definition);
    if (known) return known;
    const tracked: Tracked = {
      plan,
      renewal: new FreshRead(async () => {
        tracked.plan = await this.#renew(tracked.plan);
      }),
    };
    this.#byDefinition.set(plan.definition, tracked);
    return tracked;
  }

  async #renew(plan: InsertPlan): Promise<InsertPlan> {
    const { definition, target } = plan;
    const database = openPrimary(this.#open, `${definition.name} columns`);
    const routes = routesWithin(target.route);
    const found = await Promise.all([
      readDefinitions(database, [...target.definitions.keys()]),
      ...routes.map((route) => readShardColumns(database, route)),
    ]);
    if (isDeepStrictEqual(found, [target.definitions, ...routes.map((route) => route.shardColumns)]))
      return plan;
    const problems: Problem[] = [];
    const lineage = await Lineage.read(database);
    // If retries are no longer safe, mutations without a key can still be served.
    const renewed = await planInsert(lineage, definition, (problem) => problems.push(problem), false);
    if (renewed) return renewed;
    const message = 'The table no longer fits this mutation.';
    throw new ClientError('QUERY_FAILED', message, { cause: new SchemaError(problems) });
  }
}

interface Tracked {
  plan: InsertPlan;
  readonly renewal: FreshRead<void>;
}
