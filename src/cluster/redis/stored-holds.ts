import { type Hold, type Holds, holdSchema } from '../../changes/holds.ts';
import { ClientError } from '../../errors.ts';
import type { RedisConnection } from './connection.ts';
import type { Rpc } from './rpc.ts';

const CONFIRM_MS = 5000;

/** A sorted set of holds, scored by when each may be forgotten. Adding one twice changes nothing. */
const MERGE = `
  redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, ARGV[1])
  for index = 2, #ARGV, 2 do redis.call('ZADD', KEYS[1], ARGV[index], ARGV[index + 1]) end
  local last = redis.call('ZRANGE', KEYS[1], -1, -1, 'WITHSCORES')[2]
  if last then redis.call('PEXPIRE', KEYS[1], math.ceil(last - ARGV[1])) end
  return redis.call('ZRANGE', KEYS[1], 0, -1)`;

/** Merges both ways, so a new node learns the holds, and an emptied Redis gets them back. */
export async function syncHolds(connection: RedisConnection, holds: Holds): Promise<void> {
  const own = holds.all.flatMap((hold) => [hold.keptUntilMs, JSON.stringify(hold)]);
  const stored = (await connection.redis.eval(
    MERGE,
    1,
    connection.key('holds'),
    Date.now(),
    ...own,
  )) as string[];
  holds.merge(stored.map((text) => holdSchema.parse(JSON.parse(text))));
}

/** A node's answer to a hold. */
export interface Confirmation {
  /** One of its views, feeds or lookups reads the table. */
  readonly isRead: boolean;
  /** How many nodes it has heard from in the last minute, itself included. */
  readonly nodes: number;
}

/** Waits until every node has applied the hold. Gives whether a view reads its table, or undefined without nodes. */
export async function spreadHold(rpc: Rpc, holds: readonly Hold[]): Promise<boolean | undefined> {
  const answers = (await rpc.askAll({ type: 'hold', holds }, CONFIRM_MS)) as (Confirmation | null)[];
  // A node that is cut off from Redis would go on reading the table. One that misses a release only stays stale.
  const isRelease = holds.every(({ untilMs }) => untilMs === 0);
  if (answers.some((answer) => !answer || (!isRelease && answer.nodes > answers.length))) {
    const message =
      'Not every node has confirmed. Check Redis and the nodes, then try again. A node that died counts for a minute.';
    throw new ClientError('UNAVAILABLE', message, { retryAfterMs: CONFIRM_MS });
  }
  return answers.length > 0 ? answers.some((answer) => answer?.isRead) : undefined;
}
