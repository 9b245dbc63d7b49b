import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { SharedMemory } from '../delivery/shared-memory.ts';
import { ClientError } from '../errors.ts';
import { registerGauge } from '../monitoring.ts';
import type { Services } from '../services.ts';
import { type Channel, Connection } from './connection.ts';

/** A drain takes this long for each connection, up to its limit, so that a few are not kept waiting. */
const DRAIN_STEP_MS = 50;

function shutdownError(): ClientError {
  return new ClientError('UNAVAILABLE', 'The gateway is shutting down.', { retryAfterMs: 1000 });
}

/** The open connections of all transports. */
export class Connections {
  draining = false;
  readonly #open = new Set<Connection>();

  constructor(
    private readonly services: Services,
    private readonly memory: SharedMemory,
  ) {
    const help = 'Open WebSockets, streams and callback subscriptions.';
    registerGauge(services.registry, 'livehouse_connections', help, () => this.count);
  }

  get count(): number {
    return this.#open.size;
  }

  /** Why no connection can be taken now, if none can. */
  refusal(): ClientError | undefined {
    const { maxConnections } = this.services.settings;
    if (this.draining) return shutdownError();
    if (this.#open.size < maxConnections) return undefined;
    const message = `The gateway is at its limit of ${maxConnections} connections.`;
    return new ClientError('UNAVAILABLE', message, { retryAfterMs: 5000 });
  }

  add(channel: Channel, clientId: string): Connection {
    const connection = new Connection(channel, clientId, this.services, this.memory);
    this.#open.add(connection);
    channel.stream.on('close', () => {
      connection.dispose();
      this.#open.delete(connection);
    });
    return connection;
  }

  /** Asks everyone to reconnect, a few at a time, so that the other nodes are not hit by all at once. */
  async drain(): Promise<void> {
    this.draining = true;
    const stepMs = Math.min(DRAIN_STEP_MS, this.services.settings.drainMs / this.#open.size);
    let atMs = performance.now();
    for (const connection of this.#open) {
      const waitMs = atMs - performance.now();
      if (waitMs > 0) await sleep(waitMs);
      atMs += stepMs;
      if (this.#open.has(connection)) connection.askToReconnect(shutdownError());
    }
    await Promise.allSettled([...this.#open].map(({ stream }) => once(stream, 'close')));
  }
}
