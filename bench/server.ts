import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { request } from 'node:http';
import { join, resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { freePort, until } from '../test/support/wait.ts';
import type { Probe } from './servers/probe.ts';
import { reset, type Stage } from './stage.ts';

export const SECRET = 'a secret that guards nothing but a benchmark';

export interface Contender {
  readonly name: string;
  /** A file in servers/ and its arguments. Without one it is Livehouse. */
  readonly peer?: readonly [file: string, ...args: string[]];
  /** Livehouse's schema folder. Default: that of the fan-outs. */
  readonly schema?: string;
  readonly database?: string;
  readonly withoutRedis?: boolean;
  readonly withTokens?: boolean;
  readonly withTracing?: boolean;
  /** More flags for `serve`. */
  readonly flags?: readonly string[];
  /** Called while a fan-out's whole crowd is connected. */
  inspect?(server: Server): Promise<void>;
}

export const LIVEHOUSE: Contender = { name: 'Livehouse' };
export const YOGA: Contender = { name: 'Yoga', peer: ['yoga'] };
export const YOGA_TUNED: Contender = { name: 'Tuned Yoga', peer: ['yoga', 'tuned'] };
export const MERCURIUS: Contender = { name: 'Mercurius', peer: ['mercurius'] };
export const FLOOR: Contender = { name: 'Floor', peer: ['floor'] };

export interface Server extends AsyncDisposable {
  readonly contender: Contender;
  readonly port: number;
  readonly url: string;
  ask<Name extends keyof Probe>(name: Name, path?: string): Promise<Awaited<ReturnType<Probe[Name]>>>;
  notify(table: string): Promise<unknown>;
  /** Runs the work, under the CPU profiler if that was asked for. */
  profiled<T>(phase: string, work: () => Promise<T>): Promise<T>;
}

const here = (path: string): string => join(import.meta.dirname, path);

/** Runs compiled JavaScript in a process of its own. Livehouse is the real command, on its defaults. */
export async function startServer(stage: Stage, contender: Contender): Promise<Server> {
  await reset(stage);
  const { options, clickhouse, redis } = stage;
  const { name, peer, schema = here('schema'), database = '', withoutRedis, withTokens } = contender;
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const [file, ...args] = peer
    ? [here(`dist/${peer[0]}.js`), ...peer.slice(1)]
    : [resolve(options.dist, 'cli/main.js'), 'serve', '--schema', schema, ...(contender.flags ?? [])];
  const child = fork(file, args, {
    stdio: ['ignore', 'inherit', 'pipe', 'ipc'],
    execArgv: [
      '--expose-gc',
      '--import',
      here('dist/probe.js'),
      ...(contender.withTracing ? ['--import', here('dist/tracing.js')] : []),
    ],
    env: {
      NODE_ENV: 'production',
      CLICKHOUSE_URL: `${clickhouse.url}/${database}`,
      REDIS_URL: withoutRedis ? undefined : redis.url,
      LIVEHOUSE_PORT: String(port),
      LIVEHOUSE_LOG_LEVEL: 'warn',
      LIVEHOUSE_ADMIN_TOKEN: SECRET,
      LIVEHOUSE_JWT_SECRET: withTokens ? SECRET : undefined,
      // The whole crowd comes from one address.
      LIVEHOUSE_RATE_LIMIT: 'off',
    },
  });
  let hasStarted = false;
  child.stderr?.on('data', (text) => {
    const others = String(text).replace(/^Livehouse is serving.*\n/, '');
    hasStarted ||= others !== String(text);
    process.stderr.write(others);
  });
  const exited = once(child, 'exit');
  await until(async () => (await fetch(`${url}/${peer ? 'health' : 'ready'}`)).ok, 10_000);

  await until(() => peer || hasStarted, 10_000);

  const ask: Server['ask'] = async (...question) => {
    child.send(question);
    const [[answer]] = await once(child, 'message');
    return answer;
  };
  return {
    contender,
    port,
    url,
    ask,
    notify: (table) =>
      withoutRedis
        ? post(`${url}/admin/notify`, { table }, { authorization: `Bearer ${SECRET}` })
        : redis.client.publish('livehouse:insert', table),
    async profiled(phase, work) {
      if (!options.profile) return work();
      mkdirSync(options.profile, { recursive: true });
      await ask('startProfile');
      const outcome = await work();
      await ask(
        'saveProfile',
        resolve(options.profile, `${`${name} ${phase}`.replace(/\W+/g, '-')}.cpuprofile`),
      );
      return outcome;
    },
    async [Symbol.asyncDispose]() {
      child.kill('SIGKILL');
      await exited;
    },
  };
}

/** By `node:http`, as ClickHouse's client does: `fetch` would cost the caller more. */
export async function post(url: string, body: object, headers?: Record<string, string>): Promise<string> {
  const sent = request(url, { method: 'POST', headers: { 'content-type': 'application/json', ...headers } });
  const [response] = await once(sent.end(JSON.stringify(body)), 'response');
  const answer = await text(response);
  if (response.statusCode >= 300) throw new Error(`${url} answered ${response.statusCode}: ${answer}`);
  return answer;
}
