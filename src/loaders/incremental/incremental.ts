import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import type { Bound, Database, Params } from '../../clickhouse/database.ts';
import { digest } from '../../digest.ts';
import type { Session } from '../../guard/session.ts';
import type { PanelPlan, Row } from '../../plans/plan.ts';
import type { Services } from '../../services.ts';
import { CostModel } from './cost-model.ts';
import { IncrementalQuery, type Runnable } from './incremental-query.ts';
import { reasonOf } from './ineligible.ts';
import { createMetrics } from './metrics.ts';
import { WrongStates } from './self-check.ts';
import { splitQueries } from './split-query.ts';

/** A view's statement, or those of a board's selected panels. */
export interface Refreshable {
  readonly name: string;
  readonly fingerprint: string;
  readonly sqls: readonly string[];
  readonly batchBy: string | undefined;
  readonly isAllowed: boolean;
}

export interface Reading {
  readonly session: Session;
  readonly params: Params;
  /** Those in the parameter of a batch. */
  readonly values?: readonly Bound[];
  /** Runs the statements as they were written, or others with the same columns. Gives the rows of each. */
  read(runnable: Runnable): Promise<Row[][]>;
}

/** Gives the rows of each statement: from kept aggregate states where that is sure and faster, else by running them. */
export type RowSource = (reading: Reading) => Promise<Row[][]>;

export interface Incremental {
  rowsFor(refreshable: Refreshable): RowSource;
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
  /** Each settles when the refresh that has a key's states is over. */
  const refreshing = new Map<string, Promise<unknown>>();

  function rowsFor({ name: view, fingerprint, sqls, batchBy, isAllowed }: Refreshable): RowSource {
    let isOn = isAllowed;

    /** Undefined where the full query has to answer. */
    async function fromStates(key: string, costs: CostModel, reading: Reading): Promise<Row[][] | undefined> {
      const { session, params, values, read } = reading;
      const query =
        queries.get(key) ?? new IncrementalQuery({ sqls, params, batchBy }, settings.stateBytes / 2);
      const beforeMs = session.busyMs;
      try {
        const refreshed = await query.refresh({
          database: session,
          values,
          busyMs: () => session.busyMs,
          read,
          check: costs.isCheckDue(Date.now()),
          onRead: (rows) => metrics.rowsRead.inc({ view }, rows),
        });
        const tookMs = session.busyMs - beforeMs;
        if (refreshed?.fullMs) costs.checked(refreshed.fullMs, Date.now(), values);
        else if (refreshed) costs.refreshed(tookMs, values);
        else costs.wasted(tookMs);
        if (!costs.isFaster) giveUp(costs, 'its states are no faster');
        return refreshed?.answer;
      } catch (error) {
        const reason = error instanceof WrongStates ? switchOff(error) : reasonOf(error);
        if (reason === undefined) throw error;
        giveUp(costs, reason);
        return undefined;
      } finally {
        // The cache takes a value's size only when it is added.
        queries.delete(key);
        if (costs.isWorthTrying(Date.now(), values)) queries.set(key, query);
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

    return async (reading) => {
      const { session, params, values } = reading;
      const key = digest(fingerprint, { ...params, [batchBy ?? '']: undefined });
      const costs = costModels.get(key) ?? new CostModel();
      const isWorthTrying = (): boolean => isOn && costs.isWorthTrying(Date.now(), values);
      // The parts of a slow batch are refreshed side by side. Each waits its turn, unless a full run would be sooner.
      const untilMs = performance.now() + costs.fullMs(values);
      while (isWorthTrying() && refreshing.has(key) && performance.now() < untilMs)
        await Promise.race([
          refreshing.get(key),
          sleep(Math.max(0, untilMs - performance.now()), null, { ref: false }),
        ]);
      const isTried = isWorthTrying() && !refreshing.has(key);
      const turn = isTried
        ? fromStates(key, costs, reading).finally(() => refreshing.delete(key))
        : undefined;
      if (turn) refreshing.set(key, Promise.allSettled([turn]));
      const merged = await turn;
      metrics.loads.inc({ view, mode: merged ? 'incremental' : 'full' });
      if (merged) return merged;

      // The wait for a slot is no part of `busyMs`. States would only make the queue longer.
      const { busyMs, rowsRead } = session;
      const found = await reading.read({ sqls, params });
      const rows = found.reduce((sum, { length }) => sum + length, 0);
      const run = { tookMs: session.busyMs - busyMs, rows, rowsRead: session.rowsRead - rowsRead };
      if (isOn && !isTried && costs.ranInFull(run, values)) costModels.set(key, costs);
      return found;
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

/** "incremental", or why the view or panel runs in full. */
export async function explainIncremental(database: Database, plan: PanelPlan): Promise<string> {
  const { incremental, batchBy } = plan.definition;
  if (!incremental) return 'in full: it has incremental: false';
  try {
    await splitQueries(database, { sqls: [plan.sql], params: plan.sampleParams, batchBy });
    return 'incremental';
  } catch (error) {
    const reason = reasonOf(error);
    if (reason === undefined) throw error;
    return `in full: ${reason}`;
  }
}
