import { loadCatalog } from '../../src/catalog/load-catalog.ts';
import { connect } from '../../src/clickhouse/connect.ts';
import type { Database } from '../../src/clickhouse/database.ts';
import type { Args, QueryPlan, Varied } from '../../src/plans/plan.ts';
import { planCatalog } from '../../src/plans/plan-catalog.ts';
import { readSettings } from '../../src/settings.ts';
import { schemaFolder } from './gateway.ts';

export const openDatabase = (url: string) => connect(url, readSettings({}));

/** Loads and checks a schema, as `check` does. */
export async function planSchema(
  database: Database,
  files: string | Record<string, string>,
  resolved?: ReadonlySet<string>,
) {
  const folder = schemaFolder(files);
  try {
    return await planCatalog(database, loadCatalog(folder.path), resolved);
  } finally {
    folder.remove();
  }
}

/** A field's value for some arguments, straight from its plan. */
export async function readValue(database: Database, { bind, variants }: Varied<QueryPlan>, args: Args = {}) {
  const plan = await variants.planFor(bind(args));
  return plan.shape(await plan.read(database, { sql: plan.sql, params: bind(args) }));
}

/** A schema with one view. `signature` is such as `v(n: Int!): [Row!]!`. */
export function oneView(signature: string, sql: string, types = '', more = '') {
  return `type Subscription { ${signature} @live(${more} sql: ${JSON.stringify(sql)}) } ${types}`;
}
