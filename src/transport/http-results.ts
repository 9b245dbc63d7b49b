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

/** Charges for an answer until it has been sent. `caller` is missing if the request was refused before it was read. */
export function chargeForAnswer(
  { sharedMemory }: Endpoint,
  { caller, requestLifetime }: HttpContext,
  message: Message,
): void {
  if (message.isLarge && caller)
    requestLifetime.onEnd(sharedMemory.use({}, message.memoryBytes, accountOf(caller.id, 'answers')).release);
}

/** Prepares a single result for Yoga to write. */
export function useHttpResults(endpoint: Endpoint): Plugin<object, HttpContext> {
  return {
    onResultProcess({ request, result, setResult, serverContext }): void {
      if (Array.isArray(result) || isAsyncIterable(result)) return;
      // What a plugin's HTTP hook throws comes here unmasked.
      const isEncoded = result instanceof EncodedResult;
      const masked =
        isEncoded || !result.errors ? result : { ...result, errors: result.errors.map(endpoint.mask) };
      const message = Message.of(masked);
      chargeForAnswer(endpoint, serverContext, message);
      if (!isEncoded) setResult({ stringify: () => message.json, ...withStatus(masked, request) });
    },
  };
}
