import type { ServerResponse } from 'node:http';
import type { ClientError } from '../errors.ts';

export const GRAPHQL_PATH = '/graphql';

export function startResponse(response: ServerResponse, status: number, type: string): ServerResponse {
  return response.writeHead(status, {
    'content-type': type,
    'cache-control': 'no-cache',
    'x-content-type-options': 'nosniff',
  });
}

export function respond(response: ServerResponse, status: number, type: string, body: string): void {
  startResponse(response, status, type).end(body);
}

export function respondJson(response: ServerResponse, status: number, body: unknown): void {
  respond(response, status, 'application/json; charset=utf-8', `${JSON.stringify(body)}\n`);
}

export function respondError(response: ServerResponse, status: number, error: ClientError): void {
  if (error.retryAfterMs !== undefined)
    response.setHeader('retry-after', Math.ceil(error.retryAfterMs / 1000));
  respondJson(response, status, { errors: [error] });
}

export function respondNotFound(response: ServerResponse): void {
  respondJson(response, 404, { errors: [{ message: `Not found. GraphQL is served at ${GRAPHQL_PATH}.` }] });
}
