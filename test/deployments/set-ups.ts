import { startClickHouse } from '../support/clickhouse.ts';
import { startProxy } from '../support/proxy.ts';
import { freePort } from '../support/wait.ts';

/** Two servers that make the cluster `two`. */
export async function startShards() {
  const ports = [await freePort(), await freePort()];
  const shard = ports.map((port) => ({ replica: { host: '127.0.0.1', port } }));
  return Promise.all(
    ports.map(async (port) => {
      const server = await startClickHouse({
        config: { tcp_port: port, remote_servers: { two: { shard } } },
      });
      await server.sql('SYSTEM START LISTEN TCP');
      return server;
    }),
  );
}

/** Two servers behind a balancer that sends requests to each in turn. */
export async function startBalanced(settings: object) {
  const users = { own: { settings } };
  const servers = await Promise.all([startClickHouse({ users }), startClickHouse({ users })]);
  const urls = servers.map((server) => server.urlFor('own'));
  const balancer = await startProxy(urls[0]);
  let turn = 0;
  balancer.balance(() => urls[turn++ % 2]);
  return { servers, balancer };
}
