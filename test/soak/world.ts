import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { startClickHouse } from '../support/clickhouse.ts';
import { ADMIN_TOKEN, JWT_SECRET, schemaFolder } from '../support/gateway.ts';
import { startProxy } from '../support/proxy.ts';
import { startRedis } from '../support/redis.ts';
import { schemaOf, TABLE } from './schema.ts';

export const MAX_QUERIES = 6;

export type World = Awaited<ReturnType<typeof startWorld>>;
export type SoakNode = Awaited<ReturnType<typeof startNode>>;

/** ClickHouse, Redis and the nodes, each in a process of its own, all on loopback. */
export async function startWorld(size: number, every: string | undefined, settings: object) {
  const [clickhouse, redis] = await Promise.all([startClickHouse(), startRedis()]);
  await clickhouse.sql(TABLE);
  const folder = schemaFolder(schemaOf(every));
  const nodes = await Promise.all(
    Array.from({ length: size }, () =>
      startNode(clickhouse.url, redis.url, { schema: folder.path, ...settings }),
    ),
  );
  return {
    clickhouse,
    redis,
    nodes,
    async stop() {
      await Promise.all(nodes.map((node) => node.stop()));
      await Promise.all([clickhouse.stop(), redis.stop()]);
      folder.remove();
    },
  };
}

async function startNode(clickhouseUrl: string, redisUrl: string, settings: object) {
  // As plain TCP, so that the proxy keeps no record of requests.
  const toClickHouse = await startProxy(clickhouseUrl.replace('http:', 'tcp:'));
  const toRedis = await startProxy(redisUrl);
  const options = JSON.stringify({
    port: 0,
    clickhouseUrl: toClickHouse.url.replace('tcp:', 'http:'),
    redisUrl: toRedis.url,
    jwtSecret: JWT_SECRET,
    adminToken: ADMIN_TOKEN,
    maxQueries: MAX_QUERIES,
    queryTimeout: '3s',
    rateLimit: '1000/s',
    logLevel: process.env.LIVEHOUSE_LOG_LEVEL ?? 'silent',
    ...settings,
  });
  let child: ChildProcess;
  let exited: Promise<unknown>;
  const report = async () =>
    Promise.race([
      once(child, 'message').then(([message]) => message),
      exited.then(() => Promise.reject(new Error('A node has ended.'))),
    ]);

  const node = {
    /** Another after each start. */
    url: '',
    toClickHouse,
    toRedis,
    /** Since when it has run without being killed or frozen. */
    runsSinceMs: Number.POSITIVE_INFINITY,
    async start() {
      child = fork(new URL('node.ts', import.meta.url), [options], {
        execArgv: ['--import=tsx/esm', '--expose-gc'],
      });
      const kill = child.kill.bind(child, 'SIGKILL');
      process.once('exit', kill);
      exited = once(child, 'exit').then(() => process.off('exit', kill));
      node.url = await report();
      node.runsSinceMs = Date.now();
    },
    async signal(name: 'SIGKILL' | 'SIGSTOP' | 'SIGCONT') {
      node.runsSinceMs = name === 'SIGCONT' ? Date.now() : Number.POSITIVE_INFINITY;
      child.kill(name);
      if (name === 'SIGKILL') await exited;
    },
    usage() {
      child.send('report');
      return report();
    },
    /** The sum of the series that start with this text. */
    async metric(series: string) {
      return sumOf(
        series,
        await (await fetch(new URL('/metrics', node.url), { headers: { connection: 'close' } })).text(),
      );
    },
    async stop() {
      await node.signal('SIGKILL');
      await Promise.all([toClickHouse.stop(), toRedis.stop()]);
    },
  };
  await node.start();
  return node;
}

function sumOf(series: string, metrics: string) {
  const lines = metrics.split('\n').filter((line) => line.startsWith(series));
  return lines.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}
