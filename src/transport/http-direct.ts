import { isUtf8 } from 'node:buffer';
import type { IncomingHttpHeaders } from 'node:http';
import { type Framing, Message } from '../delivery/message.ts';
import type { Endpoint } from './endpoint.ts';
import type { HttpContext } from './http-context.ts';
import { isWritable, readBody } from './http-request.ts';
import { chargeForAnswer } from './http-results.ts';
import type { OperationParams } from './served.ts';
import type { Operations } from './start-operation.ts';

// Yoga's handling of HTTP costs more than answering from the cache does. So the usual request goes past it: JSON that
// repeats a query or mutation, and gets no error. At the first thing that is unusual, Yoga takes over, with the body
// or the outcome so far. Every refusal and every other status is therefore Yoga's.

const JSON_BODY = /^application\/json(; ?charset=(utf|UTF)-8)?$/;
const ACCEPTED =
  /^(?:\*\/\*$|application\/(json|graphql-response\+json)(?:; ?charset=utf-8)?(?:,|; ?q=[\d.]+,|$))/;

const isObject = (value: unknown): boolean => value instanceof Object && !Array.isArray(value);
const PARAMS: Readonly<Record<string, (value: unknown) => boolean>> = {
  query: (value) => typeof value === 'string',
  operationName: (value) => typeof value === 'string',
  variables: isObject,
  extensions: isObject,
};

const unframed: Framing = (json) => json;

/** Gives whether it has answered. */
export type AnswerDirectly = (context: HttpContext) => Promise<boolean>;

function paramsIn(body: Buffer): OperationParams | undefined {
  const params = isUtf8(body) && JSON.parse(body.toString());
  const isUsual = ([name, value]: [string, unknown]): boolean =>
    Object.hasOwn(PARAMS, name) && (value === null || PARAMS[name]?.(value) === true);
  return isObject(params) && Object.entries(params).every(isUsual) ? params : undefined;
}

export function createDirectRoute(endpoint: Endpoint, { start, knownKindOf }: Operations): AnswerDirectly {
  const { maxRequestBytes, corsOrigin } = endpoint.settings;

  function answerTypeFor(headers: IncomingHttpHeaders): string | undefined {
    const accepted = ACCEPTED.exec(headers.accept ?? '*/*');
    const needsCors = corsOrigin.length > 0 && headers.origin !== undefined;
    const isUsual =
      JSON_BODY.test(headers['content-type'] ?? '') && Number(headers['content-length']) <= maxRequestBytes;
    return accepted && isUsual && !needsCors
      ? `application/${accepted[1] ?? 'json'}; charset=utf-8`
      : undefined;
  }

  /** A function of its own, so that no frame which waits for the answer refers to the body. */
  function readParams(context: HttpContext): Promise<OperationParams | undefined> {
    context.progress.body = readBody(endpoint, context, context.req);
    return context.progress.body.then(paramsIn).catch(() => undefined);
  }

  return async (context) => {
    const { req, res, progress, requestLifetime: lifetime } = context;
    const type = req.method === 'POST' && answerTypeFor(req.headers);
    if (!type) return false;
    const params = await readParams(context);
    const kind = params && knownKindOf(params);
    if (!params || !kind || kind === 'subscription') return false;

    // The body is no longer charged for.
    progress.body = undefined;
    const outcome = await start({
      context: { caller: context.caller, req, params },
      lifetime,
      isWritable,
      admit() {},
    });
    progress.done = { params, outcome };
    if (outcome.kind !== 'result' || outcome.result.errors) return false;
    const message = Message.of(outcome.result);
    chargeForAnswer(endpoint, context, message);
    const body = message.isLarge ? message.bytes(unframed) : message.byteString(unframed);
    res.writeHead(200, { 'content-type': type, 'content-length': body.length }).end(body, 'latin1');
    return true;
  };
}
