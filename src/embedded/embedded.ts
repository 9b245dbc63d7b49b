import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdir, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { OperatorError } from '../errors.ts';
import { quoteString } from '../sql/quote.ts';
import { type Config, lockedConfig, toXml, USER } from './config.ts';

export interface EmbeddedOptions {
  /** Where the data is kept. */
  readonly folder: string;
  /** Default: any free port. */
  readonly port?: number;
  /** Default: a random secret. */
  readonly password?: string;
  /** Changes ClickHouse's configuration. */
  readonly configure?: (config: Config) => Config;
}

export interface Embedded {
  /** With user and password. */
  readonly url: string;
  readonly pid: number;
  /** Resolves when the engine has ended, asked or not, with the last of what it printed. */
  readonly ended: Promise<string>;
  stop(): Promise<void>;
}

const ENGINE = fileURLToPath(new URL('engine.js', import.meta.url));
const KEPT_OUTPUT_CHARACTERS = 4000;

/** Starts a real ClickHouse on loopback, in a child process that never outlives this one. */
export async function startEmbedded(options: EmbeddedOptions): Promise<Embedded> {
  const { port = 0, password = randomBytes(24).toString('hex'), configure = (config) => config } = options;
  const folder = resolve(options.folder);
  await mkdir(folder, { recursive: true, mode: 0o700 });
  // A private folder for each start, so that a refused start cannot disturb the engine that holds the data.
  const startFolder = await mkdtemp(join(folder, 'start-'));
  try {
    const configFile = join(startFolder, 'config.xml');
    const config = toXml({ clickhouse: configure(lockedConfig(configFile, password)) });
    await writeFile(configFile, config, { mode: 0o600 });
    const portFile = join(startFolder, 'port');
    const startFile = join(startFolder, 'start.sql');
    const start = `SYSTEM START LISTEN HTTP; SELECT getServerPort('http_port') INTO OUTFILE ${quoteString(portFile)}`;
    await writeFile(startFile, start);
    const files = [`--path=${folder}`, `--config-file=${configFile}`, `--queries-file=${startFile}`];
    const engine = spawnEngine([...files, '--listen_host=127.0.0.1', `--http_port=${port}`]);
    const boundPort = await readPort(portFile, engine.ended, folder);
    return { ...engine, url: `http://${USER}:${password}@127.0.0.1:${boundPort}` };
  } finally {
    await rm(startFolder, { recursive: true });
  }
}

function spawnEngine(flags: string[]): Omit<Embedded, 'url'> {
  // Detached, so that Ctrl-C reaches only the parent, which stops the engine after its last query.
  const child = spawn(process.execPath, [ENGINE, ...flags], { detached: true });
  let output = '';
  child.stdout.resume();
  child.stderr.setEncoding('utf8').on('data', (text: string) => {
    output = (output + text).slice(-KEPT_OUTPUT_CHARACTERS);
  });
  const ended = once(child, 'close').then(([code, signal]) => output.trim() || `exit ${signal ?? code}`);
  return {
    pid: child.pid as number,
    ended,
    async stop() {
      child.stdin.destroy();
      await ended;
    },
  };
}

/** The engine writes its port to `file` once it listens. */
async function readPort(file: string, ended: Promise<string>, folder: string): Promise<number> {
  for (;;) {
    const output = await Promise.race([ended, sleep(10)]);
    if (output) throw new OperatorError(explainRefusal(output, folder));
    const text = await readFile(file, 'utf8').catch(() => '');
    if (text.endsWith('\n')) return Number(text);
  }
}

function explainRefusal(output: string, folder: string): string {
  if (output.includes('Cannot lock file')) {
    return `Another embedded ClickHouse is using ${folder}. Stop it first, or work in another folder.`;
  }
  if (/MODULE_NOT_FOUND|Cannot find|libchdb/.test(output)) {
    return 'The embedded ClickHouse needs the optional packages chdb and ffi-rs, on Linux or macOS. Install them with `npm install --include=optional`, or set CLICKHOUSE_URL.';
  }
  return `The embedded ClickHouse did not start: ${output}`;
}
