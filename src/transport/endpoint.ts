import type { IncomingMessage } from 'node:http';
import type { GraphQLError } from 'graphql';
import type { Authenticate } from '../access/tokens.ts';
import type { Pump } from '../delivery/pump.ts';
import type { SharedMemory } from '../delivery/shared-memory.ts';
import type { Turns } from '../delivery/turns.ts';
import type { Services } from '../services.ts';
import type { Connections } from './connections.ts';

/** What every transport is given. */
export interface Endpoint extends Services {
  readonly connections: Connections;
  readonly pump: Pump;
  readonly turns: Turns;
  readonly sharedMemory: SharedMemory;
  readonly authenticate: Authenticate;
  /** The client's address, as far as the trusted proxies vouch for it. */
  addressOf(request: IncomingMessage): string;
  /** The error as a client may see it. Whatever it hides goes to the log. */
  mask(error: unknown): GraphQLError;
}
