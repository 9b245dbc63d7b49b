import { type ExecutionArgs, type ExecutionResult, type GraphQLSchema, getOperationAST } from 'graphql';
import { createYoga, isAsyncIterable, type Plugin, type YogaServerInstance } from 'graphql-yoga';
import { LRUCache } from 'lru-cache';
import type { Authorize } from '../access/rules.ts';
import { tokenIn } from '../access/tokens.ts';
import type { Context } from '../delivery/context.ts';
import { useSharedExecution } from '../delivery/executor.ts';
import { useFastVariables } from '../inserts/fast-variables.ts';
import { useBodyLimit } from './body-limit.ts';
import { useCallbacks } from './callbacks.ts';
import { parseWithinLimits } from './document-limits.ts';
import type { Endpoint } from './endpoint.ts';
import type { HttpContext } from './http-context.ts';
import { useHttpStreams } from './http-streams.ts';

export type Yoga = YogaServerInstance<HttpContext, Context>;

/** The schema that is being served, which a reload replaces. */
export interface Served {
  readonly schema: GraphQLSchema;
  /** Undefined while no token key is configured. */
  readonly authorize: Authorize | undefined;
}

/** The hooks through which a plugin can get at results. */
const RESULT_HOOKS = [
  'onExecute',
  'onSubscribe',
  'onParams',
  'onExecutionResult',
  'onResultProcess',
  'onPluginInit',
  'instrumentation',
];

const STATUS_BY_CODE: Readonly<Record<string, number>> = {
  UNAUTHENTICATED: 401,
  FORBIDDEN: 403,
  RATE_LIMITED: 429,
};

/** Bounded by the length of the texts too. A parsed document is about a hundred times that. */
function documentCache<Value extends object>(): LRUCache<string, Value> {
  return new LRUCache({ max: 5000, maxSize: 2 ** 20, sizeCalculation: (_, text) => text.length + 1 });
}

/** Finds out who calls, and whether they may. It runs before the user's plugins, on every transport. */
function useAccess(endpoint: Endpoint, served: () => Served): Plugin<HttpContext> {
  let current: GraphQLSchema | undefined;
  const authorize = ({ document, operationName, contextValue }: ExecutionArgs): void => {
    const operation = getOperationAST(document, operationName);
    if (operation) served().authorize?.(document, operation, (contextValue as Context).caller);
  };
  return {
    onEnveloped({ setSchema }): void {
      if (current === served().schema) return;
      current = served().schema;
      setSchema(current);
    },
    onParse: ({ setParseFn }) => setParseFn((source) => parseWithinLimits(source, endpoint.settings)),
    onContextBuilding({ context: { caller, req }, extendContext }): Promise<void> | void {
      if (caller) return;
      const found = endpoint.authenticate(tokenIn(req.headers.authorization), endpoint.addressOf(req));
      if (found instanceof Promise) return found.then((caller) => extendContext({ caller }));
      extendContext({ caller: found });
    },
    onExecute: ({ args }) => authorize(args),
    onSubscribe({ args }): void {
      authorize(args);
      const refusal = 'res' in args.contextValue && endpoint.connections.refusal();
      if (refusal)
        throw Object.assign(refusal, { extensions: { ...refusal.extensions, http: { status: 503 } } });
    },
  };
}

/** A refusal of the whole request gets its HTTP status. Event streams keep 200, or clients could not read why. */
function useRefusalStatus(): Plugin {
  return {
    onResultProcess({ request, result, setResult }): void {
      if (Array.isArray(result) || isAsyncIterable(result) || !result.errors) return;
      if (Object.values(result.data ?? {}).some((value) => value !== null)) return;
      const { code, retryAfterMs } = result.errors[0]?.extensions ?? {};
      const status = STATUS_BY_CODE[String(code)];
      if (!status || request.headers.get('accept')?.includes('text/event-stream')) return;
      const headers = {
        ...(status === 401 && { 'www-authenticate': 'Bearer' }),
        ...(status === 429 && { 'retry-after': String(Math.ceil(Number(retryAfterMs ?? 1000) / 1000)) }),
      };
      setResult({
        ...result,
        extensions: { ...result.extensions, http: { status, headers } },
      } as ExecutionResult);
    },
  };
}

export function createGraphqlServer(
  endpoint: Endpoint,
  served: () => Served,
  plugins: readonly Plugin[],
): Yoga {
  const { settings, mask } = endpoint;
  const sharing = !plugins.some((plugin) => RESULT_HOOKS.some((hook) => hook in plugin));
  return createYoga<HttpContext, Context>({
    // Requests from other origins have been refused by now, so whatever origin is left may be echoed.
    cors: settings.corsOrigin.length > 0 && { credentials: false, exposedHeaders: ['retry-after'] },
    graphiql: false,
    landingPage: false,
    multipart: false,
    logging: false,
    maskedErrors: { maskError: mask },
    maxRequestBodySize: false,
    parserAndValidationCache: { documentCache: documentCache(), errorCache: documentCache() },
    plugins: [
      useAccess(endpoint, served),
      useFastVariables(),
      useSharedExecution({ sharing, mask }),
      ...plugins,
      useBodyLimit(settings.maxRequestBytes),
      useCallbacks(endpoint),
      useRefusalStatus(),
      useHttpStreams(endpoint),
    ],
  });
}
