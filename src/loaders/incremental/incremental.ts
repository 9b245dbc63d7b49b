import { LRUCache } from 'lru-cache';
import type { Database, Params, Statement } from '../../clickhouse/database.ts';
import { digest } from '../../digest.ts';
import type { Session } from '../../guard/session.ts';
import type { ReadLimits, Row, ViewPlan } from '../../plans/plan.ts';
import type { Services } from '../../services.ts';
import { CostModel } from './cost-model.ts';
import { IncrementalQuery } from './incremental-query.ts';
import { reasonOf } from './ineligible.ts';
import { createMetrics } from './metrics.ts';
import { WrongStates } from './self-check.ts';
import { splitQuery } from './split-query.ts';

/** Gives the rows of a view's SQL for one set of parameters: by running it, or incrementally. */
export type RowSource = (session: Session, params: Params, limits: ReadLimits) => Promise<Row[]>;

export interface Incremental {
  /** The view's rows: from kept aggregate states where that is sure and faster, else by the full query. */
  rowsFor(plan: ViewPlan): RowSource;
  close(): void;
}

/** Of the groups that are slow in full. What is kept for one goes when it has not been refreshed for a while. */
const KEPT = { max: 10_000, ttl: 600_000, ttlAutopurge: true, updateAgeOnGet: true };

export function createIncremental({ settings, log, registry }: Services): Incremental {
  const costModels = new LRUCache<string, CostModel>(KEPT);
  const queries = new LRUCache<string, IncrementalQuery>({
    ...KEPT,
    maxSize: settings.stateBytes,
    sizeCalculation: ({ bytes }) => bytes + 1,
    // Otherwise groups that do not fit together would rebuild their states in turn.
    dispose: (_, key, reason) => reason === 'evict' && costModels.peek(key)?.backOff(Date.now()),
  });
  const metrics = createMetrics(registry, () => queries.calculatedSize - queries.size);
  const refreshing = new Set<string>();

  function rowsFor(plan: ViewPlan): RowSource {
    const view = plan.definition.name;
    let isOn = plan.definition.incremental;

    /** Undefined where the full query has to answer. */
    async function fromStates(
      key: string,
      costs: CostModel,
      session: Session,
      full: Statement,
    ): Promise<Row[] | undefined> {
      const query = queries.get(key) ?? new IncrementalQuery(full, settings.stateBytes / 2);
      const beforeMs = session.busyMs;
      refreshing.add(key);
      try {
        const refreshed = await query.refresh({
          database: session,
          busyMs: () => session.busyMs,
          read: (statement) => plan.read(session, { ...full, ...statement }),
          check: costs.isCheckDue(Date.now()),
          onRead: (rows) => metrics.rowsRead.inc({ view }, rows),
        });
        const tookMs = session.busyMs - beforeMs;
        if (refreshed?.fullMs) costs.checked(refreshed.fullMs, Date.now());
        else if (refreshed) costs.refreshed(tookMs);
        else costs.wasted(tookMs);
        if (!costs.isFaster) giveUp(costs, 'its states are no faster');
        return refreshed?.answer;
      } catch (error) {
        const reason = error instanceof WrongStates ? switchOff(error) : reasonOf(error);
        if (reason === undefined) throw error;
        giveUp(costs, reason);
        return undefined;
      } finally {
        refreshing.delete(key);
        // The cache takes a value's size only when it is added.
        queries.delete(key);
        if (costs.isWorthTrying(Date.now())) queries.set(key, query);
      }
    }

    function giveUp(costs: CostModel, reason: string): void {
      costs.backOff(Date.now());
      log.debug({ view, reason }, 'The view runs in full for now');
    }

    function switchOff(error: WrongStates): string {
      isOn = false;
      metrics.mismatches.inc({ view });
      log.error(
        { view, reason: error.message },
        'Incremental refresh failed its check, and is now off for this view',
      );
      return error.message;
    }

    return async (session, params, limits) => {
      const full = { sql: plan.sql, params, ...limits };
      const key = digest(plan.fingerprint, params);
      const costs = costModels.get(key) ?? new CostModel();
      const isTried = isOn && costs.isWorthTrying(Date.now()) && !refreshing.has(key);
      const merged = isTried ? await fromStates(key, costs, session, full) : undefined;
      metrics.loads.inc({ view, mode: merged ? 'incremental' : 'full' });
      if (merged) return merged;

      // The wait for a slot is no part of `busyMs`. States would only make the queue longer.
      const { busyMs, rowsRead } = session;
      const rows = await plan.read(session, full);
      const isSlow =
        isOn &&
        !isTried &&
        costs.ranInFull(session.busyMs - busyMs, rows.length, session.rowsRead - rowsRead);
      if (isSlow) costModels.set(key, costs);
      return rows;
    };
  }

  return {
    rowsFor,
    close(): void {
      costModels.clear();
      queries.clear();
    },
  };
}

/** "incremental", or why the view runs in full. */
export async function explainIncremental(database: Database, plan: ViewPlan): Promise<string> {
  if (!plan.definition.incremental) return 'in full: it has incremental: false';
  try {
    await splitQuery(database, { sql: plan.sql, params: plan.sampleParams });
    return 'incremental';
  } catch (error) {
    const reason = reasonOf(error);
    if (reason === undefined) throw error;
    return `in full: ${reason}`;
  }
}
