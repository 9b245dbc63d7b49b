import { LRUCache } from 'lru-cache';
import type { Database, Params, Statement } from '../../clickhouse/database.ts';
import { digest } from '../../digest.ts';
import type { Session } from '../../guard/session.ts';
import type { ReadLimits, Row, ViewPlan } from '../../plans/plan.ts';
import type { Services } from '../../services.ts';
import { IncrementalQuery } from './incremental-query.ts';
import { reasonOf } from './ineligible.ts';
import { createMetrics } from './metrics.ts';
import { Pace } from './pace.ts';
import { Mismatch } from './self-check.ts';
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
  const paces = new LRUCache<string, Pace>(KEPT);
  const queries = new LRUCache<string, IncrementalQuery>({
    ...KEPT,
    maxSize: settings.stateBytes,
    sizeCalculation: ({ bytes }) => bytes + 1,
    // Otherwise groups that do not fit together would rebuild their states in turn.
    dispose: (_, key, reason) => reason === 'evict' && paces.peek(key)?.rest(Date.now()),
  });
  const metrics = createMetrics(registry, () => queries.calculatedSize - queries.size);
  const refreshing = new Set<string>();

  function rowsFor(plan: ViewPlan): RowSource {
    const view = plan.definition.name;
    let isOn = plan.definition.incremental;

    /** Undefined where the full query has to answer. */
    async function fromStates(
      key: string,
      pace: Pace,
      database: Database,
      full: Statement,
    ): Promise<Row[] | undefined> {
      const query = queries.get(key) ?? new IncrementalQuery(full, settings.stateBytes / 2);
      const startedAtMs = performance.now();
      refreshing.add(key);
      try {
        const refreshed = await query.refresh({
          database,
          read: (statement) => plan.read(database, { ...full, ...statement }),
          check: pace.isCheckDue(Date.now()),
          onRead: (rows) => metrics.rowsRead.inc({ view }, rows),
        });
        const tookMs = performance.now() - startedAtMs;
        if (refreshed?.fullMs) pace.checked(refreshed.fullMs, Date.now());
        else if (refreshed) pace.refreshed(tookMs);
        else pace.wasted(tookMs);
        if (!pace.pays) giveUp(pace, 'its states are no faster');
        return refreshed?.answer;
      } catch (error) {
        const reason = error instanceof Mismatch ? switchOff(error) : reasonOf(error);
        if (reason === undefined) throw error;
        giveUp(pace, reason);
        return undefined;
      } finally {
        refreshing.delete(key);
        // The cache takes a value's size only when it is added.
        queries.delete(key);
        if (pace.isWorthTrying(Date.now())) queries.set(key, query);
      }
    }

    function giveUp(pace: Pace, reason: string): void {
      pace.rest(Date.now());
      log.debug({ view, reason }, 'The view runs in full for now');
    }

    function switchOff(mismatch: Mismatch): string {
      isOn = false;
      metrics.mismatches.inc({ view });
      log.error(
        { view, reason: mismatch.message },
        'Incremental refresh failed its check, and is now off for this view',
      );
      return mismatch.message;
    }

    return async (database, params, limits) => {
      const full = { sql: plan.sql, params, ...limits };
      const key = digest(plan.fingerprint, params);
      const pace = paces.get(key) ?? new Pace();
      const isTried = isOn && pace.isWorthTrying(Date.now()) && !refreshing.has(key);
      const merged = isTried ? await fromStates(key, pace, database, full) : undefined;
      metrics.loads.inc({ view, mode: merged ? 'incremental' : 'full' });
      if (merged) return merged;

      const startedAtMs = performance.now();
      const rows = await plan.read(database, full);
      const isSlow = isOn && !isTried && pace.ranInFull(performance.now() - startedAtMs, rows.length);
      if (isSlow) paces.set(key, pace);
      return rows;
    };
  }

  return {
    rowsFor,
    close(): void {
      paces.clear();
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
