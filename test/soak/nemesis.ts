import type { SoakNode, World } from './world.ts';

type Fault = (world: World, node: SoakNode) => [harm: () => unknown, mend: () => unknown];

export const FAULTS: Record<string, Fault> = {
  'kill a node': (_, node) => [() => node.signal('SIGKILL'), node.start],
  'freeze a node': (_, node) => [() => node.signal('SIGSTOP'), () => node.signal('SIGCONT')],
  'cut a node off from Redis': (_, { toRedis }) => [toRedis.cut, toRedis.restore],
  'silence the way to Redis': (_, { toRedis }) => [toRedis.blackhole, toRedis.restore],
  'cut a node off from ClickHouse': (_, { toClickHouse }) => [toClickHouse.cut, toClickHouse.restore],
  'kill Redis': ({ redis }) => [redis.kill, redis.restart],
  'freeze Redis': ({ redis }) => [redis.freeze, redis.thaw],
  'flush Redis': ({ redis }) => [() => redis.client.flushall(), () => {}],
  'fill Redis': ({ redis: { client } }) => [
    () => client.config('SET', 'maxmemory', 1),
    () => client.config('SET', 'maxmemory', 0),
  ],
  'kill ClickHouse': ({ clickhouse }) => [clickhouse.kill, clickhouse.restart],
  'freeze ClickHouse': ({ clickhouse }) => [clickhouse.freeze, clickhouse.thaw],
};

/** Every fault once, in a random order, and so on for ever. */
export function* faultNames(below: (limit: number) => number) {
  for (const deck: string[] = []; ;) {
    if (deck.length === 0) deck.push(...Object.keys(FAULTS));
    yield* deck.splice(below(deck.length), 1);
  }
}
