import type { Cluster } from './cluster/cluster.ts';
import type { Dispatcher } from './delivery/dispatcher.ts';
import { ClientError } from './errors.ts';
import { createFeed, type Feed } from './feeds/feed.ts';
import type { OpenSession } from './guard/session.ts';
import { createAdmission } from './live/admission.ts';
import { Linger } from './live/linger.ts';
import { LiveView } from './live/live-view.ts';
import { createMonitors, type ViewStatus } from './live/monitor.ts';
import { createIncremental } from './loaders/incremental/incremental.ts';
import { createViewLoader } from './loaders/view-loader.ts';
import type { QueryPlan } from './plans/plan.ts';
import type { Plans } from './plans/plan-catalog.ts';
import type { Services } from './services.ts';

interface Stream {
  status(): ViewStatus;
  close(error: ClientError): void;
}

/** The views and feeds of one schema, by name. They cost nothing until someone subscribes. */
export interface Streams {
  readonly views: ReadonlyMap<string, LiveView>;
  readonly feeds: ReadonlyMap<string, Feed>;
  /** Makes these the running ones, and ends the subscriptions of those that they replace. */
  commit(): void;
}

/** The views and feeds that are being served. */
export interface Lineup {
  /** Whatever is unchanged is taken over with its subscribers. */
  prepare(plans: Plans): Streams;
  statuses(): ViewStatus[];
  close(): void;
}

export function createLineup(
  services: Services,
  cluster: Cluster,
  open: OpenSession,
  dispatcher: Dispatcher,
): Lineup {
  const { settings } = services;
  const { follow } = cluster;
  const admit = createAdmission(settings, cluster.limiter);
  const linger = new Linger(settings.cacheBytes);
  const incremental = createIncremental(services);
  const monitorOf = createMonitors(services, dispatcher, statuses);
  /** By name and fingerprint. */
  let running = new Map<string, Stream>();

  function statuses(): ViewStatus[] {
    return [...running.values()].map((stream) => stream.status());
  }

  function replace(next: Map<string, Stream>, message: string): void {
    const error = new ClientError('UNAVAILABLE', message, { retryAfterMs: 0 });
    for (const [key, stream] of running) if (!next.has(key)) stream.close(error);
    running = next;
  }

  function prepare({ views, feeds, lookups }: Plans): Streams {
    const next = new Map<string, Stream>();
    function lineUp<Plan extends QueryPlan, S extends Stream>(
      plans: readonly Plan[],
      create: (plan: Plan) => S,
    ): Map<string, S> {
      return new Map(
        plans.map((plan) => {
          const key = `${plan.definition.name} ${plan.fingerprint}`;
          const stream = (running.get(key) as S | undefined) ?? create(plan);
          next.set(key, stream);
          return [plan.definition.name, stream];
        }),
      );
    }
    return {
      views: lineUp(views, (plan) => {
        const loader = createViewLoader(services, open, plan, lookups, incremental.rowsFor(plan));
        const monitor = monitorOf(plan.definition.name);
        // With peers, a refresh may first wait out the throttle on the node that runs it.
        const patienceMs = settings.queryTimeoutMs / 2 + (settings.redisUrl ? plan.definition.throttleMs : 0);
        return new LiveView(plan, cluster.share(plan, loader), {
          follow,
          admit,
          linger,
          monitor,
          patienceMs,
        });
      }),
      feeds: lineUp(feeds, (plan) => createFeed(services, { open, follow, admit }, plan, lookups)),
      commit: () => replace(next, 'The field was changed in the schema. Subscribe again.'),
    };
  }

  return {
    prepare,
    statuses,
    close(): void {
      replace(new Map(), 'The gateway is shutting down.');
      incremental.close();
    },
  };
}
