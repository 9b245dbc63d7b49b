import { EventEmitter, once } from 'node:events';
import { type Connection, type Operation, open, stayAwake } from './client.ts';

/** Below the length of Node's queue of unaccepted connections, past which the kernel delays them by a second. */
const HANDSHAKES_AT_ONCE = 100;
const PATIENCE_MS = 30_000;

export interface Message {
  /** Who got it, in order of joining. */
  readonly subscriber: number;
  readonly json: string;
  /** The start of the operation id that it should carry, on a WebSocket. */
  readonly id: string | undefined;
}

/** Subscribers, each on its own connection. Messages are only stored while the clock runs. */
export class Crowd implements Disposable {
  readonly #port: number;
  readonly #connections: Connection[] = [];
  readonly #events = new EventEmitter();
  #messages: Message[] = [];
  #wanted = 0;

  constructor(port: number) {
    this.#port = port;
  }

  get size(): number {
    return this.#connections.length;
  }

  get bytesRead(): number {
    return this.#connections.reduce((sum, connection) => sum + connection.bytesRead(), 0);
  }

  /** Adds subscribers, and gives their first messages, of which each gets `messagesEach`. */
  async join(
    count: number,
    operationOf: (subscriber: number) => Operation,
    messagesEach = 1,
  ): Promise<Message[]> {
    const size = this.size + count;
    const admit = async (): Promise<void> => {
      while (this.size < size) {
        const subscriber = this.size;
        const connection = open(this.#port, operationOf(subscriber), (json, id) => {
          const count = this.#messages.push({ subscriber, json, id });
          if (count === this.#wanted) this.#events.emit('complete');
          else if (count === 1) stayAwake(() => this.#messages.length < this.#wanted);
        });
        this.#connections.push(connection);
        await connection.opened;
      }
    };
    const [messages] = await Promise.all([
      this.receive(count * messagesEach),
      ...Array.from({ length: HANDSHAKES_AT_ONCE }, admit),
    ]);
    return messages;
  }

  /** All messages since the last call, once there are at least so many. */
  async receive(count = this.size): Promise<Message[]> {
    this.#wanted = count;
    if (this.#messages.length < count) {
      await once(this.#events, 'complete', { signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => {
        throw new Error(`Only ${this.#messages.length} of ${count} messages came`);
      });
    }
    this.#wanted = 0;
    return this.#messages.splice(0);
  }

  [Symbol.dispose](): void {
    for (const connection of this.#connections) connection.close();
  }
}
