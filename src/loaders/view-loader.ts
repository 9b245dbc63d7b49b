import type { Bound } from '../clickhouse/database.ts';
import type { ClientError } from '../errors.ts';
import type { OpenSession, Session } from '../guard/session.ts';
import type { Row, ViewPlan } from '../plans/plan.ts';
import type { Services } from '../services.ts';
import { createBatchLoader, mayBeOneValue } from './batch.ts';
import type { RowSource } from './incremental/incremental.ts';
import type { Content, Loader, Refresh } from './loader.ts';
import { createJoiner, type Lookups } from './lookups.ts';
import { contentWithin, shapeWithin } from './size-limits.ts';

type Outcome = Content | ClientError;

function failAlone(error: unknown): ClientError {
  if (mayBeOneValue(error)) return error;
  throw error;
}

/** Loads a view's rows once for the whole group, then gives each member its own, with its lookups joined. */
export function createViewLoader(
  services: Services,
  open: OpenSession,
  plan: ViewPlan,
  lookups: Lookups,
  rows: RowSource,
): Loader {
  const { settings } = services;
  const { name, batchBy } = plan.definition;

  /** Each member's rows, or why it has none. */
  async function readRows(session: Session, { params, members }: Refresh): Promise<(Row[] | Error)[]> {
    if (batchBy === undefined) return Array(members.length).fill(await rows(session, params, {}));
    const loader = createBatchLoader({
      plan,
      parameter: batchBy,
      params,
      maxValueBytes: settings.maxResultBytes,
      read: (all, maxBytes) => rows(session, all, { maxBytes }),
    });
    return loader.loadMany(members.map(({ batchValue }) => batchValue as Bound));
  }

  return async (refresh) => {
    const { members, established, signal } = refresh;
    const session = open({ view: name, established, signal });
    const found = await readRows(session, refresh);
    const joiner = createJoiner(services, lookups, session);
    const finish = (value: unknown): Content => contentWithin(settings, value);

    // Thousands of members may pass here, so only those with lookups pay for promises.
    const pending = members.map(({ joins }, position): Outcome | Promise<Outcome> => {
      try {
        const own = found[position] as Row[] | Error;
        if (own instanceof Error) throw own;
        const value = shapeWithin(settings, plan, own);
        return joins.length > 0 ? joiner.join(value, joins).then(finish).catch(failAlone) : finish(value);
      } catch (error) {
        return Promise.reject(error).catch(failAlone);
      }
    });
    const outcomes = pending.some((one) => one instanceof Promise)
      ? await Promise.all(pending)
      : (pending as Outcome[]);
    return { outcomes, asOfMs: session.startedAtMs, busyMs: session.busyMs, fromBackup: session.fromBackup };
  };
}
