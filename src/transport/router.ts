import { type IncomingMessage, type ServerResponse, STATUS_CODES } from 'node:http';
import type { Duplex } from 'node:stream';
import type { Plugin } from 'graphql-yoga';
import { createAuthenticator } from '../access/tokens.ts';
import { Lifetime } from '../delivery/lifetime.ts';
import type { Pump } from '../delivery/pump.ts';
import { SharedMemory } from '../delivery/shared-memory.ts';
import { Turns } from '../delivery/turns.ts';
import { ClientError } from '../errors.ts';
import type { Services } from '../services.ts';
import { type Controls, createAdminRoutes } from './admin.ts';
import { Connections } from './connections.ts';
import type { Endpoint } from './endpoint.ts';
import type { HttpContext } from './http-context.ts';
import { createDirectRoute } from './http-direct.ts';
import { createMask } from './mask.ts';
import { createOrigins } from './origins.ts';
import { builtPages, createPages, type Page } from './pages.ts';
import { createPipeline } from './pipelining.ts';
import { GRAPHQL_PATH, respond, respondError, respondJson } from './respond.ts';
import type { Served } from './served.ts';
import { createWebSocketTransport } from './websocket.ts';
import { createGraphqlServer } from './yoga.ts';

export interface RouterParts {
  readonly pump: Pump;
  readonly controls: Controls;
  readonly plugins: readonly Plugin[];
  /** Plugins and resolvers are promised Yoga's `request`, which the direct route does not make. */
  readonly hasResolvers: boolean;
  readonly pages: Readonly<Record<string, Page>>;
  /** Undefined until the gateway has started. */
  served(): Served | undefined;
}

/** Each handler says whether the request was one of ours. */
export interface Router {
  readonly connections: Connections;
  request(request: IncomingMessage, response: ServerResponse): boolean;
  upgrade(request: IncomingMessage, stream: Duplex, head: Buffer): boolean;
  /** To be called when the schema has been replaced. It ends the subscriptions that are no longer allowed. */
  reviewAll(): void;
  /** Lets the user's plugins clean up. */
  dispose(): Promise<void>;
}

type Route = (request: IncomingMessage, response: ServerResponse, controls: Controls) => unknown;

function pathOf({ url = '' }: IncomingMessage): string {
  return url.split('?', 1)[0] as string;
}

export function isOurUpgrade(request: IncomingMessage): boolean {
  return pathOf(request) === GRAPHQL_PATH && /^websocket$/i.test(request.headers.upgrade ?? '');
}

function startingError(): ClientError {
  return new ClientError('UNAVAILABLE', 'The gateway is starting.', { retryAfterMs: 1000 });
}

function refusalStatus({ code }: ClientError): number {
  return code === 'BAD_USER_INPUT' ? 400 : code === 'FORBIDDEN' ? 403 : 503;
}

function refuseUpgrade(stream: Duplex, refusal: ClientError): void {
  const status = refusalStatus(refusal);
  stream
    .on('error', () => {})
    .end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\nConnection: close\r\n\r\n`, () => stream.destroy());
}

export function createRouter(
  services: Services,
  { pump, controls, plugins, hasResolvers, pages, served }: RouterParts,
): Router {
  const { settings, log, registry } = services;
  const origins = createOrigins(settings);
  const sharedMemory = new SharedMemory(services.budget);
  const connections = new Connections(services, sharedMemory);
  const authenticate = createAuthenticator(services);
  const endpoint: Endpoint = {
    ...services,
    connections,
    pump,
    turns: new Turns(),
    sharedMemory,
    authenticate,
    addressOf: origins.addressOf,
    mask: createMask(log),
  };
  const { yoga, ...operations } = createGraphqlServer(endpoint, () => served() as Served, plugins);
  const answerDirectly =
    plugins.length > 0 || hasResolvers ? undefined : createDirectRoute(endpoint, operations);
  const upgradeToWebSocket = createWebSocketTransport(endpoint, operations.start);
  const inOrder = createPipeline(endpoint);

  const pageAt = createPages({
    ...(settings.playground && builtPages(GRAPHQL_PATH, 'playground')),
    ...pages,
  });
  const routes = new Map<string, Route>([
    ...(settings.adminToken ? createAdminRoutes(settings.adminToken) : []),
    ['GET /health', (_, response) => respondJson(response, 200, { status: 'ok' })],
    [
      'GET /metrics',
      async (_, response) => respond(response, 200, registry.contentType, await controls.metrics()),
    ],
    [
      'GET /ready',
      (_, response) => {
        const status = connections.draining ? 'draining' : served() ? 'ready' : 'starting';
        respondJson(response, status === 'ready' ? 200 : 503, { status });
      },
    ],
  ]);

  async function graphql(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const refusal = origins.refusalOf(request) ?? (served() ? undefined : startingError());
    if (refusal) {
      respondError(response, refusalStatus(refusal), refusal);
      return;
    }
    const requestLifetime = new Lifetime();
    response.once('close', () => requestLifetime.release());
    const context = { req: request, res: response, requestLifetime, progress: {} } as HttpContext;
    if (!(await answerDirectly?.(context))) void yoga(request, response, context);
  }

  async function serve(route: Route, request: IncomingMessage, response: ServerResponse): Promise<void> {
    try {
      await route(request, response, controls);
    } catch (err) {
      log.error({ err, path: pathOf(request) }, 'unexpected error');
      if (!response.headersSent) respondJson(response, 500, { errors: [{ message: 'Unexpected error.' }] });
    }
  }

  return {
    connections,
    reviewAll: operations.reviewAll,
    dispose: async () => yoga.dispose(),
    request(request, response): boolean {
      const path = pathOf(request);
      const method = request.method === 'HEAD' ? 'GET' : request.method;
      const page = routes.get(`${method} ${path}`) ?? (method === 'GET' ? pageAt(path) : undefined);
      const route =
        path === GRAPHQL_PATH && !(page && request.headers.accept?.includes('text/html')) ? graphql : page;
      if (!route) return false;
      inOrder(request, response, () => void serve(route, request, response));
      return true;
    },
    upgrade(request, stream, head): boolean {
      if (!isOurUpgrade(request)) return false;
      const refusal = origins.refusalOf(request);
      if (refusal) refuseUpgrade(stream, refusal);
      else upgradeToWebSocket(request, stream, head, served() ? undefined : startingError());
      return true;
    },
  };
}
