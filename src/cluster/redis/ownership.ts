import { LRUCache } from 'lru-cache';
import { Counter } from 'prom-client';
import { isFault } from '../../clickhouse/failures.ts';
import { digest } from '../../digest.ts';
import { ClientError } from '../../errors.ts';
import type { BorrowPages, LentPages } from '../../feeds/lending.ts';
import type { Borrow, Copy } from '../../live/lending.ts';
import type { FeedPlan, SelectedBoard, ViewPlan } from '../../plans/plan.ts';
import type { Services } from '../../services.ts';
import type { LocalNode } from '../peers.ts';
import type { RedisConnection } from './connection.ts';
import type { Membership } from './membership.ts';
import type { LoadMessage } from './messages.ts';
import type { Rpc } from './rpc.ts';
import { fromWire, toWire, type WireLoan } from './wire-loan.ts';

/** The owner stays, if it is among ARGV[3...]. Otherwise ARGV[1] takes over. Gives the owner. */
const CLAIM = `
  local last, owner = redis.call('GET', KEYS[1]), ARGV[1]
  for index = 3, #ARGV do
    if ARGV[index] == last then owner = last end
  end
  redis.call('SET', KEYS[1], owner, 'PX', ARGV[2])
  return owner`;

/** A batch in use is refreshed once per `every` or `throttle`, so one that is not asked for this much longer is over. */
const GRACE_MS = 5000;
/** The same for a tail, or a batch without an `every`. These may be idle for longer, and then go back to their last owner. */
const IDLE_MS = 60_000;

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
  /** By batch. A new owner has no results yet, and so costs a query. */
  readonly #lastOwners: LRUCache<string, string>;
  readonly #borrowed: Counter<'view'>;

  constructor(
    { registry, settings }: Services,
    private readonly parts: OwnershipParts,
  ) {
    this.#lastOwners = new LRUCache({ maxSize: settings.maxInstances, sizeCalculation: () => 1 });
    this.#borrowed = new Counter({
      name: 'livehouse_shared_refreshes_total',
      help: 'Refreshes that another node answered',
      labelNames: ['view'],
      registers: [registry],
    });
  }

  borrowerOf(plan: ViewPlan | SelectedBoard): Borrow {
    const { everyMs = IDLE_MS, throttleMs } = plan.definition;
    const lifeMs = Math.ceil(Math.max(everyMs, throttleMs) + GRACE_MS);
    return async (batchKey, makeRequest, signal) => {
      const makeMessage = (): LoadMessage => ({ type: 'load', view: plan.fingerprint, ...makeRequest() });
      const loan = await this.#borrow<WireLoan>(plan, batchKey, lifeMs, makeMessage, signal);
      return loan && fromWire(loan);
    };
  }

  pageBorrowerOf(plan: FeedPlan): BorrowPages {
    return (request, signal) => {
      const makeMessage = (): LoadMessage => ({ type: 'pages', view: plan.fingerprint, ...request });
      return this.#borrow<LentPages>(plan, request.batchKey, IDLE_MS, makeMessage, signal);
    };
  }

  /** Answers another node. Null tells it to take over. */
  async lend(message: LoadMessage, signal: AbortSignal): Promise<WireLoan | LentPages | null> {
    const { node } = this.parts;
    // Two nodes that took each other for the owner would otherwise wait for ever.
    if (this.#awaited.has(this.#keyOf(message.view, message.batchKey))) return null;
    if (message.type === 'pages') return (await node.lendPages(message.view, message, signal)) ?? null;
    const loan = await node.lend(message.view, message, signal);
    return loan && !loan.copies.some(isLocalTrouble) ? toWire(loan) : null;
  }

  /** Gives the owner's answer, or undefined if this node is the owner now. */
  async #borrow<Answer>(
    { fingerprint, definition }: ViewPlan | SelectedBoard | FeedPlan,
    batchKey: string,
    lifeMs: number,
    makeMessage: () => LoadMessage,
    signal: AbortSignal,
  ): Promise<Answer | undefined> {
    const { connection, membership } = this.parts;
    const key = this.#keyOf(fingerprint, batchKey);
    let candidates = membership.alive;
    while (connection.isUp && !signal.aborted) {
      const claim = this.#claim(key, lifeMs, candidates);
      // A node alone does not wait for its claim, which only tells a later node where the results are.
      const owner = candidates.length > 0 ? await claim : undefined;
      if (owner === undefined || owner === connection.id) break;
      const answer = await this.#ask(key, owner, makeMessage(), signal);
      if (answer) {
        this.#lastOwners.set(key, owner);
        this.#borrowed.inc({ view: definition.name });
        return answer as Answer;
      }
      candidates = candidates.filter((node) => node !== owner);
    }
    this.#lastOwners.delete(key);
    return undefined;
  }

  #keyOf(fingerprint: string, batchKey: string): string {
    return digest(this.parts.scope(), fingerprint, batchKey);
  }

  async #ask(key: string, owner: string, message: LoadMessage, signal: AbortSignal): Promise<unknown> {
    const { membership, rpc } = this.parts;
    if (signal.aborted || !membership.alive.includes(owner)) return null;
    this.#awaited.set(key, (this.#awaited.get(key) ?? 0) + 1);
    const answer = await rpc.ask(owner, message, signal);
    const left = (this.#awaited.get(key) as number) - 1;
    if (left > 0) this.#awaited.set(key, left);
    else this.#awaited.delete(key);
    return answer;
  }

  /** Gives the owner, or undefined if Redis fails. */
  #claim(key: string, lifeMs: number, candidates: readonly string[]): Promise<string | undefined> {
    const { connection, onError } = this.parts;
    const heir = candidates.find((node) => node === this.#lastOwners.get(key)) ?? connection.id;
    return connection.redis
      .eval(CLAIM, 1, connection.key(`owner:${key}`), heir, lifeMs, ...candidates)
      .then(String, (error) => void onError(error));
  }
}

/** It may be only this node that cannot reach ClickHouse, is shutting down, or has a client over its budget. */
function isLocalTrouble({ outcome }: Copy): boolean {
  const isOverBudget = outcome instanceof ClientError && outcome.code === 'RATE_LIMITED';
  return isOverBudget || isFault(outcome, 'server', 'login', 'cancelled');
}
