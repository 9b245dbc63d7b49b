import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Caller } from '../access/caller.ts';
import type { Lifetime } from '../delivery/lifetime.ts';
import type { OperationParams } from './served.ts';
import type { Outcome } from './start-operation.ts';

/** What Yoga's hooks are given for an HTTP request. */
export interface HttpContext {
  readonly req: IncomingMessage;
  readonly res: ServerResponse;
  /** Released when the response closes. */
  readonly requestLifetime: Lifetime;
  /** Set before the body is read. */
  caller: Caller;
  /** What the direct route had got to when it left the request to Yoga. */
  readonly progress: { body?: Promise<Buffer>; done?: { params: OperationParams; outcome: Outcome } };
}
