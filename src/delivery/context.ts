import type { Caller } from '../access/caller.ts';
import type { Answer } from './answer.ts';
import type { Lifetime } from './lifetime.ts';

/** What our resolvers need of the operation that they run in. */
export interface Operation {
  readonly lifetime: Lifetime;
  readonly answer: Answer;
  /** Waits until it is this client's turn and its socket has room. Gives false if the operation ends first. */
  whenWritable(): Promise<boolean>;
}

/** What every resolver's context holds, on every transport. */
export interface Context {
  readonly caller: Caller;
  readonly operation: Operation;
}
