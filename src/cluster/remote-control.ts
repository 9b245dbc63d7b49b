import { requireTableName } from '../analysis/table-names.ts';
import { Holds } from '../changes/holds.ts';
import { messageOf, OperatorError } from '../errors.ts';
import type { Settings } from '../settings.ts';
import { RedisConnection } from './redis/connection.ts';
import { Rpc } from './redis/rpc.ts';
import { spreadHold, syncHolds } from './redis/stored-holds.ts';

/** Steers the nodes on a Redis from outside. Every method rejects with an `OperatorError`. */
export interface RemoteControl {
  /** Gives how many listeners heard it. */
  announce(table: string): Promise<number>;
  /**
   * Resolves once every node has applied the hold, with whether any view reads the table.
   * That is undefined if no node is running. Nodes that start later apply the hold too.
   */
  hold(table: string, forMs: number): Promise<boolean | undefined>;
  release(table: string): Promise<boolean | undefined>;
  close(): Promise<void>;
}

export function remoteControl({
  redisUrl,
  redisPrefix,
}: Pick<Settings, 'redisUrl' | 'redisPrefix'>): RemoteControl {
  if (!redisUrl) throw new OperatorError('Set REDIS_URL.');
  const ignore = (): void => {};
  const connection = new RedisConnection(redisUrl, redisPrefix, []);
  const rpc = new Rpc(connection, ignore, ignore);
  const holds = new Holds(ignore);
  let opened: Promise<Error | undefined> | undefined;

  async function command<T>(text: string, work: (table: string) => Promise<T>): Promise<T> {
    try {
      const table = requireTableName(text);
      opened ??= connection.open();
      const failure = await opened;
      if (failure) throw new OperatorError(`Cannot reach the Redis in REDIS_URL: ${failure.message}`);
      return await work(table);
    } catch (cause) {
      throw new OperatorError(messageOf(cause), { cause });
    }
  }

  function hold(text: string, forMs: number): Promise<boolean | undefined> {
    return command(text, async (table) => {
      // The new word must be later than the stored one, and be kept for as long.
      await syncHolds(connection, holds);
      const latest = holds.set(table, forMs);
      await syncHolds(connection, holds);
      return spreadHold(rpc, latest);
    });
  }

  return {
    announce: (text) => command(text, (table) => connection.publish('insert', table)),
    hold,
    release: (table) => hold(table, 0),
    async close() {
      connection.close();
      holds.close();
    },
  };
}
