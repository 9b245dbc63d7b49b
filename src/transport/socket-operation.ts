import { type ExecutionArgs, type ExecutionResult, type GraphQLError, getOperationAST } from 'graphql';
import { isAsyncIterable } from 'graphql-yoga';
import type { WebSocket } from 'ws';
import { Operation } from '../delivery/context.ts';
import { Message } from '../delivery/message.ts';
import type { Sink } from '../delivery/pump.ts';
import type { Connection } from './connections.ts';
import type { Endpoint } from './endpoint.ts';
import { envelopeOf, writeFrame } from './frames.ts';
import type { Yoga } from './yoga.ts';

/** Carries the errors that end an operation through graphql-ws, which would keep only a message. */
export class OperationFailure extends Error {
  constructor(readonly errors: readonly GraphQLError[]) {
    super();
  }
}

export interface Line {
  readonly socket: WebSocket;
  readonly connection: Connection;
}

async function* only(result: ExecutionResult): AsyncIterable<ExecutionResult> {
  yield result;
}

/**
 * One operation on a WebSocket. graphql-ws iterates it, but it never yields, as it writes its messages itself:
 * iterating only tells graphql-ws when the operation has ended, and us when the client has ended it.
 */
export class SocketOperation implements AsyncIterableIterator<never>, Sink {
  readonly operation = new Operation();
  readonly #envelope: string;
  #stop: (() => void) | undefined;
  #settle: ((failure?: OperationFailure) => void) | undefined;
  readonly #ended = new Promise<OperationFailure | undefined>((resolve) => {
    this.#settle = resolve;
  });

  constructor(
    private readonly endpoint: Endpoint,
    private readonly line: Line,
    id: string,
  ) {
    this.#envelope = envelopeOf(id);
  }

  async run(enveloped: ReturnType<Yoga['getEnveloped']>, args: ExecutionArgs): Promise<void> {
    const kind = getOperationAST(args.document, args.operationName)?.operation;
    // A client sends again what was not answered and completed when its socket closed, and would store it twice.
    const answered = kind === 'mutation' ? this.line.connection.stayForAnswer() : undefined;
    try {
      const contextValue = await enveloped.contextFactory();
      const result = await (kind === 'subscription' ? enveloped.subscribe : enveloped.execute)({
        ...args,
        contextValue,
      });
      if (!this.#settle) return;
      if (isAsyncIterable<ExecutionResult>(result)) {
        this.#stop = this.endpoint.pump(this.operation.shared ?? result, this);
      } else if (result.errors && !('data' in result)) {
        this.#finish(result.errors);
      } else if (answered) {
        this.write(Message.of(result));
        this.end();
      } else {
        this.#stop = this.endpoint.pump(only(result), this);
      }
    } catch (error) {
      this.end(error);
    } finally {
      if (answered) setImmediate(answered);
    }
  }

  isReady(resume: () => void): boolean {
    return this.line.connection.isReady(resume);
  }

  write(message: Message): void {
    const { socket, connection } = this.line;
    if (socket.readyState === socket.OPEN) writeFrame(connection.link.stream, this.#envelope, message);
  }

  end(failure?: unknown): void {
    this.#finish(failure === undefined ? undefined : [this.endpoint.mask(failure)]);
  }

  async next(): Promise<IteratorResult<never>> {
    const failure = await this.#ended;
    if (failure) throw failure;
    return { done: true, value: undefined };
  }

  async return(): Promise<IteratorResult<never>> {
    this.end();
    return { done: true, value: undefined };
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  #finish(errors: readonly GraphQLError[] | undefined): void {
    this.#settle?.(errors && new OperationFailure(errors));
    this.#settle = undefined;
    this.#stop?.();
    this.operation.abandon();
  }
}
