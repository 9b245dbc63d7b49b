import type { Mailbox, Update } from '../live/mailbox.ts';
import type { Operation } from './context.ts';
import { EncodedResult, type Message } from './message.ts';

/**
 * Takes the next update once its answer can be made and written. Until then the update stays in the mailbox,
 * where it costs nothing. Gives undefined when the mailbox has closed, or throws the failure that closed it.
 */
export async function nextUpdate(mailbox: Mailbox, operation: Operation): Promise<Update | undefined> {
  while (!mailbox.closed && (await operation.whenWritable())) {
    const update = mailbox.take();
    if (update) return update;
    if (mailbox.closed) break;
    await new Promise<void>((resolve) => {
      mailbox.onWake = resolve;
    });
  }
  if (mailbox.failure) throw mailbox.failure;
  return undefined;
}

/** A mailbox as an async iterator. It is no generator, whose `return()` would wait behind a pending `next()`. */
export class UpdateStream<Value> implements AsyncIterableIterator<Value> {
  constructor(
    readonly mailbox: Mailbox,
    readonly operation: Operation,
    private readonly toValue: (update: Update) => Value,
  ) {}

  async next(): Promise<IteratorResult<Value>> {
    const update = await nextUpdate(this.mailbox, this.operation);
    return update ? { done: false, value: this.toValue(update) } : this.return();
  }

  async return(): Promise<IteratorResult<Value>> {
    this.mailbox.close();
    return { done: true, value: undefined };
  }

  [Symbol.asyncIterator](): this {
    return this;
  }
}

/**
 * A subscription whose messages are made once for its whole audience. The pump reads its mailbox directly.
 * It is iterated only when a plugin observes its results.
 */
export class SharedStream extends UpdateStream<EncodedResult> {
  constructor(
    mailbox: Mailbox,
    operation: Operation,
    readonly clientId: string,
    readonly encode: (update: Update) => Message,
  ) {
    super(mailbox, operation, (update) => new EncodedResult(encode(update)));
  }
}
