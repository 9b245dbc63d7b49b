import type { TestClickHouse } from '../test/support/clickhouse.ts';
import type { TestRedis } from '../test/support/redis.ts';
import { type Figure, median } from './report.ts';

export interface Options {
  readonly subscribers: number;
  readonly rounds: number;
  readonly roundMs: number;
  readonly scale: number;
  readonly tenantSeconds: number;
  readonly dist: string;
  readonly profile?: string;
}

/** What every scenario is given. */
export interface Stage {
  readonly options: Options;
  readonly clickhouse: TestClickHouse;
  readonly redis: TestRedis;
}

export type Scenario = (stage: Stage) => Promise<Figure[]>;

/** Empty tables and an empty Redis, so that no server inherits anything from the one before. */
export async function reset({ clickhouse, redis }: Stage): Promise<void> {
  await redis.client.flushall();
  for (const table of [
    'orders (id UInt32, amount Decimal(18, 2)) ENGINE = MergeTree ORDER BY id',
    "events (ts DateTime64(3, 'UTC'), id UInt32, amount Decimal(18, 2)) ENGINE = MergeTree ORDER BY (ts, id)",
  ]) {
    await clickhouse.sql(`CREATE OR REPLACE TABLE ${table}`);
  }
}

/** The median of the rounds, after one that warms up and does not count. */
export async function overRounds({ options }: Stage, round: () => Promise<number>): Promise<number> {
  const values = [];
  for (let count = 0; count <= options.rounds; count++) values.push(await round());
  return median(values.slice(1));
}

export async function timed<T>(work: () => Promise<T>): Promise<[ms: number, outcome: T]> {
  const start = performance.now();
  const outcome = await work();
  return [performance.now() - start, outcome];
}
