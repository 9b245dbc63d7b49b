import { randomUUID } from 'node:crypto';
import { EventEmitter } from 'node:events';
import { Redis } from 'ioredis';
import { OperatorError } from '../../errors.ts';
import { redisOptions } from './options.ts';

export const BEAT_MS = 500;
/** Silence is counted in beats, not by the clock, so that a pause of this process is not taken for another's. */
export const PATIENCE_BEATS = 6;

/** Refusals that waiting will not mend. */
const MISCONFIGURED = /^(WRONGPASS|NOAUTH|NOPERM|DENIED|ERR (AUTH|invalid password|DB index|SELECT))/;

/** Every node hears `insert` (writers), `nodes` (other nodes) and `slots` (the cap). */
export type Channel = 'insert' | 'nodes' | 'slots' | `node:${string}`;

interface ConnectionEvents {
  up: [];
  /** Also when the first attempt fails. Messages may have been missed since a little before. */
  down: [cause: Error];
  /** A round trip has just worked. */
  beat: [];
  message: [channel: Channel, text: string];
}

/**
 * A connection for commands and one for listening, kept alive. The connection is up while what the first
 * publishes comes back on the second, which also finds out a connection that died without a word.
 */
export class RedisConnection extends EventEmitter<ConnectionEvents> {
  readonly id = randomUUID();
  readonly inbox: Channel = `node:${this.id}`;
  readonly redis: Redis;
  readonly #listener: Redis;
  #state: 'new' | 'up' | 'down' | 'closed' = 'new';
  #silentBeats = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    url: string,
    private readonly prefix: string,
    channels: readonly Channel[],
  ) {
    super();
    this.redis = new Redis(redisOptions(url));
    this.#listener = new Redis(redisOptions(url));
    const fail = (error: Error): void => this.#fail(error);
    for (const client of [this.redis, this.#listener]) {
      client.on('error', fail).on('close', () => fail(new Error('The connection closed.')));
    }
    this.redis.on('ready', () => this.#ping());
    this.#listener.on('ready', () => {
      const names = [...channels, this.inbox].map((channel) => this.key(channel));
      this.#listener.subscribe(...names).then(() => this.#ping(), fail);
    });
    this.#listener.on('message', (name, text) => {
      const channel = name.slice(prefix.length + 1) as Channel;
      if (channel === this.inbox && text === '') this.#echoed();
      else this.emit('message', channel, text);
    });
  }

  get isUp(): boolean {
    return this.#state === 'up';
  }

  /** The full name of a key or channel. */
  key(name: string): string {
    return `${this.prefix}:${name}`;
  }

  /**
   * Makes the first attempt, gives the cause if it fails, and keeps trying until `close`.
   * Rejects with an `OperatorError` if this Redis will never do.
   */
  async open(): Promise<Error | undefined> {
    const failure = await new Promise<Error | undefined>((resolve) => {
      this.once('up', () => resolve(undefined)).once('down', resolve);
      this.#timer = setInterval(() => this.#beat(), BEAT_MS);
      this.#beat();
    });
    if (failure && MISCONFIGURED.test(failure.message)) {
      throw new OperatorError(`Redis refused the login in REDIS_URL: ${failure.message}`);
    }
    if ((await this.redis.info('cluster').catch(() => '')).includes('cluster_enabled:1')) {
      throw new OperatorError(
        'Redis Cluster is not supported. Point REDIS_URL at one server, or at Sentinel.',
      );
    }
    return failure;
  }

  /** Gives how many heard it. A failure takes the connection down, so that a lost message is always followed by `up`. */
  async publish(channel: Channel, text: string): Promise<number> {
    try {
      return await this.redis.publish(this.key(channel), text);
    } catch (error) {
      this.#fail(error as Error);
      throw error;
    }
  }

  close(): void {
    clearInterval(this.#timer);
    this.#fail(new Error('The connection was closed.'));
    this.#state = 'closed';
    for (const client of [this.redis, this.#listener]) client.disconnect();
  }

  #beat(): void {
    const isDead = ++this.#silentBeats > PATIENCE_BEATS;
    if (isDead) {
      this.#silentBeats = 0;
      this.#fail(new Error('Redis does not answer.'));
    }
    for (const client of [this.redis, this.#listener]) {
      // A failed attempt is reported as an event.
      if (client.status === 'wait' || client.status === 'end') client.connect().catch(() => {});
      else if (isDead && client.status !== 'connecting') client.disconnect();
    }
    this.#ping();
  }

  #ping(): void {
    if (this.redis.status === 'ready') this.#pingPrimary().catch((error) => this.#fail(error));
  }

  /** A replica passes a message to its own listeners alone, so the nodes on it would be cut off unawares. */
  async #pingPrimary(): Promise<void> {
    if (!(await this.redis.info('replication')).includes('role:slave')) {
      await this.publish(this.inbox, '');
      return;
    }
    this.#fail(new Error('It is a replica, not the primary.'));
    for (const client of [this.redis, this.#listener]) client.disconnect();
  }

  #echoed(): void {
    if (this.#state === 'closed' || this.redis.status !== 'ready') return;
    this.#silentBeats = 0;
    const wasUp = this.isUp;
    this.#state = 'up';
    if (wasUp) this.emit('beat');
    else this.emit('up');
  }

  #fail(cause: Error): void {
    if (this.#state === 'down' || this.#state === 'closed') return;
    this.#state = 'down';
    this.emit('down', cause);
  }
}
