import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Config } from '../../src/embedded/config.ts';
import { startEmbedded } from '../../src/embedded/embedded.ts';

export interface ClickHouseOptions {
  /** More users by name, as in users.xml. `settings` become the user's profile; the password defaults to `secret`. */
  users?: Record<string, Config & { password?: string; settings?: Config }>;
  /** More of config.xml, such as `{ max_concurrent_queries: 2 }`. */
  config?: Config;
}

export type TestClickHouse = Awaited<ReturnType<typeof startClickHouse>>;

/** To run any test under another profile: `TEST_PROFILE=compatibility=24.8 npm test`. */
const PROFILE = Object.fromEntries(new URLSearchParams(process.env.TEST_PROFILE));
const PASSWORD = 'secret';
/** Lets ClickHouse itself judge every login but that of `default`, whose name in base64 starts with ZG (or O, if left out). */
const OTHER_LOGINS = {
  headers: { Authorization: 'regex:Basic ([^ZO]|Z[^G]).*' },
  handler: { type: 'dynamic_query_handler' },
};

/** The product's embedded ClickHouse, on a free port with a folder of its own. */
export async function startClickHouse(options: ClickHouseOptions = {}) {
  const folder = await mkdtemp(join(tmpdir(), 'livehouse-test-'));
  const users: ClickHouseOptions['users'] = { readonly: { settings: { readonly: 1 } }, ...options.users };

  function configure(locked: Config): Config {
    const config = structuredClone(locked) as Record<'users' | 'profiles', Record<string, Config>> & {
      http_handlers: { rule: Config[] };
    };
    for (const [name, { settings = {}, ...user }] of Object.entries(users ?? {})) {
      config.users[name] = { password: PASSWORD, profile: name, ...user };
      config.profiles[name] = settings;
    }
    for (const [name, own] of Object.entries(config.profiles)) config.profiles[name] = { ...PROFILE, ...own };
    config.http_handlers.rule.push(OTHER_LOGINS);
    return { ...config, ...options.config };
  }

  let engine = await startEmbedded({ folder, configure });
  let alive = true;
  const { url } = engine;
  const { host, port, username, password } = new URL(url);
  const urlFor = (user: string) =>
    `http://${user}:${encodeURIComponent(users[user]?.password ?? PASSWORD)}@${host}`;

  const send = (body: string | Uint8Array<ArrayBuffer>, search: Record<string, string> = {}) =>
    fetch(`http://${host}/?${new URLSearchParams(search)}`, {
      method: 'POST',
      // A kept connection would be dead after a restart.
      headers: { Authorization: `Basic ${btoa(`${username}:${password}`)}`, Connection: 'close' },
      body,
    });
  async function post(...request: Parameters<typeof send>) {
    const response = await send(...request);
    const text = await response.text();
    if (!response.ok) throw new Error(text);
    return text;
  }
  const direct = { wait_end_of_query: '1', async_insert: '0' };

  async function kill() {
    if (alive) process.kill(engine.pid, 'SIGKILL');
    alive = false;
    await engine.ended;
  }

  return {
    url,
    readonlyUrl: urlFor('readonly'),
    /** The URL of one of `options.users`. */
    urlFor,
    pid: () => engine.pid,
    /** Runs one statement and gives its output (TabSeparated by default) without the last newline. */
    sql: async (text: string, database?: string) =>
      (await post(text, { ...direct, ...(database && { database }) })).replace(/\n$/, ''),
    /** The output of a statement as it is. */
    bytes: async (text: string) => Buffer.from(await (await send(text)).arrayBuffer()),
    /** Runs `INSERT ... FORMAT x` with its data. */
    insert: (query: string, data: string | Uint8Array<ArrayBuffer>) => post(data, { ...direct, query }),
    /** Rows in ClickHouse's default JSON spelling. Each parameter is sent as `String(value)`. */
    async rows<Row = Record<string, unknown>>(text: string, params: Record<string, unknown> = {}) {
      const bound = Object.entries(params).map(([name, value]) => [`param_${name}`, String(value)]);
      const search = { ...direct, default_format: 'JSON', ...Object.fromEntries(bound) };
      return JSON.parse(await post(text, search)).data as Row[];
    },
    kill,
    /** Kills it if it still runs, then starts it on the same port with the same data. */
    async restart() {
      await kill();
      engine = await startEmbedded({ folder, configure, password, port: Number(port) });
      alive = true;
    },
    freeze: () => void process.kill(engine.pid, 'SIGSTOP'),
    thaw: () => void process.kill(engine.pid, 'SIGCONT'),
    async stop() {
      await kill();
      await rm(folder, { recursive: true, force: true });
    },
  };
}
