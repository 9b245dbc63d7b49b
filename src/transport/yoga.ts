import type { DocumentNode, GraphQLSchema } from 'graphql';
import { createYoga, type Plugin, type YogaServerInstance } from 'graphql-yoga';
import { LRUCache } from 'lru-cache';
import type { Context } from '../delivery/context.ts';
import { useSharedExecution } from '../delivery/executor.ts';
import { documentBytes } from '../delivery/shared-memory.ts';
import { useCallbacks } from './callbacks.ts';
import { parseWithinLimits } from './document-limits.ts';
import type { Endpoint } from './endpoint.ts';
import type { HttpContext } from './http-context.ts';
import { useHttpOperations, useRequestReading } from './http-request.ts';
import { useHttpResults } from './http-results.ts';
import { useHttpStreams } from './http-streams.ts';
import { useMaskedRequests, useMaskedResults } from './mask.ts';
import { allowsSharing } from './plugins.ts';
import type { Served } from './served.ts';
import { createOperations, type Operations } from './start-operation.ts';

/** How many parsed documents are kept, and the share of `memoryBytes` that they may take. */
const MAX_DOCUMENTS = 5000;
const DOCUMENTS_SHARE = 1 / 8;

/** A syntax error would keep its document's tokens alive, through its stack trace. */
const NO_CACHE = { get: () => undefined, set(): void {} };

export interface GraphqlServer extends Operations {
  readonly yoga: YogaServerInstance<HttpContext, Context>;
}

function useDocuments({ settings }: Endpoint, served: () => Served): Plugin {
  let current: GraphQLSchema | undefined;
  return {
    onEnveloped({ setSchema }): void {
      if (current === served().schema) return;
      current = served().schema;
      setSchema(current);
    },
    onParse: ({ setParseFn }) => setParseFn((source) => parseWithinLimits(source, settings)),
  };
}

export function createGraphqlServer(
  endpoint: Endpoint,
  served: () => Served,
  plugins: readonly Plugin[],
): GraphqlServer {
  const { settings, log } = endpoint;
  const documents = new LRUCache<string, DocumentNode>({
    max: MAX_DOCUMENTS,
    maxSize: Math.ceil(settings.memoryBytes * DOCUMENTS_SHARE),
    sizeCalculation: (document, text) => documentBytes(document) + text.length,
  });
  const yoga = createYoga<HttpContext, Context>({
    // Requests from other origins have been refused by now, so whatever origin is left may be echoed.
    cors: settings.corsOrigin.length > 0 && { credentials: false, exposedHeaders: ['retry-after'] },
    extraParamNames: settings.operations ? ['documentId'] : [],
    graphiql: false,
    landingPage: false,
    multipart: false,
    logging: false,
    requestId: false,
    // Yoga's own masking would wrap every stream, and its own size limit pipes every body through a counter.
    maskedErrors: false,
    maxRequestBodySize: false,
    parserAndValidationCache: { documentCache: documents, errorCache: NO_CACHE },
    plugins: [
      plugins.length > 0 && useMaskedRequests(endpoint),
      useDocuments(endpoint, served),
      useHttpOperations(endpoint, (request) => operations.start(request)),
      useSharedExecution(endpoint, allowsSharing(plugins, log)),
      ...plugins,
      useMaskedResults(endpoint),
      useRequestReading(endpoint),
      useCallbacks(endpoint),
      useHttpResults(endpoint),
      useHttpStreams(endpoint),
    ].filter((plugin) => plugin !== false),
  });
  const operations = createOperations(endpoint, {
    getEnveloped: yoga.getEnveloped,
    documents,
    keepsExtensions: plugins.length > 0,
    served,
  });
  return { yoga, ...operations };
}
