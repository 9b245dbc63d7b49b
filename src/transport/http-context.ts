import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Context } from '../delivery/context.ts';

/** An HTTP request's context. `caller` is added once the document has been validated. */
export interface HttpContext extends Context {
  readonly req: IncomingMessage;
  readonly res: ServerResponse;
}
