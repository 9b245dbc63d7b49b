import DataLoader from 'dataloader';
import { isNonNullType } from 'graphql';
import PQueue from 'p-queue';
import { accountOf, type Charge } from '../budget.ts';
import type { Bound, Params } from '../clickhouse/database.ts';
import { ClientError } from '../errors.ts';
import type { Session } from '../guard/session.ts';
import type { LookupPlan, Lookups, ReadLimits, Row, Varied } from '../plans/plan.ts';
import type { Services } from '../services.ts';
import { Allowance } from './allowance.ts';
import { assertBytesWithin, assertRowsWithin, isList } from './content.ts';
import type { Join } from './loader.ts';
import { isDataError, readBatch } from './read-batch.ts';

/** Thousands of tenants may each need a query of their own. These take turns, and so cannot fill the guard's queue. */
const QUERIES_AT_ONCE = 3;

/** Fetches `@lookup` fields for one refresh or request. All its calls share their queries. */
export interface Joiner {
  /**
   * Copies of the rows with each join's matches in its slot. A row whose match cannot be served is unfit too.
   * The values that each lookup is asked for are added to `lookedUp`.
   */
  join(rows: readonly Row[], joins: readonly Join[], lookedUp?: LookedUp): Promise<readonly Row[]>;
  /** One parent's matches. All parents' together count as one result, or nesting could multiply them without end. */
  load(lookup: string, params: Params, parent: Parent): Promise<unknown>;
}

export type LookedUp = Record<string, readonly Bound[]>;

type Parent = Readonly<Record<string, unknown>>;

/** A lookup field's value for one parent. */
interface Match {
  readonly value: unknown;
  readonly bytes: number;
  readonly unfit?: string;
}

/**
 * Joins lookups onto rows that have been read under `allowance`. They may wait long for that, so the payer is
 * charged meanwhile. It is on an account apart, since the rows are about to replace what the payer has.
 */
export async function withJoiner<T>(
  services: Services,
  lookups: Lookups,
  session: Session,
  { allowance, payer = '' }: { readonly allowance: Allowance; readonly payer: string | undefined },
  work: (joiner: Joiner) => Promise<T>,
): Promise<T> {
  const charge = services.budget.charge(accountOf(payer, 'loading'), 0);
  return work(createJoiner(services, lookups, session, allowance, charge)).finally(() => charge.release());
}

export function createJoiner(
  { settings }: Services,
  lookups: Lookups,
  session: Session,
  allowance = new Allowance(settings, session),
  charge?: Charge,
): Joiner {
  const loaders = new Map<string, DataLoader<Bound, Row[]>>();
  const queue = new PQueue({ concurrency: QUERIES_AT_ONCE });
  let loadedRows = 0;

  function loaderOf(plan: Varied<LookupPlan>, params: Params): DataLoader<Bound, Row[]> {
    const key = plan.definition.name + JSON.stringify(params);
    return loaders.getOrInsertComputed(key, () => createLoader(plan, params));
  }

  function createLoader(plan: Varied<LookupPlan>, params: Params): DataLoader<Bound, Row[]> {
    const read = async (all: Params, limits: ReadLimits): Promise<Row[]> => {
      const refusal = charge?.replace(allowance.heapBytes);
      if (refusal) throw refusal;
      const variant = await plan.variants.planFor(params);
      return variant.read(session, { sql: variant.sql, params: all, ...limits });
    };
    const query = { parameter: plan.definition.to, params, allowance, read };
    const unfit = `${plan.definition.name}: its SQL fails on this row's match`;
    const loadAll = async (values: readonly Bound[]): Promise<(Row[] | ClientError)[]> =>
      (await queue.add(() => readBatch(query, values).catch((error) => values.map(() => error)))).map(
        (outcome) => (isDataError(outcome) ? [{ item: undefined, keys: [], unfit }] : outcome),
      );
    return new DataLoader<Bound, Row[]>(loadAll, {
      // Queries go in rounds, so that a nested lookup has the keys of all its parents, whoever fetched them.
      batchScheduleFn: (dispatch) => void queue.onIdle().then(() => setImmediate(dispatch)),
    });
  }

  function matchOf(plan: LookupPlan, rows: readonly Row[]): Match {
    assertRowsWithin(settings, rows.length);
    const { name, field } = plan.definition;
    const unfit = (why: string): Match => ({ value: null, bytes: 0, unfit: why });
    const why = rows.find((row) => row.unfit)?.unfit;
    if (why) return unfit(why);
    if (rows.length > 1 && !isList(plan)) return unfit(`${name}: expected one match, not several`);
    const value = plan.shape(rows);
    if (value === null && isNonNullType(field.type)) return unfit(`${name}: expected a match`);
    return { value, bytes: JSON.stringify(value).length };
  }

  /** Fetches a join's matches, and gives the way to find a parent's. Parents with one key share an object. */
  async function fetchJoin(
    rows: readonly Row[],
    { lookup, params, path, joins }: Join,
    lookedUp: LookedUp | undefined,
  ): Promise<(parent: Parent) => Match> {
    const plan = lookups.get(lookup) as Varied<LookupPlan>;
    const { from } = plan.definition;
    const distinct = new Set<unknown>();
    for (const { item } of rows) mapParents(item, path, (parent) => distinct.add(parent[from]));
    const froms = [...distinct];
    const loader = loaderOf(plan, params);
    const keys = froms.map((value) => plan.bindKey(value));
    if (lookedUp)
      lookedUp[lookup] = [...(lookedUp[lookup] ?? []), ...keys.filter((key) => key !== undefined)];
    const found = await Promise.all(keys.map((key) => rowsFor(loader, key)));
    const joined = await join(found.flat(), joins, lookedUp);
    let end = 0;
    const byFrom = new Map(
      found.map(({ length }, index) => {
        end += length;
        return [froms[index], matchOf(plan, joined.slice(end - length, end))];
      }),
    );
    return (parent) => byFrom.get(parent[from]) as Match;
  }

  async function join(
    rows: readonly Row[],
    joins: readonly Join[],
    lookedUp?: LookedUp,
  ): Promise<readonly Row[]> {
    if (joins.length === 0) return rows;
    const fetched = await Promise.all(
      joins.map(async (one) => [one, await fetchJoin(rows, one, lookedUp)] as const),
    );
    // Shared matches take little memory now, but their JSON grows with every level. So count before encoding.
    let totalBytes = 0;
    return rows.map(({ item, keys, unfit }) => {
      for (const [{ path, slot }, findMatch] of fetched) {
        item = mapParents(item, path, (parent) => {
          const match = findMatch(parent);
          totalBytes += match.bytes;
          unfit ??= match.unfit;
          return { ...parent, [slot]: match.value };
        });
      }
      assertBytesWithin(settings, totalBytes);
      return { item, keys, unfit };
    });
  }

  async function load(lookup: string, params: Params, parent: Parent): Promise<unknown> {
    const plan = lookups.get(lookup) as Varied<LookupPlan>;
    const rows = await rowsFor(loaderOf(plan, params), plan.bindKey(parent[plan.definition.from]));
    loadedRows += Math.max(rows.length, 1);
    assertRowsWithin(settings, loadedRows);
    const { value, unfit } = matchOf(plan, rows);
    if (unfit) throw new ClientError('QUERY_FAILED', `The result does not fit its type: ${unfit}.`);
    return value;
  }

  return { join, load };
}

function rowsFor(loader: DataLoader<Bound, Row[]>, key: Bound | undefined): Promise<Row[]> | Row[] {
  return key === undefined ? [] : loader.load(key);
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
