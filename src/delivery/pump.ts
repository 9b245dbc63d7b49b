import type { ExecutionResult } from 'graphql';
import { Counter, type Registry } from 'prom-client';
import type { Dispatcher } from './dispatcher.ts';
import type { Mailbox, Update } from './mailbox.ts';
import { Message } from './message.ts';

/** A subscription on the fast path: its messages are made once for its whole audience. */
export interface SharedStream {
  readonly mailbox: Mailbox;
  encode(update: Update): Message;
}

export type ResultStream = SharedStream | AsyncIterable<ExecutionResult>;

/** Where one subscription's messages go. */
export interface Sink {
  /** Whether a message may be written now. If not, `resume` is called once that changes. */
  isReady(resume: () => void): boolean;
  write(message: Message): void;
  /** The stream has ended by itself, with or without a failure. Not called after the pump is stopped. */
  end(failure?: unknown): void;
}

/** Starts moving a stream into a sink, and gives the way to stop. Stopping ends the subscription. */
export type Pump = (stream: ResultStream, sink: Sink) => () => void;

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

  function pumpShared({ mailbox, encode }: SharedStream, sink: Sink): () => void {
    let queued = false;
    let stopped = false;
    const stop = (): void => {
      stopped = true;
      mailbox.close();
    };
    const end = (failure: unknown): void => {
      stop();
      sink.end(failure);
    };
    const wake = (): void => {
      if (queued || stopped) return;
      queued = true;
      dispatcher.enqueue(flush);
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
          sink.write(encode(update));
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
    const whenReady = (act: () => void): void => {
      const attempt = (): void => {
        if (!stopped && sink.isReady(attempt)) act();
      };
      dispatcher.enqueue(attempt);
    };
    const pull = async (): Promise<void> => {
      try {
        const { done, value } = await results.next();
        if (stopped) return;
        if (done) return sink.end();
        const message = Message.of(value);
        whenReady(() => {
          sink.write(message);
          uncounted++;
          whenReady(pull);
        });
      } catch (failure) {
        if (!stopped) sink.end(failure);
        stop();
      }
    };
    whenReady(pull);
    return stop;
  }

  return (stream, sink) =>
    Symbol.asyncIterator in stream ? pumpEach(stream, sink) : pumpShared(stream, sink);
}
