import { isUtf8 } from 'node:buffer';
import { Readable } from 'node:stream';
import type { GraphQLParams, Plugin } from 'graphql-yoga';
import { tokenIn } from '../access/tokens.ts';
import { accountOf, type Charge } from '../budget.ts';
import type { Lifetime } from '../delivery/lifetime.ts';
import { copyOf } from '../delivery/message.ts';
import type { Endpoint } from './endpoint.ts';
import type { HttpContext } from './http-context.ts';
import { badRequest, identify, requestBytes, SMALL_INPUT_BYTES } from './request-memory.ts';
import type { OperationParams } from './served.ts';
import type { StartOperation } from './start-operation.ts';

/** The heap that Yoga and the response add to a request. */
const RESPONSE_BYTES = 8 * 1024;
/** And that each piece of a body takes besides its bytes, however small it is. */
const CHUNK_BYTES = 256;
const NOT_UTF8 = 'The request has bytes that are not UTF-8.';

function tooLarge(maxBytes: number): Error {
  return badRequest(`The request is larger than ${maxBytes} bytes.`, 413);
}

/** `URLSearchParams` would put U+FFFD for such bytes. */
function checkPercentEncoding(text: string): void {
  try {
    for (const [run] of text.matchAll(/%[89a-f][\da-f](?:%[89ab][\da-f]){0,3}/gi)) decodeURIComponent(run);
  } catch {
    throw badRequest(NOT_UTF8);
  }
}

/** The parsers of a URL and of a form give slices of it, and the document may be cached. */
function detach<Parsed extends object>(parsed: Parsed): Parsed {
  const params: GraphQLParams = parsed;
  if (typeof params.query === 'string') params.query = copyOf(params.query);
  if (typeof params.operationName === 'string') params.operationName = copyOf(params.operationName);
  return parsed;
}

async function collectBody(
  stream: Readable,
  maxBytes: number,
  charge: Charge,
  lifetime: Lifetime,
): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  // The listeners keep this promise for as long as a subscription runs, so it must not hold the body.
  await new Promise<void>((resolve, reject) => {
    let bytes = 0;
    // Destroying the stream would close the socket before the refusal is sent. It flows on, to nobody.
    const fail = (error: unknown): void => {
      stream.off('data', collect);
      chunks.length = 0;
      reject(error);
    };
    const collect = (chunk: Uint8Array): void => {
      try {
        bytes += chunk.length;
        if (bytes > maxBytes) throw tooLarge(maxBytes);
        charge.resize(bytes + chunks.push(chunk) * CHUNK_BYTES);
      } catch (error) {
        fail(error);
      }
    };
    const breakOff = (): void => {
      if (!stream.readableEnded) fail(badRequest('The request broke off.'));
    };
    stream.on('data', collect);
    stream.on('error', breakOff);
    stream.on('end', resolve);
    lifetime.onEnd(breakOff);
  });
  return Buffer.concat(chunks.splice(0));
}

async function identifyCaller(endpoint: Endpoint, context: HttpContext): Promise<void> {
  const { req, requestLifetime } = context;
  const credentials = { token: tokenIn(req.headers.authorization), address: endpoint.addressOf(req) };
  context.caller = await identify(endpoint, credentials, requestBytes(req) + RESPONSE_BYTES, requestLifetime);
}

/** Finds out who calls, and reads the body within the limits. A large one is given in the client's turn. */
export async function readBody(endpoint: Endpoint, context: HttpContext, stream: Readable): Promise<Buffer> {
  await identifyCaller(endpoint, context);
  const { caller, requestLifetime } = context;
  const charge = endpoint.budget.charge(accountOf(caller.id, 'incoming'), 0);
  try {
    const body = await collectBody(stream, endpoint.settings.maxRequestBytes, charge, requestLifetime);
    if (body.length > SMALL_INPUT_BYTES) await endpoint.turns.wait(caller.id);
    return body;
  } finally {
    charge.release();
  }
}

/** Reads a request within the limits, for whichever parser has been chosen. */
export function useRequestReading(endpoint: Endpoint): Plugin<object, HttpContext> {
  const maxBytes = endpoint.settings.maxRequestBytes;

  function takeBody(context: HttpContext, { body: stream }: Request): Promise<Buffer> {
    const { body } = context.progress;
    // The context lasts as long as a subscription does.
    context.progress.body = undefined;
    return (
      body ??
      readBody(
        endpoint,
        context,
        stream instanceof Readable ? stream : Readable.from((stream ?? []) as Iterable<Uint8Array>),
      )
    );
  }

  return {
    onRequestParse({ request, requestParser, setRequestParser, serverContext, fetchAPI }): void {
      const { url, method, headers } = request;
      if (Number(headers.get('content-length')) > maxBytes) throw tooLarge(maxBytes);
      if (!requestParser) return;

      setRequestParser(async () => {
        if (serverContext.progress.done) return serverContext.progress.done.params;
        try {
          if (method !== 'POST') {
            await identifyCaller(endpoint, serverContext);
            checkPercentEncoding(url);
            return detach(await requestParser(request));
          }
          const body = await takeBody(serverContext, request);
          const type = headers.get('content-type') ?? '';
          // A plugin may bring a parser for other types, such as file uploads.
          if (/json|graphql|urlencoded/.test(type) && !isUtf8(body)) throw badRequest(NOT_UTF8);
          const isForm = type.includes('urlencoded');
          if (isForm) checkPercentEncoding(body.toString());
          const parsed = await requestParser(
            new fetchAPI.Request(url, { method, headers, body: body as BodyInit }),
          );
          return isForm ? detach(parsed) : parsed;
        } catch (error) {
          throw error instanceof SyntaxError
            ? badRequest('"variables" and "extensions" must be JSON.')
            : error;
        }
      });
    },
  };
}

/** A response has its socket to itself, and a stream is read only when that has room. */
export const isWritable = (): boolean => true;

/** Hands the operation of an HTTP request to `start`, in place of Yoga's own handler. */
export function useHttpOperations(
  { connections, settings }: Endpoint,
  start: StartOperation,
): Plugin<object, HttpContext> {
  /** A subscription needs a connection of its own. The status makes an event stream's client try again. */
  function admit(kind: string): void {
    const refusal = kind === 'subscription' && connections.refusal();
    if (refusal)
      throw Object.assign(refusal, { extensions: { ...refusal.extensions, http: { status: 503 } } });
  }

  return {
    onParams({ request, params, setParams, setParamsHandler }): void {
      // Yoga refuses a request without a text, and reads no `documentId` from a URL.
      if (settings.operations && params instanceof Object && params.query == null) {
        const documentId = new URL(request.url).searchParams.get('documentId') ?? undefined;
        setParams({ documentId, ...params, query: '' } as OperationParams);
      }
      setParamsHandler(async ({ request, params, context: serverContext }) => {
        const context = Object.assign(serverContext, { request, params });
        const outcome =
          context.progress.done?.outcome ??
          (await start({ context, lifetime: context.requestLifetime, isWritable, admit }));
        return outcome.kind === 'stream' ? outcome.stream : outcome.result;
      });
    },
  };
}
