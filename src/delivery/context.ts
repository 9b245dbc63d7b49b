import type { Caller } from '../access/caller.ts';
import type { Mailbox } from '../live/mailbox.ts';
import type { Answer } from './answer.ts';
import type { Lifetime } from './lifetime.ts';

/** The view or feed that a subscription has opened. */
export interface Opened {
  readonly field: string;
  readonly mailbox: Mailbox;
}

/** What our resolvers need of the operation that they run in. */
export interface Operation {
  readonly lifetime: Lifetime;
  readonly answer: Answer;
  /** Set by the resolver of a subscription. */
  opened?: Opened;
  /** What the same subscription had opened before a reload replaced it. The resolver drops it. */
  previous?: Opened;
  /** Waits until it is this client's turn and its socket has room. Gives false if the operation ends first. */
  whenWritable(): Promise<boolean>;
}

/** What every resolver's context holds, on every transport. */
export interface Context {
  readonly caller: Caller;
  readonly operation: Operation;
}
