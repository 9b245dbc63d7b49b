import type { ExecutionResult } from 'graphql';
import { isAsyncIterable, type Plugin } from 'graphql-yoga';
import { accountOf } from '../budget.ts';
import { EncodedResult, Message } from '../delivery/message.ts';
import type { Endpoint } from './endpoint.ts';
import type { HttpContext } from './http-context.ts';

const STATUS_BY_CODE: Readonly<Record<string, number>> = {
  UNAUTHENTICATED: 401,
  FORBIDDEN: 403,
  RATE_LIMITED: 429,
};

/** A refusal of the whole request gets its HTTP status. Event streams keep 200, or clients could not read why. */
function withStatus(result: ExecutionResult, request: Request): ExecutionResult {
  if (!result.errors || Object.values(result.data ?? {}).some((value) => value !== null)) return result;
  const { code, retryAfterMs } = result.errors[0]?.extensions ?? {};
  const status = code === 'UNAVAILABLE' && !('data' in result) ? 503 : STATUS_BY_CODE[String(code)];
  if (!status || request.headers.get('accept')?.includes('text/event-stream')) return result;
  const headers = {
    ...(status === 401 && { 'www-authenticate': 'Bearer' }),
    ...([429, 503].includes(status) && {
      'retry-after': String(Math.ceil(Number(retryAfterMs ?? 1000) / 1000)),
    }),
  };
  return { ...result, extensions: { ...result.extensions, http: { status, headers } } };
}

/** Prepares a single result for Yoga to write, and charges for it until it has been sent. */
export function useHttpResults({ sharedMemory, mask }: Endpoint): Plugin<object, HttpContext> {
  return {
    onResultProcess({ request, result, setResult, serverContext: { caller, requestLifetime } }): void {
      if (Array.isArray(result) || isAsyncIterable(result)) return;
      // What a plugin's HTTP hook throws comes here unmasked.
      const isEncoded = result instanceof EncodedResult;
      const masked = isEncoded || !result.errors ? result : { ...result, errors: result.errors.map(mask) };
      const message = Message.of(masked);
      // Each response has a copy of its own. `caller` is missing if the request was refused before it was read.
      if (message.isLarge && caller)
        requestLifetime.onEnd(
          sharedMemory.use({}, message.memoryBytes, accountOf(caller.id, 'answers')).release,
        );
      if (!isEncoded) setResult({ stringify: () => message.json, ...withStatus(masked, request) });
    },
  };
}
