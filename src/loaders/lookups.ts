import type DataLoader from 'dataloader';
import type { Bound, Database, Params } from '../clickhouse/database.ts';
import type { LookupPlan, Row } from '../plans/plan.ts';
import type { Services } from '../services.ts';
import { createBatchLoader } from './batch.ts';
import type { Join } from './loader.ts';
import { assertBytesWithin, assertRowsWithin, shapeWithin } from './size-limits.ts';

export type Lookups = ReadonlyMap<string, LookupPlan>;

/** Fetches `@lookup` fields for one refresh or request. All its calls share their queries. */
export interface Joiner {
  /** A copy of `value` with each join's matches in its slot. `value` is left as it is. */
  join(value: unknown, joins: readonly Join[]): Promise<unknown>;
  /** One parent's matches. All parents' together count as one result, or nesting could multiply them without end. */
  load(lookup: string, params: Params, parent: Parent): Promise<unknown>;
}

type Parent = Readonly<Record<string, unknown>>;
type MatchOf = (parent: Parent) => { readonly match: unknown; readonly bytes: number };

export function createJoiner({ settings }: Services, lookups: Lookups, database: Database): Joiner {
  const loaders = new Map<string, DataLoader<Bound, Row[]>>();
  const waiting: (() => void)[] = [];
  let running = 0;
  let loadedRows = 0;

  /** Queries go in rounds, so that a nested lookup has the keys of all its parents, whoever fetched them. */
  function startRound(): void {
    setImmediate(() => {
      if (running === 0) for (const dispatch of waiting.splice(0)) dispatch();
    });
  }

  function loaderOf(plan: LookupPlan, params: Params): DataLoader<Bound, Row[]> {
    const key = plan.definition.name + JSON.stringify(params);
    let loader = loaders.get(key);
    if (loader) return loader;
    const read = (all: Params, maxBytes: number): Promise<Row[]> => {
      running++;
      return plan.read(database, { sql: plan.sql, params: all, maxBytes }).finally(() => {
        running--;
        startRound();
      });
    };
    const batchScheduleFn = (dispatch: () => void): void => {
      waiting.push(dispatch);
      startRound();
    };
    const batch = {
      plan,
      parameter: plan.definition.to,
      params,
      maxValueBytes: settings.maxResultBytes,
      read,
    };
    loader = createBatchLoader(batch, { batchScheduleFn });
    loaders.set(key, loader);
    return loader;
  }

  /** The lookup field's value for each of some `from` values. */
  async function match(plan: LookupPlan, params: Params, froms: readonly unknown[]): Promise<unknown[]> {
    const loader = loaderOf(plan, params);
    const matches = await Promise.all(
      froms.map((from) => {
        const key = plan.bindKey(from);
        return key === undefined ? [] : loader.load(key);
      }),
    );
    return matches.map((rows) => shapeWithin(settings, plan, rows));
  }

  /** Fetches a join's matches, and gives the way to find a parent's. Parents with one key share an object. */
  async function fetchJoin(value: unknown, { lookup, params, path, joins }: Join): Promise<MatchOf> {
    const plan = lookups.get(lookup) as LookupPlan;
    const { from } = plan.definition;
    const distinct = new Set<unknown>();
    mapParents(value, path, (parent) => distinct.add(parent[from]));
    const froms = [...distinct];
    const matches = (await join(await match(plan, params, froms), joins)) as unknown[];
    const byFrom = new Map(
      matches.map((match, index) => [froms[index], { match, bytes: JSON.stringify(match).length }]),
    );
    return (parent) => byFrom.get(parent[from]) as ReturnType<MatchOf>;
  }

  async function join(value: unknown, joins: readonly Join[]): Promise<unknown> {
    const fetched = await Promise.all(joins.map(async (one) => [one, await fetchJoin(value, one)] as const));
    // Shared matches take little memory now, but their JSON grows with every level. So count before encoding.
    let totalBytes = 0;
    let joined = value;
    for (const [{ path, slot }, matchOf] of fetched) {
      joined = mapParents(joined, path, (parent) => {
        const { match, bytes } = matchOf(parent);
        totalBytes += bytes;
        return { ...parent, [slot]: match };
      });
      assertBytesWithin(settings, totalBytes);
    }
    return joined;
  }

  async function load(lookup: string, params: Params, parent: Parent): Promise<unknown> {
    const plan = lookups.get(lookup) as LookupPlan;
    const [value] = await match(plan, params, [parent[plan.definition.from]]);
    loadedRows += Array.isArray(value) ? value.length : 1;
    assertRowsWithin(settings, loadedRows);
    return value;
  }

  return { join, load };
}

/** Replaces the objects at the end of a path, through lists at any step. Only the way there is copied. */
function mapParents(value: unknown, path: readonly string[], replace: (parent: Parent) => unknown): unknown {
  if (Array.isArray(value)) return value.map((item) => mapParents(item, path, replace));
  if (value === null || value === undefined) return value;
  const [field, ...rest] = path;
  const parent = value as Parent;
  return field === undefined
    ? replace(parent)
    : { ...parent, [field]: mapParents(parent[field], rest, replace) };
}
