import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { findRedis } from './find-redis.ts';
import { freePort, until } from './wait.ts';

export type TestRedis = Awaited<ReturnType<typeof startRedis>>;

/**
 * A real Redis on a free port, which saves nothing. `extraArgs` follow the program's name, so a
 * configuration file may come first. With `--requirepass`, `url` and `client` carry the password.
 */
export async function startRedis(extraArgs: string[] = []) {
  const folder = await mkdtemp(join(tmpdir(), 'livehouse-test-'));
  const port = await freePort();
  const password = extraArgs.includes('--requirepass') && extraArgs[extraArgs.indexOf('--requirepass') + 1];
  const url = `redis://${password ? `:${encodeURIComponent(password)}@` : ''}127.0.0.1:${port}`;
  const args = [...extraArgs, '--port', `${port}`, '--bind', '127.0.0.1', '--save', '', '--dir', folder];

  function launch() {
    const child = spawn(findRedis(), args, { stdio: 'ignore' });
    const kill = () => child.kill('SIGKILL');
    process.once('exit', kill);
    return { child, ended: once(child, 'exit').then(() => process.off('exit', kill)) };
  }

  let server = launch();
  const client = new Redis(url, { retryStrategy: () => 20, maxRetriesPerRequest: null }).on(
    'error',
    () => {},
  );
  const ready = () => until(async () => client.status === 'ready' && client.ping());
  await ready();

  async function kill() {
    server.child.kill('SIGKILL');
    await server.ended;
  }

  return {
    url,
    port,
    /** Reconnects by itself. `stop` closes it. */
    client,
    pid: () => server.child.pid as number,
    kill,
    /** Kills it if it still runs, then starts it empty on the same port. */
    async restart() {
      await kill();
      server = launch();
      await ready();
    },
    freeze: () => void server.child.kill('SIGSTOP'),
    thaw: () => void server.child.kill('SIGCONT'),
    async stop() {
      client.disconnect();
      await kill();
      await rm(folder, { recursive: true, force: true });
    },
  };
}
