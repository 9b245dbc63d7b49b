import { Counter } from 'prom-client';
import { isFault } from '../../clickhouse/failures.ts';
import { digest } from '../../digest.ts';
import { ClientError } from '../../errors.ts';
import type { Borrow, Copy } from '../../live/lending.ts';
import type { ViewPlan } from '../../plans/plan.ts';
import type { Services } from '../../services.ts';
import type { LocalNode } from '../peers.ts';
import type { RedisConnection } from './connection.ts';
import type { Membership } from './membership.ts';
import type { LoadMessage } from './messages.ts';
import type { Rpc } from './rpc.ts';
import { fromWire, toWire, type WireLoan } from './wire-loan.ts';

/** The owner stays, if it is among ARGV[3...]. Otherwise the caller takes over. Gives the owner. */
const CLAIM = `
  local last, owner = redis.call('GET', KEYS[1]), ARGV[1]
  for index = 3, #ARGV do
    if ARGV[index] == last then owner = last end
  end
  redis.call('SET', KEYS[1], owner, 'PX', ARGV[2])
  return owner`;

/** A batch in use is refreshed once per `every` or `throttle`, so one that is not asked for this much longer is over. */
const GRACE_MS = 5000;

export interface OwnershipParts {
  readonly node: LocalNode;
  readonly connection: RedisConnection;
  readonly rpc: Rpc;
  readonly membership: Membership;
  /** Only nodes of one scope share. It is known from the start on. */
  scope(): string;
  onError(error: unknown): void;
}

/** Decides which node runs a batch's refreshes, and carries its results to the others. It keeps none itself. */
export class Ownership {
  /** For each batch, how many answers this node is waiting for. */
  readonly #awaited = new Map<string, number>();
  readonly #borrowed: Counter<'view'>;

  constructor(
    { registry }: Services,
    private readonly parts: OwnershipParts,
  ) {
    this.#borrowed = new Counter({
      name: 'livehouse_shared_refreshes_total',
      help: 'Refreshes that another node answered',
      labelNames: ['view'],
      registers: [registry],
    });
  }

  borrowerOf({ fingerprint, everyMs, definition }: ViewPlan): Borrow {
    const { connection, membership } = this.parts;
    const lifeMs = Math.ceil(Math.max(everyMs, definition.throttleMs) + GRACE_MS);
    return async (batchKey, makeRequest, signal) => {
      const key = this.#keyOf(fingerprint, batchKey);
      let candidates = membership.alive;
      while (connection.isUp && !signal.aborted) {
        const claim = this.#claim(key, lifeMs, candidates);
        // A node alone does not wait for its claim, which only tells a later node where the results are.
        const owner = candidates.length > 0 ? await claim : undefined;
        if (owner === undefined || owner === connection.id) break;
        const loan = await this.#ask(
          key,
          owner,
          { type: 'load', view: fingerprint, ...makeRequest() },
          signal,
        );
        if (loan) {
          this.#borrowed.inc({ view: definition.name });
          return fromWire(loan);
        }
        candidates = candidates.filter((node) => node !== owner);
      }
      return undefined;
    };
  }

  /** Answers another node. Null tells it to take the batch over. */
  async lend({ view, ...request }: LoadMessage, signal: AbortSignal): Promise<WireLoan | null> {
    // Two nodes that took each other for the owner would otherwise wait for ever.
    if (this.#awaited.has(this.#keyOf(view, request.batchKey))) return null;
    const loan = await this.parts.node.lend(view, request, signal);
    return loan && !loan.copies.some(isLocalTrouble) ? toWire(loan) : null;
  }

  #keyOf(fingerprint: string, batchKey: string): string {
    return digest(this.parts.scope(), fingerprint, batchKey);
  }

  async #ask(
    key: string,
    owner: string,
    message: LoadMessage,
    signal: AbortSignal,
  ): Promise<WireLoan | null> {
    const { membership, rpc } = this.parts;
    if (signal.aborted || !membership.alive.includes(owner)) return null;
    this.#awaited.set(key, (this.#awaited.get(key) ?? 0) + 1);
    const loan = await rpc.ask(owner, message, signal);
    const left = (this.#awaited.get(key) as number) - 1;
    if (left > 0) this.#awaited.set(key, left);
    else this.#awaited.delete(key);
    return loan as WireLoan | null;
  }

  /** Gives the owner, or undefined if Redis fails. */
  #claim(key: string, lifeMs: number, candidates: readonly string[]): Promise<string | undefined> {
    const { connection, onError } = this.parts;
    return connection.redis
      .eval(CLAIM, 1, connection.key(`owner:${key}`), connection.id, lifeMs, ...candidates)
      .then(String, (error) => void onError(error));
  }
}

/** It may be only this node that cannot reach ClickHouse, is shutting down, or has a client over its budget. */
function isLocalTrouble({ outcome }: Copy): boolean {
  const isOverBudget = outcome instanceof ClientError && outcome.code === 'RATE_LIMITED';
  return isOverBudget || isFault(outcome, 'server', 'login', 'cancelled');
}
