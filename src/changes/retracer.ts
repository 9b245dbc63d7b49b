import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import { Lineage } from '../analysis/lineage.ts';
import { type Sources, traceSources } from '../analysis/sources.ts';
import type { Database } from '../clickhouse/database.ts';
import type { Followers } from './followers.ts';

/** A job that creates tables all day must not keep ClickHouse tracing: rest this many times as long as it took. */
const REST_FACTOR = 5;

/** Keeps each view's sources true while tables are created, altered and dropped. */
export class Retracer {
  #isRequested = false;
  #isBusy = false;

  constructor(
    private readonly followers: Followers,
    private readonly log: Logger,
    /** Called when some view turns out to read other tables than was thought. */
    private readonly onSourcesChanged: () => void,
  ) {}

  request(): void {
    this.#isRequested = true;
  }

  /** Traces every view again. After a failure, the request stands. */
  async runIfRequested(open: () => Database, signal: AbortSignal): Promise<void> {
    if (!this.#isRequested || this.#isBusy) return;
    this.#isRequested = false;
    this.#isBusy = true;
    const startMs = performance.now();
    try {
      await this.#retrace(await Lineage.read(open()));
    } catch (error) {
      this.#isRequested = true;
      this.log.debug({ err: error }, 'could not trace the views again');
    }
    await sleep(REST_FACTOR * (performance.now() - startMs), null, { signal }).catch(() => {});
    this.#isBusy = false;
  }

  async #retrace(lineage: Lineage): Promise<void> {
    for (const subject of this.followers.subjects) {
      const known = subject.traced;
      const traced = await traceSources(lineage, known.statements);
      // A table that is missing for a moment must stay followed, and held.
      const next = traced.polled.length > 0 ? withTablesOf(known, traced) : traced;
      if (isDeepStrictEqual(next, known)) continue;
      this.log.info({ tables: next.tables, polled: next.polled }, 'the sources of a view have changed');
      this.followers.retraced(new Map([[subject, next]]));
      this.onSourcesChanged();
    }
  }
}

function withTablesOf(known: Sources, traced: Sources): Sources {
  return { ...traced, tables: [...new Set([...traced.tables, ...known.tables])].sort() };
}
