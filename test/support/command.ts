import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { until } from './wait.ts';

export interface CommandOptions {
  /** Default: the system's folder for temporary files. */
  cwd?: string;
  /** The command inherits no setting from our own environment. */
  env?: Record<string, string>;
  stdin?: string | Uint8Array;
  /** The program and its first arguments. Default: the source tree, through tsx. */
  program?: string[];
}

export type RunningCommand = ReturnType<typeof spawnCommand>;

const FROM_SOURCE = [
  process.execPath,
  `--import=${pathToFileURL(createRequire(import.meta.url).resolve('tsx/esm'))}`,
  fileURLToPath(new URL('../../src/cli/main.ts', import.meta.url)),
];
const INHERITED = Object.entries(process.env).filter(
  ([name]) => !/^(LIVEHOUSE|CLICKHOUSE|REDIS)_/.test(name),
);

/** Starts the real `livehouse` command. It is killed, at the latest, when this process exits. */
export function spawnCommand(args: string[], options: CommandOptions = {}) {
  const { cwd = tmpdir(), env, stdin, program: [program = '', ...first] = FROM_SOURCE } = options;
  const child = spawn(program, [...first, ...args], {
    cwd,
    env: { ...Object.fromEntries(INHERITED), ...env },
  });
  const kill = () => child.kill('SIGKILL');
  process.once('exit', kill);
  child.stdin.on('error', () => {}).end(stdin);
  const printed = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const) {
    child[name].setEncoding('utf8').on('data', (text) => {
      printed[name] += text;
    });
  }
  const output = () => printed.stdout + printed.stderr;
  let hasEnded = false;
  const ended = once(child, 'close').then(([code]) => {
    hasEnded = true;
    process.off('exit', kill);
    return { code: code as number | null, ...printed };
  });

  return {
    pid: child.pid as number,
    ended,
    output,
    /** Waits until it has printed something that matches. */
    async prints(pattern: RegExp) {
      await until(() => hasEnded || pattern.test(output())).catch(() => {});
      const match = pattern.exec(output());
      if (match) return match;
      kill();
      throw new Error(`The command did not print ${pattern}, but:\n${output()}`);
    },
    stop(signal: NodeJS.Signals = 'SIGTERM') {
      child.kill(signal);
      return ended;
    },
  };
}

/** Runs a command to its end: `{ code, stdout, stderr }`. */
export function runCommand(args: string[], options?: CommandOptions) {
  return spawnCommand(args, options).ended;
}

/** Starts `serve`, `dev` or `demo`, on a free port unless one is given, and waits until it is ready. */
export async function startCommand(args: string[], options: CommandOptions = {}) {
  const command = spawnCommand(args, { ...options, env: { LIVEHOUSE_PORT: '0', ...options.env } });
  const [, url] = await command.prints(/(?:is serving|Playground|GraphQL) +(http:\S+\/graphql)\n/);
  return { ...command, url: url as string };
}

/** A temporary working folder that holds these files. */
export function makeFolder(files: Record<string, string> = {}) {
  const path = mkdtempSync(join(tmpdir(), 'livehouse-test-'));
  function write(name: string, content: string) {
    mkdirSync(dirname(join(path, name)), { recursive: true });
    writeFileSync(join(path, name), content);
  }
  for (const [name, content] of Object.entries(files)) write(name, content);
  return { path, write, remove: () => rmSync(path, { recursive: true, force: true }) };
}
