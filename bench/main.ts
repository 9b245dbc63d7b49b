import { availableParallelism, cpus } from 'node:os';
import { Argument, InvalidArgumentError, program } from 'commander';
import { startClickHouse } from '../test/support/clickhouse.ts';
import { startRedis } from '../test/support/redis.ts';
import {
  compression,
  crowd,
  own,
  panels,
  redis,
  selections,
  shared,
  sizes,
  tracing,
  transports,
  workers,
} from './fan-out-scenarios.ts';
import { incremental } from './incremental.ts';
import { delay, query, storm } from './refresh-scenarios.ts';
import { figureCells, table } from './report.ts';
import { neighbour, start } from './schema-scenarios.ts';
import type { Options, Scenario } from './stage.ts';
import { diff, feed, insert } from './stream-scenarios.ts';
import { dashboard, tenantLoads, tenantShapes, tenants } from './tenants/scenarios.ts';

const SCENARIOS: Record<string, Scenario> = {
  tenants,
  'tenant-loads': tenantLoads,
  'tenant-shapes': tenantShapes,
  dashboard,
  shared,
  own,
  panels,
  compression,
  transports,
  redis,
  workers,
  tracing,
  crowd,
  sizes,
  selections,
  delay,
  query,
  storm,
  diff,
  feed,
  insert,
  incremental,
  neighbour,
  start,
};

function positive(text: string): number {
  if (Number(text) > 0) return Number(text);
  throw new InvalidArgumentError('Expected a number above 0.');
}

program
  .name('npm run bench --')
  .addArgument(new Argument('[scenarios...]', 'Default: all').choices(Object.keys(SCENARIOS)))
  .option('--subscribers <count>', 'The size of a fan-out', positive, 5000)
  .option('--scale <factor>', 'Multiplies the large row counts', positive, 1)
  .option('--rounds <count>', 'Rounds that count, after one that warms up', positive, 5)
  .option('--round-ms <ms>', 'The least length of a round', positive, 700)
  .option('--tenant-seconds <seconds>', 'The length of a run of `tenants`', positive, 120)
  .option('--dist <folder>', 'The build of Livehouse to measure', 'dist')
  .option('--profile <folder>', "Where to save the servers' CPU profiles")
  .parse();

const stage = {
  options: program.opts<Options>(),
  clickhouse: await startClickHouse(),
  redis: await startRedis(),
};
const stop = (): Promise<unknown> => Promise.all([stage.clickhouse.stop(), stage.redis.stop()]);
// An interrupted run must not leave a hundred million rows on the disk.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => stop().then(() => process.exit(1)));

const report = [['Scenario', 'Measure', 'Figure', 'Target', '']];
try {
  const version = await stage.clickhouse.sql('SELECT version()');
  console.log(
    `${availableParallelism()} × ${cpus()[0]?.model}, Node ${process.version}, ClickHouse ${version}`,
  );
  for (const [name, scenario] of Object.entries(SCENARIOS)) {
    if (program.args.length > 0 && !program.args.includes(name)) continue;
    for (const figure of await scenario(stage)) report.push([name, ...figureCells(figure)]);
  }
} finally {
  console.log(`\n${table(report)}`);
  await stop();
}
