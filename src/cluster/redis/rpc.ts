import { randomUUID } from 'node:crypto';
import type { Channel, RedisConnection } from './connection.ts';
import type { Message } from './messages.ts';

/** Redis drops a listener that falls some megabytes behind, so larger bodies travel through a key. */
const LONGEST_INLINE = 256 * 1024;
const PARCEL_LIFE_MS = 10_000;

interface Header {
  readonly from: string;
  /** The sender waits for an answer under this number. */
  readonly ask?: number;
  readonly answers?: number;
  readonly cancels?: number;
  /** The key that holds the body. */
  readonly parcel?: string;
}

/** What it gives, or resolves with, is the answer. `signal` aborts when the asker stops waiting. */
export type Handler = (message: Message, from: string, signal: AbortSignal) => unknown;

interface Pending {
  readonly to: string | undefined;
  answered(answer: unknown): void;
  end(): void;
}

/** Messages, questions and answers between nodes. An answer that does not come is null, never an error. */
export class Rpc {
  readonly #pending = new Map<number, Pending>();
  readonly #serving = new Map<string, AbortController>();
  #asked = 0;

  constructor(
    private readonly connection: RedisConnection,
    private readonly handle: Handler,
    private readonly onError: (error: unknown) => void,
  ) {
    connection.on('message', (channel, text) => {
      if (channel === 'nodes' || channel === connection.inbox) this.#receive(text, channel).catch(onError);
    });
    connection.on('down', () => {
      for (const pending of this.#pending.values()) pending.end();
      for (const serving of this.#serving.values()) serving.abort();
    });
  }

  /** Tells every node, this one included. Resolves, with whether it worked, once Redis has it. */
  async tell(message: Message): Promise<boolean> {
    return (await this.#send('nodes', {}, message)) > 0;
  }

  /** Waits until the node answers, `signal` aborts, the connection goes down or `giveUpOn` is called. */
  ask(node: string, message: Message, signal: AbortSignal): Promise<unknown> {
    const ask = ++this.#asked;
    return new Promise((resolve) => {
      const answered = (answer: unknown): void => {
        this.#pending.delete(ask);
        signal.removeEventListener('abort', end);
        resolve(answer);
      };
      const end = (): void => {
        answered(null);
        void this.#send(`node:${node}`, { cancels: ask }, null);
      };
      this.#pending.set(ask, { to: node, answered, end });
      signal.addEventListener('abort', end);
      void this.#send(`node:${node}`, { ask }, message).then((heard) => heard > 0 || answered(null));
    });
  }

  /** Waits for the answers of all who hear it, or of `enough` of them. Gives null for each that is missing. */
  askAll(message: Message, timeoutMs: number, enough = Number.POSITIVE_INFINITY): Promise<unknown[]> {
    const ask = ++this.#asked;
    const answers: unknown[] = [];
    let expected = enough;
    return new Promise((resolve) => {
      const end = (): void => {
        this.#pending.delete(ask);
        clearTimeout(timer);
        resolve(answers.length < expected ? [...answers, null] : answers);
      };
      const timer = setTimeout(end, timeoutMs);
      const answered = (answer: unknown): void => {
        if (answers.push(answer) >= expected) end();
      };
      this.#pending.set(ask, { to: undefined, answered, end });
      void this.#send('nodes', { ask }, message).then((heard) => {
        if (heard >= 0) expected = Math.min(expected, heard);
        if (heard < 0 || answers.length >= expected) end();
      });
    });
  }

  /** The node has gone, or may have missed what it was asked. */
  giveUpOn(node: string): void {
    for (const pending of this.#pending.values()) if (pending.to === node) pending.end();
  }

  /** Gives how many heard it, or -1 if it could not be sent. */
  async #send(channel: Channel, fields: Omit<Header, 'from'>, body: unknown): Promise<number> {
    const { connection } = this;
    if (!connection.isUp) return -1;
    const header = { ...fields, from: connection.id };
    const text = JSON.stringify(body);
    try {
      if (channel === 'nodes' || text.length <= LONGEST_INLINE) {
        return await connection.publish(channel, `${JSON.stringify(header)}\n${text}`);
      }
      const parcel = randomUUID();
      await connection.redis.set(connection.key(`parcel:${parcel}`), text, 'PX', PARCEL_LIFE_MS);
      return await connection.publish(channel, `${JSON.stringify({ ...header, parcel })}\n`);
    } catch (error) {
      this.onError(error);
      return -1;
    }
  }

  /** Up to its first await this runs in the order in which Redis delivered, and handlers rely on that. */
  async #receive(text: string, channel: Channel): Promise<void> {
    const split = text.indexOf('\n');
    const { from, ask, answers, cancels, parcel }: Header = JSON.parse(text.slice(0, split));
    if (cancels) return this.#serving.get(`${from} ${cancels}`)?.abort();
    const body = JSON.parse(parcel ? await this.#collect(parcel) : text.slice(split + 1));
    if (answers) return this.#pending.get(answers)?.answered(body);

    const serving = new AbortController();
    if (ask && channel !== 'nodes') this.#serving.set(`${from} ${ask}`, serving);
    let answer: unknown = null;
    try {
      answer = (body && (await this.handle(body, from, serving.signal))) ?? null;
    } finally {
      this.#serving.delete(`${from} ${ask}`);
      const isLost = ask && (await this.#send(`node:${from}`, { answers: ask }, answer)) < 0;
      if (isLost) await this.#send(`node:${from}`, { answers: ask }, null);
    }
  }

  async #collect(parcel: string): Promise<string> {
    return (
      (await this.connection.redis.getdel(this.connection.key(`parcel:${parcel}`)).catch(this.onError)) ??
      'null'
    );
  }
}
