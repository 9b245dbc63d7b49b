import { LRUCache } from 'lru-cache';
import { Counter } from 'prom-client';
import type { Params } from '../../clickhouse/database.ts';
import { cancelled, isFault } from '../../clickhouse/failures.ts';
import { digest } from '../../digest.ts';
import type { Loaded, Loader, Refresh } from '../../loaders/loader.ts';
import type { ViewPlan } from '../../plans/plan.ts';
import type { Services } from '../../services.ts';
import { LONGEST_TIMER_MS } from '../../units.ts';
import type { LocalNode } from '../peers.ts';
import type { Link } from './link.ts';
import type { Mail } from './mail.ts';
import type { LoadMessage } from './messages.ts';
import type { Roster } from './roster.ts';
import { SharedGroup } from './shared-group.ts';
import { fromWire, toWire, type WireResults } from './wire-results.ts';

/** The owner stays, if it is among ARGV[3...]. Otherwise the caller takes over. Gives the owner. */
const CLAIM = `
  local last, owner = redis.call('GET', KEYS[1]), ARGV[1]
  for index = 3, #ARGV do
    if ARGV[index] == last then owner = last end
  end
  redis.call('SET', KEYS[1], owner, 'PX', ARGV[2])
  return owner`;

/** A group in use is refreshed once per `every` or `throttle`, so one that is not asked for this much longer is over. */
const GRACE_MS = 5000;

interface View {
  readonly plan: ViewPlan;
  readonly loader: Loader;
  readonly lifeMs: number;
}

export interface SharingParts {
  readonly node: LocalNode;
  readonly link: Link;
  readonly mail: Mail;
  readonly roster: Roster;
  /** Only nodes of one scope share. It is known from the start on. */
  scope(): string;
  onError(error: unknown): void;
}

/**
 * Each group has one owner: the first node to need it. The owner runs every refresh, and the others ask it.
 * Whoever gets no answer takes over, so two owners for a moment cost a query and never a wrong result.
 */
export class Sharing {
  readonly #views = new Map<string, View>();
  readonly #groups: LRUCache<string, SharedGroup>;
  readonly #borrowed: Counter<'view'>;

  constructor(
    services: Services,
    private readonly parts: SharingParts,
  ) {
    const maxSize = services.settings.cacheBytes;
    this.#groups = new LRUCache({
      maxSize,
      sizeCalculation: ({ bytes }) => Math.min(bytes, maxSize),
      ttl: GRACE_MS,
      ttlAutopurge: true,
    });
    this.#borrowed = new Counter({
      name: 'livehouse_shared_refreshes_total',
      help: 'Refreshes that another node answered',
      labelNames: ['view'],
      registers: [services.registry],
    });
  }

  share(plan: ViewPlan, loader: Loader): Loader {
    const lifeMs = Math.max(plan.everyMs, plan.definition.throttleMs) + GRACE_MS;
    const view = { plan, loader, lifeMs: Math.min(lifeMs, LONGEST_TIMER_MS - 1) };
    this.#views.set(plan.fingerprint, view);
    return (refresh) =>
      this.#withGroup(view, refresh.params, (group, key) =>
        this.#load(view, key, group, this.#vouched(refresh)),
      );
  }

  /** Answers another node. Null tells it to run the group itself. */
  async serve(
    { view: fingerprint, lastSource, ...refresh }: LoadMessage,
    signal: AbortSignal,
  ): Promise<WireResults | null> {
    const view = this.#views.get(fingerprint);
    if (!view) return null;
    return this.#withGroup(view, refresh.params, async (group) => {
      const loaded = await group.load(this.#vouched({ ...refresh, signal }), lastSource).catch(() => null);
      // It may be only this node that cannot reach ClickHouse, or it may be shutting down.
      if (!loaded || loaded.outcomes.some((outcome) => isFault(outcome, 'server', 'login', 'cancelled')))
        return null;
      return toWire(group.id, loaded);
    });
  }

  close(): void {
    this.#groups.clear();
  }

  async #load(view: View, key: string, group: SharedGroup, refresh: Refresh): Promise<Loaded> {
    const { link, mail, roster } = this.parts;
    const { signal, ...question } = refresh;
    let candidates = link.isUp ? roster.alive : [];
    const isAlone = candidates.length === 0;
    // A node alone does not wait for its claim, which only tells a later node where the results are.
    if (isAlone && link.isUp) void this.#claim(view, key, []);
    let owner = isAlone ? undefined : await this.#claim(view, key, candidates);
    while (owner && owner !== link.id) {
      const message = {
        ...question,
        type: 'load',
        view: view.plan.fingerprint,
        lastSource: group.lastSource,
      } as const;
      const isWorthAsking = !signal.aborted && roster.alive.includes(owner);
      const answer = isWorthAsking && ((await mail.ask(owner, message, signal)) as WireResults | null);
      if (signal.aborted) throw cancelled();
      if (answer) {
        this.#borrowed.inc({ view: view.plan.definition.name });
        group.lastSource = answer.source;
        return fromWire(answer);
      }
      candidates = candidates.filter((node) => node !== owner);
      owner = link.isUp ? await this.#claim(view, key, candidates) : undefined;
    }
    const loaded = await (owner ? group.load(refresh, group.lastSource) : group.loadAlone(refresh));
    group.lastSource = group.id;
    return loaded;
  }

  /** Gives the owner, or undefined if Redis fails. */
  async #claim({ lifeMs }: View, key: string, candidates: readonly string[]): Promise<string | undefined> {
    const { link, onError } = this.parts;
    const claim = link.redis.eval(
      CLAIM,
      1,
      link.key(`owner:${key}`),
      link.id,
      Math.ceil(lifeMs),
      ...candidates,
    );
    return claim.then(String, (error) => void onError(error));
  }

  #vouched(refresh: Refresh): Refresh {
    return { ...refresh, notBeforeMs: Math.max(refresh.notBeforeMs, this.parts.node.vouchesFromMs()) };
  }

  async #withGroup<T>(
    view: View,
    params: Params,
    work: (group: SharedGroup, key: string) => Promise<T>,
  ): Promise<T> {
    const key = digest(this.parts.scope(), view.plan.fingerprint, params);
    const group = this.#groups.get(key) ?? new SharedGroup(view.plan, view.loader, this.parts.node.followers);
    this.#groups.set(key, group, { ttl: view.lifeMs });
    try {
      return await work(group, key);
    } finally {
      // The cache weighs only what is new to it.
      this.#groups.delete(key);
      this.#groups.set(key, group, { ttl: view.lifeMs });
    }
  }
}
