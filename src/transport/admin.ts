import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { json } from 'node:stream/consumers';
import { z } from 'zod';
import { tokenIn } from '../access/tokens.ts';
import type { PeersStatus } from '../cluster/peers.ts';
import { ClientError } from '../errors.ts';
import type { GuardStatus } from '../guard/metrics.ts';
import type { ViewReport } from '../live/report.ts';
import { DURATION_HINT, parseDurationMs } from '../units.ts';
import { respondError, respondJson } from './respond.ts';

const MAX_BODY_BYTES = 4096;

export interface Status {
  readonly views: readonly ViewReport[];
  readonly connections: number;
  readonly guard: GuardStatus;
  readonly cluster: PeersStatus & { readonly holds: readonly { table: string; until: string }[] };
  /** Only with `--workers`. One that does not answer has no `connections`, and is left out of the other figures. */
  readonly workers?: readonly { readonly pid: number; readonly connections?: number }[];
}

export interface Reports {
  status(): Promise<Status>;
  /** As Prometheus reads them. */
  metrics(): Promise<string>;
}

/** What an operator can do to a running gateway. */
export interface Controls extends Reports {
  announce(table: string): Promise<void>;
  /** These two give whether any view reads the table. */
  hold(table: string, forMs: number): Promise<boolean>;
  release(table: string): Promise<boolean>;
}

const orderSchema = z.object({ table: z.string().min(1), for: z.string().default('10m') });

function digest(text: string): Buffer {
  return createHash('sha256').update(text).digest();
}

async function readOrder(request: IncomingMessage): Promise<{ table: string; forMs: number }> {
  // Node reads no more than the stated length.
  if (!(Number(request.headers['content-length']) <= MAX_BODY_BYTES)) {
    throw new ClientError('BAD_USER_INPUT', `Send a Content-Length of at most ${MAX_BODY_BYTES} bytes.`);
  }
  const { data } = orderSchema.safeParse(await json(request).catch(() => undefined));
  if (!data) throw new ClientError('BAD_USER_INPUT', 'Send JSON such as {"table":"orders"}.');
  const forMs = parseDurationMs(data.for);
  if (!forMs) throw new ClientError('BAD_USER_INPUT', `"for" takes ${DURATION_HINT}.`);
  return { table: data.table, forMs };
}

export type AdminRoute = (
  request: IncomingMessage,
  response: ServerResponse,
  controls: Controls,
) => Promise<void>;

/** The routes under `/admin`, by method and path. */
export function createAdminRoutes(adminToken: string): Map<string, AdminRoute> {
  const expected = digest(adminToken);
  const route =
    (act: (request: IncomingMessage, controls: Controls) => Promise<object>): AdminRoute =>
    async (request, response, controls) => {
      if (!timingSafeEqual(digest(tokenIn(request.headers.authorization) ?? ''), expected)) {
        const message = 'Send the admin token as "Authorization: Bearer …".';
        return respondError(response, 401, new ClientError('UNAUTHENTICATED', message));
      }
      try {
        respondJson(response, 200, await act(request, controls));
      } catch (error) {
        if (!(error instanceof ClientError)) throw error;
        respondError(response, error.code === 'BAD_USER_INPUT' ? 400 : 503, error);
      }
    };
  const order = (name: 'announce' | 'hold' | 'release'): AdminRoute =>
    route(async (request, controls) => {
      const { table, forMs } = await readOrder(request);
      return { table, isRead: await controls[name](table, forMs) };
    });
  return new Map([
    ['POST /admin/notify', order('announce')],
    ['POST /admin/hold', order('hold')],
    ['POST /admin/release', order('release')],
    ['GET /admin/status', route((_, controls) => controls.status())],
  ]);
}
