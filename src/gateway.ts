import type { Server } from 'node:http';
import type { IResolvers } from '@graphql-tools/utils';
import type { Plugin } from 'graphql-yoga';
import { type Logger, pino } from 'pino';
import type { Registry } from 'prom-client';
import { KnownOperations } from './access/known-operations.ts';
import { createAuthorizer, refuseTokenRules } from './access/rules.ts';
import { hasTokenKey } from './access/tokens.ts';
import type { Sources } from './analysis/sources.ts';
import type { Catalog, Definition } from './catalog/definitions.ts';
import { loadCatalog } from './catalog/load-catalog.ts';
import { Clock } from './changes/clock.ts';
import { Crossings } from './changes/crossings.ts';
import { Followers } from './changes/followers.ts';
import { followingOf } from './changes/following.ts';
import { Holds } from './changes/holds.ts';
import { honouringHolds } from './changes/honouring-holds.ts';
import { createNotifier } from './changes/notifications.ts';
import { Timelines } from './changes/timelines.ts';
import { Watcher } from './changes/watcher.ts';
import { inProcess } from './cluster/in-process.ts';
import { createLimiter } from './cluster/limiter.ts';
import type { LocalNode } from './cluster/peers.ts';
import { onRedis } from './cluster/redis/redis-peers.ts';
import { createTableControls } from './cluster/table-controls.ts';
import { Dispatcher } from './delivery/dispatcher.ts';
import { createPump } from './delivery/pump.ts';
import { createFeed, type Feed } from './feeds/feed.ts';
import { createGuard } from './guard/guard.ts';
import type { Session } from './guard/session.ts';
import { waitForClickHouse } from './guard/wait-for-clickhouse.ts';
import { createInserter } from './inserts/inserter.ts';
import { createAdmission } from './live/admission.ts';
import { LiveView } from './live/live-view.ts';
import { createMonitors, type ViewMonitor } from './live/monitor.ts';
import { reportOn } from './live/report.ts';
import { ResultCache } from './live/result-cache.ts';
import type { Observable } from './live/status.ts';
import { StreamRegistry } from './live/stream-registry.ts';
import { unitOf } from './live/unit.ts';
import { type Stream, Variants } from './live/variants.ts';
import { createBoardLoader } from './loaders/board-loader.ts';
import { createIncremental } from './loaders/incremental/incremental.ts';
import { createViewLoader } from './loaders/view-loader.ts';
import { queueAdviceFor } from './plans/advice.ts';
import type { FeedPlan, Lookups, SelectedBoard, ViewPlan } from './plans/plan.ts';
import { planCatalog, sourcesOf } from './plans/plan-catalog.ts';
import type { Board, FeedField, View } from './resolvers/backend.ts';
import { checkResolvers, resolvedFields } from './resolvers/check-resolvers.ts';
import { buildExecutableSchema } from './resolvers/executable-schema.ts';
import { createServices } from './services.ts';
import { readSettings, type SettingsInput } from './settings.ts';
import type { Reports, Status } from './transport/admin.ts';
import { attach, type Listener, listen } from './transport/listen.ts';
import type { Page } from './transport/pages.ts';
import { createRouter } from './transport/router.ts';
import type { Served } from './transport/served.ts';

export interface GatewayOptions extends SettingsInput {
  /** Resolvers for the fields that have no directive. They run once per subscriber. Default: none. */
  readonly resolvers?: IResolvers;
  /** Yoga plugins. One that can see results ends shared execution, unless it is `observeOnly`. Default: none. */
  readonly plugins?: readonly (Plugin | false | undefined)[];
  /** Serve on this server, beside its own routes. Default: listen on `host` and `port`. */
  readonly server?: Server;
  /** Default: JSON lines on standard output, at `logLevel`. */
  readonly logger?: Logger;
  /** What else to serve, by URL path: a file, a folder of pages, or a function that gives JSON. Default: none. */
  readonly pages?: Readonly<Record<string, Page>>;
  /** Aborting gives up the wait for ClickHouse at the start. Default: wait for ever. */
  readonly signal?: AbortSignal;
}

export interface Gateway {
  /** Where GraphQL is served, over HTTP and WebSocket alike. */
  readonly url: string;
  /** Announces an insert to every node. A query that is sent after this has resolved sees it. */
  notify(table: string): Promise<void>;
  /** Reads the schema folder and the known operations again. If that fails, the old ones stay. Subscribers are kept. */
  reload(): Promise<void>;
  /** Makes clients reconnect, and releases everything. Safe to call twice. */
  close(): Promise<void>;
}

/** The other processes that serve on the same port, under `serve --workers`. */
export interface Siblings {
  /** Then this one listens only once it is ready, so that it takes no connection that they could serve. */
  readonly areServing: boolean;
  /** Takes this process's own figures, and gives those of all. */
  combine(registry: Registry, status: Reports['status']): Reports;
}

/** What is read from disk at the start, and again for each reload. */
interface Files {
  readonly catalog: Catalog;
  readonly known: KnownOperations | undefined;
}

/**
 * Starts a gateway. It listens at once, and resolves when it is ready; while ClickHouse is down it waits.
 * Rejects with an `OperatorError` for a bad setting, schema or login, leaving nothing open.
 */
export async function createGateway(options: GatewayOptions = {}, siblings?: Siblings): Promise<Gateway> {
  const { resolvers = {}, plugins = [], pages = {}, server, logger, signal, ...input } = options;
  const settings = readSettings(input);
  const resolved = resolvedFields(resolvers);

  function readFiles(): Files {
    const catalog = loadCatalog(settings.schema);
    checkResolvers(catalog, resolvers);
    if (!hasTokenKey(settings)) refuseTokenRules(catalog.expanded);
    return { catalog, known: settings.operations ? new KnownOperations(settings.operations) : undefined };
  }
  const firstFiles = readFiles();

  const log = logger ?? pino({ level: settings.logLevel });
  const services = createServices(settings, log);

  // Refresh: what changed, who else is there, and the road to ClickHouse.
  const holds = new Holds(() => followers.applyHolds());
  const followers: Followers = new Followers(
    settings.watchIntervalMs !== null,
    (table) => holds.isHeld(table),
    () => watcher?.wake(),
  );
  const node: LocalNode = {
    followers,
    holds,
    notified: createNotifier(services, followers, () => watcher?.announcements),
    get watcher() {
      return watcher;
    },
    lend: async (fingerprint, ...asked) =>
      (views.find(fingerprint) ?? boards.find(fingerprint))?.lend(...asked),
    lendPages: async (fingerprint, ...asked) => feeds.find(fingerprint)?.lend(...asked),
  };
  const peers = settings.redisUrl ? onRedis(services, settings.redisUrl, node) : inProcess(services, node);
  const controls = createTableControls(node, peers);
  const guard = createGuard(services, peers.sharedCap);
  const { open } = guard;
  const watcher: Watcher | undefined = settings.watchIntervalMs
    ? new Watcher(services, settings.watchIntervalMs, followers, peers, open)
    : undefined;

  // Refresh: views, feeds and inserts.
  const dispatcher = new Dispatcher();
  const limiter = createLimiter(settings, peers);
  const views = new StreamRegistry<LiveView, View>();
  const boards = new StreamRegistry<LiveView, Board>();
  const feeds = new StreamRegistry<Feed, FeedField>();
  const fields = (): Map<string, Observable> =>
    new Map<string, Observable>([...views.byName, ...boards.byName, ...feeds.byName]);
  const { monitorOf, lastErrors } = createMonitors(services, (task) => dispatcher.enqueue(task), fields);
  const lastVersions = new Map<string, number>();
  const follow = (sources: Sources): ReturnType<typeof followingOf> =>
    followingOf({ followers, watcher, open, stopSkipping: peers.stopSkipping }, sources);
  const timelines = new Timelines(open({ view: 'clock', established: true }));
  const crossings = new Crossings();
  const admit = createAdmission(services, limiter);
  const cache = new ResultCache(settings.cacheBytes);
  const incremental = createIncremental(services);
  const inserter = createInserter(services, open, controls.announce);

  // Deliver.
  let served: Served | undefined;
  const status = async (): Promise<Status> => ({
    views: await reportOn(fields(), services.registry, lastErrors),
    connections: router.connections.count,
    guard: guard.status(),
    cluster: { ...peers.status(), holds: holds.status() },
  });
  const { registry } = services;
  const reports = siblings?.combine(registry, status) ?? { status, metrics: () => registry.metrics() };
  const router = createRouter(services, {
    pump: createPump(dispatcher, services.registry),
    controls: { ...controls, ...reports },
    served: () => served,
    plugins: plugins.flatMap((plugin) => plugin || []),
    hasResolvers: Object.keys(resolvers).length > 0,
    pages,
  });

  function createView(plan: ViewPlan | SelectedBoard, lookups: Lookups, monitor: ViewMonitor): LiveView {
    const following = follow(plan.followed);
    const load =
      'panels' in plan
        ? createBoardLoader(services, following.open, plan, lookups, incremental)
        : createViewLoader(services, following.open, plan, lookups, incremental);
    const clock = new Clock(timelines, crossings, following.open);
    const borrow = peers.borrowerOf(plan);
    return new LiveView(services, unitOf(plan, load), {
      following,
      clock,
      admit,
      cache,
      monitor,
      borrow,
      lastVersions,
    });
  }

  function startFeed(plan: FeedPlan, lookups: Lookups, monitor: ViewMonitor): Feed {
    const following = follow(plan.sources);
    const parts = { following, open: following.open, admit, monitor, borrow: peers.pageBorrowerOf(plan) };
    return createFeed(services, parts, plan, lookups);
  }

  function variantsOf<Plan extends ViewPlan | SelectedBoard | FeedPlan, S extends Stream>(
    { name }: Definition,
    start: (plan: Plan, lookups: Lookups, monitor: ViewMonitor) => S,
    { lookups, first, advice }: { lookups: Lookups; first?: Plan; advice?: string },
  ): Variants<Plan, S> {
    const monitor = monitorOf(name, advice);
    const create = (plan: Plan): S => start(plan, lookups, monitor);
    const retain = (plan: Plan): (() => void) =>
      followers.retain('followed' in plan ? plan.followed : plan.sources);
    return new Variants({ admit, budget: services.budget, create, retain }, first);
  }

  // Declare: checks a catalog, and serves it in place of the last.
  async function serve({ catalog, known }: Files): Promise<void> {
    const openForStart = (): Session => open({ view: 'start-up', established: true, signal });
    // Joining comes first, so that the checks count against the cap of all nodes.
    await peers.start(openForStart);
    const planned = await planCatalog(openForStart(), catalog, resolved, {
      // Subscribers whom a reload moves wait here too. Admission and the budget bound the newcomers among them.
      openLater: () => open({ view: 'variants', established: true }),
      onLateProblem: ({ message: cause }) =>
        log.error({ cause }, 'a combination of choices fails its checks'),
    });
    const plans = honouringHolds(planned, followers);
    const { lookups } = plans;
    const next = {
      views: views.prepare(plans.views, (first) =>
        variantsOf<ViewPlan, LiveView>(first.definition, createView, {
          lookups,
          first,
          advice: queueAdviceFor(first),
        }),
      ),
      boards: boards.prepare(plans.boards, ({ definition }) =>
        variantsOf<SelectedBoard, LiveView>(definition, createView, { lookups }),
      ),
      feeds: feeds.prepare(plans.feeds, (first) =>
        variantsOf(first.definition, startFeed, { lookups, first }),
      ),
    };
    const streams = { views: next.views.byName, boards: next.boards.byName, feeds: next.feeds.byName };
    const charge = ({ id }: { id: string }): Promise<void> => limiter.consume(id);
    const schema = buildExecutableSchema(
      catalog,
      { ...streams, services, plans, inserter, open, charge },
      resolvers,
    );
    followers.track(sourcesOf(plans));
    await watcher?.start();
    served = {
      schema,
      known,
      authorize: hasTokenKey(settings) ? createAuthorizer(catalog.expanded, schema) : undefined,
    };
    for (const prepared of Object.values(next)) prepared.commit();
    router.reviewAll();
    known?.warnOfMisfits(schema, log);
  }

  let listener: Listener | undefined;
  let closing: Promise<void> | undefined;
  let reloading: Promise<unknown> = Promise.resolve();

  /** In the order that data flows back: nobody is told of a failure that is only our leaving. */
  async function close(): Promise<void> {
    await router.connections.drain();
    await listener?.close();
    await reloading;
    for (const registry of [views, boards, feeds]) registry.close();
    incremental.close();
    await inserter.close();
    await guard.close();
    watcher?.close();
    await peers.close();
    holds.close();
    await router.dispose();
  }

  try {
    if (!siblings?.areServing) listener = server ? attach(server, router) : await listen(settings, router);
    await waitForClickHouse(() => serve(firstFiles), log, signal);
    listener ??= await listen(settings, router);
  } catch (error) {
    await close();
    throw error;
  }

  const listening = listener;
  return {
    get url(): string {
      return listening.url;
    },
    notify: controls.announce,
    reload(): Promise<void> {
      const reloaded = reloading.then(() => (closing ? undefined : serve(readFiles())));
      reloading = reloaded.catch(() => {});
      return reloaded;
    },
    close(): Promise<void> {
      closing ??= close();
      return closing;
    },
  };
}
