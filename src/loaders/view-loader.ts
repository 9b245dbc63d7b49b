import type { Bound, Params } from '../clickhouse/database.ts';
import { ClientError, toClientError } from '../errors.ts';
import type { OpenSession, Session } from '../guard/session.ts';
import type { Lookups, ReadLimits, Row, ViewPlan } from '../plans/plan.ts';
import type { Services } from '../services.ts';
import { Allowance } from './allowance.ts';
import { type Content, contentOf } from './content.ts';
import type { Incremental, Reading } from './incremental/incremental.ts';
import type { Loader, Refresh } from './loader.ts';
import { type LookedUp, withJoiner } from './lookups.ts';
import { isOverload, readBatch, Unreached } from './read-batch.ts';

type Outcome = Content | ClientError;

/** Loads a view's rows once for all members, then gives each its own, with its lookups joined. */
export function createViewLoader(
  services: Services,
  open: OpenSession,
  plan: ViewPlan,
  lookups: Lookups,
  incremental: Incremental,
): Loader {
  const { settings } = services;
  const { name, batchBy, incremental: isAllowed } = plan.definition;
  const rowSource = incremental.rowsFor({
    name,
    fingerprint: plan.fingerprint,
    sqls: [plan.sql],
    batchBy,
    isAllowed,
  });

  async function rowsOf(
    session: Session,
    params: Params,
    limits: ReadLimits,
    values?: readonly Bound[],
  ): Promise<Row[]> {
    const read: Reading['read'] = async ({ sqls: [sql = ''], ...rest }) => [
      await plan.read(session, { ...rest, ...limits, sql }),
    ];
    return (await rowSource({ session, params, values, read }))[0] as Row[];
  }

  /** Each member's rows, or why it has none. */
  async function readRows(
    session: Session,
    allowance: Allowance,
    { params, members }: Refresh,
  ): Promise<(Row[] | ClientError)[]> {
    if (batchBy !== undefined) {
      const query = { parameter: batchBy, params, allowance, read: rowsOf.bind(null, session) };
      return readBatch(
        query,
        members.map(({ batchValue }) => batchValue as Bound),
      );
    }
    const rows = await rowsOf(session, params, allowance.limitsFor(1));
    allowance.count(rows.length);
    return members.map(() => rows);
  }

  function finish(rows: readonly Row[] | ClientError, lookedUp?: LookedUp): Outcome {
    try {
      if (rows instanceof ClientError) return rows;
      return lookedUp ? { ...contentOf(settings, plan, rows), lookedUp } : contentOf(settings, plan, rows);
    } catch (error) {
      return toClientError(error);
    }
  }

  async function readOutcomes(session: Session, refresh: Refresh): Promise<Outcome[]> {
    const allowance = new Allowance(settings, session);
    const found = await readRows(session, allowance, refresh);
    const { members, payer } = refresh;
    if (members.every(({ joins }) => joins.length === 0)) return found.map((rows) => finish(rows));
    return withJoiner(services, lookups, session, { allowance, payer }, ({ join }) =>
      Promise.all(
        members.map(({ joins }, position) => {
          const rows = found[position] as Row[] | ClientError;
          if (rows instanceof ClientError) return rows;
          const lookedUp = {};
          return join(rows, joins, lookedUp).then((joined) => finish(joined, lookedUp), toClientError);
        }),
      ),
    );
  }

  return loaderOver(open, plan.definition, readOutcomes);
}

/** Gives each refresh its session, and tells each member no more of a failure than concerns it. */
export function loaderOver(
  open: OpenSession,
  { name, batchBy }: { readonly name: string; readonly batchBy?: string },
  readOutcomes: (session: Session, refresh: Refresh) => Promise<Outcome[]>,
): Loader {
  return async (refresh) => {
    const { params: _, members, payer: __, ...purpose } = refresh;
    const session = open({ view: name, ...purpose });
    const found = await readOutcomes(session, refresh).catch((cause) => {
      const error = toClientError(cause);
      return members.map((): Outcome => error);
    });
    const overload = found.find(isOverload);
    // One value may have overloaded the query. The others must not be told that theirs did.
    const delayed =
      overload && batchBy !== undefined && members.length > 1
        ? new ClientError('UNAVAILABLE', 'The result is delayed.', {
            retryAfterMs: 1000,
            cause: overload.cause,
          })
        : undefined;
    const outcomes = found.map((outcome) => {
      if (!(outcome instanceof ClientError) || members.length === 1) return outcome;
      return outcome instanceof Unreached ? undefined : (isOverload(outcome) && delayed) || outcome;
    });
    const { startedAtMs: asOfMs, busyMs, rowsRead, mayLag, signatures } = session;
    return { outcomes, asOfMs, busyMs, rowsRead, mayLag, signatures, isOverloaded: overload !== undefined };
  };
}
