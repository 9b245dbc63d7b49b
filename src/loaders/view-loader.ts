import type { Bound, Database, Params } from '../clickhouse/database.ts';
import type { ClientError } from '../errors.ts';
import type { OpenSession } from '../guard/session.ts';
import type { Row, ViewPlan } from '../plans/plan.ts';
import type { Services } from '../services.ts';
import { createBatchLoader, mayBeOneValue } from './batch.ts';
import type { Content, Loader, Member, RowSource } from './loader.ts';
import { createJoiner, type Lookups } from './lookups.ts';
import { contentWithin, shapeWithin } from './size-limits.ts';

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

  async function readRows(
    database: Database,
    params: Params,
  ): Promise<(member: Member) => Row[] | Promise<Row[]>> {
    if (batchBy === undefined) {
      const shared = await rows(database, params);
      return () => shared;
    }
    const loader = createBatchLoader({
      plan,
      parameter: batchBy,
      params,
      maxValueBytes: settings.maxResultBytes,
      read: (all, maxBytes) => rows(database, all, maxBytes),
    });
    return ({ batchValue }) => loader.load(batchValue as Bound);
  }

  return async ({ params, members, established, signal }) => {
    const session = open({ view: name, established, signal });
    const rowsOf = await readRows(session, params);
    const joiner = createJoiner(services, lookups, session);

    async function load(member: Member): Promise<Content | ClientError> {
      try {
        const value = shapeWithin(settings, plan, await rowsOf(member));
        return contentWithin(
          settings,
          member.joins.length > 0 ? await joiner.join(value, member.joins) : value,
        );
      } catch (error) {
        if (mayBeOneValue(error)) return error;
        throw error;
      }
    }

    const outcomes = await Promise.all(members.map(load));
    return { outcomes, asOfMs: session.startedAtMs, busyMs: session.busyMs, fromBackup: session.fromBackup };
  };
}
