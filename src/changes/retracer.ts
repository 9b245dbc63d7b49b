import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import type { Database } from '../clickhouse/database.ts';
import type { Followers } from './followers.ts';
import { Lineage } from './lineage.ts';
import { mergeSources } from './trace-sources.ts';

/** A job that creates tables all day must not keep ClickHouse tracing: rest this many times as long as it took. */
const REST_FACTOR = 5;

/** Keeps each view's sources true while tables are created, altered and dropped. */
export class Retracer {
  #isOwed = false;
  #isBusy = false;

  constructor(
    private readonly followers: Followers,
    private readonly log: Logger,
    /** Called when some view turns out to read other tables than was thought. */
    private readonly onSurprise: () => void,
  ) {}

  owe(): void {
    this.#isOwed = true;
  }

  /** Traces everything again if that is owed. After a failure it stays owed. */
  async settle(open: () => Database, signal: AbortSignal): Promise<void> {
    if (!this.#isOwed || this.#isBusy) return;
    this.#isOwed = false;
    this.#isBusy = true;
    const startMs = performance.now();
    try {
      await this.#retrace(await Lineage.read(open()));
    } catch (error) {
      this.#isOwed = true;
      this.log.debug({ err: error }, 'could not trace the views again');
    }
    await sleep(REST_FACTOR * (performance.now() - startMs), null, { signal }).catch(() => {});
    this.#isBusy = false;
  }

  async #retrace(lineage: Lineage): Promise<void> {
    for (const subject of this.followers.subjects) {
      const known = subject.sources;
      const traced = await lineage.trace(known.statements);
      // A table that is missing for a moment must stay followed, and held.
      const next = traced.polled.length > 0 ? mergeSources(traced, { ...known, polled: [] }) : traced;
      if (isDeepStrictEqual(next, known)) continue;
      subject.sources = next;
      this.log.info({ tables: next.tables, polled: next.polled }, 'the sources of a view have changed');
      this.followers.reindex();
      this.onSurprise();
    }
  }
}
