import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { OperatorError } from '../errors.ts';

/** In the working folder. */
export const STATE_FOLDER = '.livehouse';
const RECORDS = join(STATE_FOLDER, 'running');

/** What a running `dev` or `demo` leaves for the other commands in the same folder. It holds secrets. */
export interface Running {
  readonly schema: string;
  /** Absent with the user's own ClickHouse, whose password is not ours to store. */
  readonly embeddedUrl?: string;
  /** Absent until the gateway listens. */
  readonly gateway?: { readonly url: string; readonly adminToken: string };
}

/** The caller must `forget` it. The record of a process that was killed is ignored, and removed later. */
export function record(running: Running): void {
  mkdirSync(RECORDS, { recursive: true, mode: 0o700 });
  writeFileSync(join(STATE_FOLDER, '.gitignore'), '*\n');
  for (const pid of readdirSync(RECORDS)) if (!isAlive(Number(pid))) forget(pid);
  const draft = join(STATE_FOLDER, `${process.pid}.draft`);
  writeFileSync(draft, JSON.stringify(running), { mode: 0o600 });
  renameSync(draft, join(RECORDS, `${process.pid}`));
}

export function forget(pid = `${process.pid}`): void {
  rmSync(join(RECORDS, pid), { force: true });
}

/** The one that runs in this folder, on `port` if that is given. It never guesses among several. */
export function findRunning(port: string | number | undefined): Running | undefined {
  const portOf = ({ gateway }: Running): string | undefined => gateway && new URL(gateway.url).port;
  const found = (existsSync(RECORDS) ? readdirSync(RECORDS) : [])
    .filter((pid) => isAlive(Number(pid)))
    .map((pid): Running => JSON.parse(readFileSync(join(RECORDS, pid), 'utf8')))
    .filter((running) => !Number(port) || (portOf(running) ?? String(port)) === String(port));
  if (found.length <= 1) return found[0];
  throw new OperatorError(
    `Several gateways run in this folder. Choose with --port: ${found.map(portOf).join(', ')}.`,
  );
}

function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}
