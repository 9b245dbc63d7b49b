import { memoize1 } from '@graphql-tools/utils';
import type { ExecutionResult } from 'graphql';
import { Counter, type Registry } from 'prom-client';
import type { Update } from '../live/mailbox.ts';
import type { Dispatcher } from './dispatcher.ts';
import { Message } from './message.ts';
import { type Gatherer, Outlet } from './outlet.ts';
import { Subscription } from './subscription.ts';
import { SharedStream } from './updates.ts';

/** A message that takes longer than this to make is costly. */
const COSTLY_MS = 2;

/** Where one subscription's messages go. */
export interface Sink {
  /** The socket, if other subscriptions may write to it too. */
  readonly socket?: Gatherer;
  /** Whether a message may be written now. If not, `resume` is called once that changes. */
  isReady(resume: () => void): boolean;
  /** True once nothing more may be written, as after a token's expiry. */
  isClosing(): boolean;
  /** Throws if the client may not have the message, which ends the subscription. */
  write(message: Message): void;
  /** The stream has ended by itself, with or without a failure. Not called after the pump is stopped. */
  end(failure?: unknown): void;
}

/** Starts moving a stream into a sink, and gives the way to stop. Stopping ends the subscription. */
export type Pump = (stream: AsyncIterable<ExecutionResult>, sink: Sink) => () => void;

/** Ends a stream of results. It may be the user's, whose way of ending is no concern of the client's. */
export async function endStream(stream: AsyncIterator<unknown>): Promise<void> {
  try {
    await stream.return?.();
  } catch {}
}

/** Nothing is pulled until the sink can take it, so a slow reader gets what is newest by then. */
export function createPump(dispatcher: Dispatcher, registry: Registry): Pump {
  let uncounted = 0;
  new Counter({
    name: 'livehouse_messages_total',
    help: 'Messages written to subscribers.',
    registers: [registry],
    collect(): void {
      this.inc(uncounted);
      uncounted = 0;
    },
  });

  /**
   * The dispatcher works in order of arrival, so one client's costly messages would delay everyone's. After the
   * first, the writes that the client has in the queue wait for its turns instead.
   */
  const costlyClients = new Set<string>();
  const outletOf = memoize1((socket: Gatherer) => new Outlet(dispatcher, socket));

  function encodeFor({ clientId, encode }: SharedStream, update: Update): Message {
    const startMs = performance.now();
    let message: Message | undefined;
    try {
      message = encode(update);
      return message;
    } finally {
      // If a small, plain message took long, the cause was a pause of the whole process.
      const mayBeCostly = !message || message.isLarge || message.summary?.errors;
      if (mayBeCostly && performance.now() - startMs > COSTLY_MS && !costlyClients.has(clientId)) {
        costlyClients.add(clientId);
        dispatcher.enqueue(() => costlyClients.delete(clientId));
      }
    }
  }

  function pumpShared(subscription: Subscription, stream: SharedStream, sink: Sink): () => void {
    const { mailbox, operation, clientId } = stream;
    const queue = sink.socket ? outletOf(sink.socket) : dispatcher;
    let queued = false;
    let stopped = false;
    let stopNext: (() => void) | undefined;
    const stop = (): void => {
      stopped = true;
      mailbox.close();
      stopNext?.();
    };
    const end = (failure: unknown): void => {
      // It stays queued, so that nothing wakes it again.
      queued = true;
      mailbox.close();
      subscription.recover(failure).then(
        () => {
          if (!stopped) stopNext = pump(subscription, sink);
        },
        (reason) => stopped || sink.end(reason),
      );
    };
    const wake = (): void => {
      if (queued || stopped) return;
      queued = true;
      queue.enqueue(dispatch);
    };
    const dispatch = (): void => {
      if (costlyClients.size > 0 && costlyClients.has(clientId)) void operation.whenWritable().then(flush);
      else flush();
    };
    const flush = (): void => {
      queued = false;
      if (stopped) return;
      if (mailbox.closed) {
        end(mailbox.failure);
        return;
      }
      try {
        while (sink.isReady(wake)) {
          const update = mailbox.take();
          if (!update) return;
          sink.write(encodeFor(stream, update));
          uncounted++;
        }
      } catch (failure) {
        end(failure);
      }
    };
    mailbox.onWake = wake;
    wake();
    return stop;
  }

  function pumpEach(stream: AsyncIterable<ExecutionResult>, sink: Sink): () => void {
    const results = stream[Symbol.asyncIterator]();
    let stopped = false;
    const stop = (): void => {
      stopped = true;
      void endStream(results);
    };
    const pullWhenReady = (): void =>
      dispatcher.enqueue(() => {
        if (!stopped && sink.isReady(pullWhenReady)) void pull();
      });
    const pull = async (): Promise<void> => {
      try {
        const { done, value } = await results.next();
        if (stopped || sink.isClosing()) return;
        if (done) return sink.end();
        // It is written even if the socket has filled up meanwhile. There it is counted, and here it would not be.
        sink.write(Message.of(value));
        uncounted++;
        pullWhenReady();
      } catch (failure) {
        if (!stopped) sink.end(failure);
        stop();
      }
    };
    pullWhenReady();
    return stop;
  }

  function pump(stream: AsyncIterable<ExecutionResult>, sink: Sink): () => void {
    return stream instanceof Subscription && stream.run.results instanceof SharedStream
      ? pumpShared(stream, stream.run.results, sink)
      : pumpEach(stream, sink);
  }

  return pump;
}
