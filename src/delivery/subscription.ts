import type { ExecutionResult } from 'graphql';
import { Replaced } from '../live/mailbox.ts';
import type { Opened, Operation } from './context.ts';

/** A subscription's time on one schema. Releasing the operation's lifetime ends it. */
export interface Run {
  readonly results: AsyncIterator<ExecutionResult>;
  readonly operation: Operation;
}

/** A client's subscription. When a reload replaces its view, it starts again on the new one, unnoticed. */
export class Subscription implements AsyncIterableIterator<ExecutionResult> {
  /** `restart` rejects with the reason if the operation is no longer valid or allowed. */
  constructor(
    public run: Run,
    private readonly restart: (previous: Opened) => Promise<Run>,
  ) {}

  /** Deals with the failure that has ended a run. It resolves if there is a new run, and rejects otherwise. */
  async recover(failure: unknown): Promise<void> {
    const { opened, lifetime } = this.run.operation;
    // An executor or a plugin may have wrapped the failure, so the mailbox is asked.
    if (!(opened?.mailbox.failure instanceof Replaced) || lifetime.hasEnded) throw failure;
    lifetime.release();
    this.run = await this.restart(opened);
  }

  next(): Promise<IteratorResult<ExecutionResult>> {
    return this.run.results.next().catch((failure) => this.recover(failure).then(() => this.next()));
  }

  async return(): Promise<IteratorResult<ExecutionResult>> {
    this.run.operation.lifetime.release();
    return { done: true, value: undefined };
  }

  [Symbol.asyncIterator](): this {
    return this;
  }
}
