import type { Server } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import type { IResolvers } from '@graphql-tools/utils';
import type { Plugin } from 'graphql-yoga';
import { type Logger, pino } from 'pino';
import { createAuthorizer, refuseTokenRules } from './access/rules.ts';
import { hasTokenKey } from './access/tokens.ts';
import type { Catalog } from './catalog/definitions.ts';
import { loadCatalog } from './catalog/load-catalog.ts';
import { QueryError } from './clickhouse/database.ts';
import { createCluster } from './cluster/cluster.ts';
import { Dispatcher } from './delivery/dispatcher.ts';
import { createPump } from './delivery/pump.ts';
import { OperatorError } from './errors.ts';
import { createGuard } from './guard/guard.ts';
import { createInserter } from './inserts/inserter.ts';
import { createLineup } from './lineup.ts';
import type { QueryPlan } from './plans/plan.ts';
import { planCatalog } from './plans/plan-catalog.ts';
import { checkResolvers, resolvedFields } from './resolvers/check-resolvers.ts';
import { buildExecutableSchema } from './resolvers/executable-schema.ts';
import { createServices } from './services.ts';
import { readSettings, type SettingsInput } from './settings.ts';
import { attach, type Listener, listen } from './transport/listen.ts';
import { createRouter } from './transport/router.ts';
import type { Served } from './transport/yoga.ts';

const START_RETRY_MS = 1000;

export interface GatewayOptions extends SettingsInput {
  /** Resolvers for the fields that have no directive. They run once per subscriber. Default: none. */
  readonly resolvers?: IResolvers;
  /** Yoga plugins. If any can see results, each subscriber gets an execution of its own. Default: none. */
  readonly plugins?: readonly (Plugin | false | undefined)[];
  /** Serve on this server, beside its own routes. Default: listen on `host` and `port`. */
  readonly server?: Server;
  /** Default: JSON lines on standard output, at `logLevel`. */
  readonly logger?: Logger;
  /** Static HTML, script and style files to serve, by URL path. Default: none. */
  readonly pages?: Readonly<Record<string, string>>;
  /** Aborting gives up the wait for ClickHouse at the start. Default: wait for ever. */
  readonly signal?: AbortSignal;
}

export interface Gateway {
  /** Where GraphQL is served, over HTTP and WebSocket alike. */
  readonly url: string;
  /** Announces an insert to every node. A query that is sent after this has resolved sees it. */
  notify(table: string): Promise<void>;
  /** Reads the schema folder again. If that fails, the old schema stays. Unchanged views keep their subscribers. */
  reload(): Promise<void>;
  /** Makes clients reconnect, and releases everything. Safe to call twice. */
  close(): Promise<void>;
}

/**
 * Starts a gateway. It listens at once, and resolves when it is ready; while ClickHouse is down it waits.
 * Rejects with an `OperatorError` for a bad setting, schema or login, leaving nothing open.
 */
export async function createGateway(options: GatewayOptions = {}): Promise<Gateway> {
  const { resolvers = {}, plugins = [], pages = {}, server, logger, signal, ...input } = options;
  const settings = readSettings(input);
  const resolved = resolvedFields(resolvers);

  function readCatalog(): Catalog {
    const catalog = loadCatalog(settings.schema);
    checkResolvers(catalog, resolvers);
    if (!hasTokenKey(settings)) refuseTokenRules(catalog.expanded);
    return catalog;
  }
  const firstCatalog = readCatalog();

  const log = logger ?? pino({ level: settings.logLevel });
  const services = createServices(settings, log);
  const cluster = createCluster(services);
  const guard = createGuard(services, cluster.sharedCap);
  const { open } = guard;
  const dispatcher = new Dispatcher();
  const lineup = createLineup(services, cluster, open, dispatcher);
  const inserter = createInserter(services, open, cluster.announce);
  let served: Served | undefined;
  const status = (): object => ({
    views: lineup.statuses(),
    connections: router.connections.count,
    guard: guard.status(),
    cluster: cluster.status(),
  });
  const router = createRouter(services, {
    pump: createPump(dispatcher, services.registry),
    controls: { announce: cluster.announce, hold: cluster.hold, release: cluster.release, status },
    served: () => served,
    plugins: plugins.flatMap((plugin) => plugin || []),
    pages,
  });

  /** A view freezes as a whole. Feeds and lookups are read piece by piece, so each read must mind the holds. */
  function honourHolds<Plan extends QueryPlan>(plan: Plan): Plan {
    const read: QueryPlan['read'] = (...args) => cluster.unlessHeld(plan.sources, () => plan.read(...args));
    return { ...plan, read };
  }

  async function serve(catalog: Catalog): Promise<void> {
    const checked = await planCatalog(
      open({ view: 'start-up', established: true, signal }),
      catalog,
      resolved,
    );
    const plans = {
      ...checked,
      feeds: checked.feeds.map(honourHolds),
      lookups: new Map([...checked.lookups].map(([name, plan]) => [name, honourHolds(plan)])),
    };
    const { views, feeds, commit } = lineup.prepare(plans);
    const charge = ({ id }: { id: string }): Promise<void> => cluster.limiter.consume(id);
    const schema = buildExecutableSchema(
      catalog,
      { services, plans, views, feeds, inserter, open, charge },
      resolvers,
    );
    await cluster.start(open, [
      ...plans.views.map((view) => view.followed),
      ...[...plans.feeds, ...plans.lookups.values()].map((plan) => plan.sources),
    ]);
    served = {
      schema,
      authorize: hasTokenKey(settings) ? createAuthorizer(catalog.expanded, schema) : undefined,
    };
    commit();
  }

  async function start(): Promise<void> {
    for (let attempt = 0; ; attempt++) {
      try {
        // With nothing to follow yet, so that the checks count against the cap of all nodes.
        await cluster.start(open, []);
        return await serve(firstCatalog);
      } catch (error) {
        signal?.throwIfAborted();
        if (!(error instanceof QueryError)) throw error;
        if (error.fault !== 'server') throw new OperatorError(error.detail, { cause: error });
        if (attempt % 10 === 0) log.warn({ cause: error.detail }, 'waiting for ClickHouse');
        await sleep(START_RETRY_MS, undefined, { signal });
      }
    }
  }

  let listener: Listener | undefined;
  let closing: Promise<void> | undefined;
  let reloading: Promise<unknown> = Promise.resolve();

  /** In the order that data flows back: nobody is told of a failure that is only our leaving. */
  async function close(): Promise<void> {
    await router.connections.drain();
    await listener?.close();
    await reloading;
    lineup.close();
    await inserter.close();
    await guard.close();
    await cluster.close();
    await router.dispose();
  }

  try {
    listener = server ? attach(server, router) : await listen(settings, router);
    await start();
  } catch (error) {
    await close();
    throw error;
  }

  const listening = listener;
  return {
    get url(): string {
      return listening.url;
    },
    notify: cluster.announce,
    reload(): Promise<void> {
      const reloaded = reloading.then(() => (closing ? undefined : serve(readCatalog())));
      reloading = reloaded.catch(() => {});
      return reloaded;
    },
    close(): Promise<void> {
      closing ??= close();
      return closing;
    },
  };
}
