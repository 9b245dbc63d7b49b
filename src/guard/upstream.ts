import { setTimeout as sleep } from 'node:timers/promises';
import { CircuitState, ConsecutiveBreaker, circuitBreaker, ExponentialBackoff, handleAll } from 'cockatiel';
import type { QueryError } from '../clickhouse/database.ts';
import { cancelled, isFault, Refusal } from '../clickhouse/failures.ts';
import { Server } from '../clickhouse/server.ts';
import type { Services } from '../services.ts';
import { LONGEST_TIMER_MS } from '../units.ts';
import { FairQueue } from './fair-queue.ts';
import type { Purpose } from './session.ts';
import type { SharedCap } from './shared-cap.ts';

/** A statement may wait this many query timeouts for its turn. */
const PATIENCE = 3;
const POLL_MS = 100;

/**
 * A server with its slots and its breaker. Only probes pass through the breaker: a failed query merely asks
 * for one. So a view that reads a dead shard cannot take the server away from the other views.
 */
export class Upstream {
  readonly name: string;
  readonly server: Server;
  readonly queue: FairQueue;
  readonly breaker = circuitBreaker(handleAll, {
    breaker: new ConsecutiveBreaker(1),
    halfOpenAfter: new ExponentialBackoff({ initialDelay: 250, maxDelay: 2000 }),
  });
  readonly #services: Services;
  readonly #sharedCap: SharedCap;
  readonly #sharedSlots = new Set<() => void>();
  #probing: Promise<void> | undefined;
  #isClosed = false;

  constructor(name: string, url: string, services: Services, sharedCap: SharedCap) {
    this.name = name;
    this.server = new Server(url, services.settings);
    this.queue = new FairQueue(services.settings.maxQueries);
    this.#services = services;
    this.#sharedCap = sharedCap;
  }

  /** Refuses at once while the server is down, and probes it if `work` suggests that it is. */
  async attempt<Answer>(work: (upstream: Upstream) => Promise<Answer>): Promise<Answer> {
    if (this.#isOpen) throw this.#refusal();
    try {
      return await work(this);
    } catch (error) {
      if (isFault(error, 'server', 'login') && !this.#isOpen) void this.#probe();
      throw error;
    }
  }

  /** The verdict after a failed attempt. */
  async isDown(): Promise<boolean> {
    if (!this.#isOpen) await this.#probing;
    return this.#isOpen;
  }

  /** Waits for a slot of this node and then of the cluster, and gives the way to return both. */
  async acquire({
    view,
    established,
    isolated = false,
    background = false,
    signal,
  }: Purpose): Promise<() => void> {
    const { maxQueuedQueries, maxInstances, queryTimeoutMs } = this.#services.settings;
    const lane = `${view} ${established} ${isolated} ${background}`;
    if (signal?.aborted || this.#isClosed) throw cancelled();
    // One change refreshes every instance of a view, and none of those is to be refused.
    if (this.queue.queuedIn(lane) >= (established ? maxInstances : maxQueuedQueries)) throw busy();

    const waiting = new AbortController();
    const leave = (): void => waiting.abort(cancelled());
    const timer = setTimeout(
      () => waiting.abort(busy()),
      Math.min(background ? Infinity : PATIENCE * queryTimeoutMs, LONGEST_TIMER_MS),
    );
    signal?.addEventListener('abort', leave);
    try {
      const slot = await this.queue.acquire(lane, waiting.signal, background);
      const releaseShared = await this.#sharedCap.acquire(waiting.signal, lane, slot.spare).catch((error) => {
        slot.release();
        throw waiting.signal.reason ?? error;
      });
      const held = (): void => void (this.#sharedSlots.delete(held) && releaseShared());
      this.#sharedSlots.add(held);
      return () => {
        held();
        slot.release();
      };
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener('abort', leave);
    }
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.queue.refuseAll(cancelled());
    await this.server.close();
    for (const release of this.#sharedSlots) release();
  }

  get #isOpen(): boolean {
    return this.breaker.state !== CircuitState.Closed;
  }

  #refusal(): Refusal {
    const { fault, message, detail } = (this.breaker.lastFailure as { error: QueryError }).error;
    return new Refusal(fault, message, { detail });
  }

  #probe(): Promise<void> {
    if (this.#isClosed) return Promise.resolve();
    this.#probing ??= this.breaker
      .execute(() => this.server.probe())
      .catch(() => void this.#probeUntilBack())
      .finally(() => {
        this.#probing = undefined;
      });
    return this.#probing;
  }

  async #probeUntilBack(): Promise<void> {
    if (this.#isClosed) return;
    const { log } = this.#services;
    const refusal = this.#refusal();
    log.error({ server: this.name, cause: refusal.detail }, 'ClickHouse is unavailable');
    this.queue.refuseAll(refusal);
    // Queries stuck on this server keep its own slots, but the backup and other nodes need the cluster's.
    for (const release of this.#sharedSlots) release();
    while (this.#isOpen) {
      await sleep(POLL_MS, undefined, { ref: false });
      if (this.#isClosed) return;
      // The breaker lets a probe through only when its pause is over.
      await this.breaker.execute(() => this.server.probe()).catch(() => {});
    }
    log.info({ server: this.name }, 'ClickHouse is back');
  }
}

function busy(): QueryError {
  return new Refusal('view', 'Too many queries are waiting.');
}
