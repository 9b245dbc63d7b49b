import type { ExecutionResult, OperationTypeNode } from 'graphql';
import type { WebSocket } from 'ws';
import { Lifetime } from '../delivery/lifetime.ts';
import { formatError, Message } from '../delivery/message.ts';
import type { Sink } from '../delivery/pump.ts';
import { ClientError } from '../errors.ts';
import type { Connection } from './connection.ts';
import type { Endpoint } from './endpoint.ts';
import { envelopeOf, type FrameWriter } from './frames.ts';
import type { OperationRequest, StartOperation } from './start-operation.ts';

/** What the operations of one WebSocket share. */
export interface OperationHost {
  readonly endpoint: Endpoint;
  readonly socket: WebSocket;
  readonly connection: Connection;
  readonly frames: FrameWriter;
  /** The running operations, by id. An operation removes itself when it ends. */
  readonly operations: Map<string, WebSocketOperation>;
}

/** Writes a message that has a payload, unless the socket has begun to close. */
function send({ socket, connection, frames }: OperationHost, envelope: string, payload: Message): void {
  if (socket.readyState !== socket.OPEN) return;
  frames.write(envelope, payload);
  connection.chargeIfUnsent(payload);
}

export function sendText({ socket, connection, frames }: OperationHost, message: object): void {
  if (socket.readyState !== socket.OPEN) return;
  const text = new Message(JSON.stringify(message));
  frames.writeText(text.json);
  connection.chargeIfUnsent(text);
}

export function sendErrors(host: OperationHost, id: string, errors: ExecutionResult['errors']): void {
  send(host, envelopeOf('error', id), new Message(JSON.stringify(errors?.map(formatError))));
}

/** One operation on a WebSocket, from the client's `subscribe` until either side ends it. */
export class WebSocketOperation implements Sink {
  readonly #lifetime = new Lifetime();
  readonly #envelope: string;

  constructor(
    private readonly host: OperationHost,
    private readonly id: string,
  ) {
    this.#envelope = envelopeOf('next', id);
    host.operations.set(id, this);
  }

  get socket(): FrameWriter {
    return this.host.frames;
  }

  isClosing(): boolean {
    return this.host.connection.isClosing;
  }

  async run(start: StartOperation, context: OperationRequest['context']): Promise<void> {
    const { endpoint, connection } = this.host;
    const lifetime = this.#lifetime;
    let answered: (() => void) | undefined;
    // A client sends again what was not answered when its socket closed, and would store a mutation's rows twice.
    const admit = (kind: OperationTypeNode): void => {
      if (this.isClosing()) throw new ClientError('UNAVAILABLE', 'The connection is closing.');
      if (kind === 'mutation') answered = connection.delayClose();
    };
    try {
      const outcome = await start({ context, lifetime, isWritable: (resume) => this.isReady(resume), admit });
      if (lifetime.hasEnded || (this.isClosing() && !answered)) return;
      if (outcome.kind === 'stream') {
        lifetime.onEnd(endpoint.pump(outcome.stream, this));
      } else if (outcome.result.errors && !('data' in outcome.result)) {
        this.#finish(outcome.result.errors);
      } else {
        const message = Message.of(outcome.result);
        this.socket.gather(() => {
          send(this.host, this.#envelope, message);
          this.end();
        });
      }
    } catch (error) {
      this.end(error);
    } finally {
      answered?.();
    }
  }

  isReady(resume: () => void): boolean {
    return this.host.connection.isReady(resume, this);
  }

  write(message: Message): void {
    this.host.connection.checkBudget(message);
    send(this.host, this.#envelope, message);
  }

  end(failure?: unknown): void {
    this.#finish(failure === undefined ? undefined : [this.host.endpoint.mask(failure)]);
  }

  /** Ends the operation without a word, as the client has ended it or has gone. */
  cancel(): void {
    if (this.#lifetime.hasEnded) return;
    this.host.operations.delete(this.id);
    this.#lifetime.release();
    this.host.connection.stopWaiting(this);
  }

  #finish(errors: ExecutionResult['errors']): void {
    if (this.#lifetime.hasEnded) return;
    if (errors) sendErrors(this.host, this.id, errors);
    else sendText(this.host, { id: this.id, type: 'complete' });
    this.cancel();
  }
}
