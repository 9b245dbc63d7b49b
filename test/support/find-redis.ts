import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';

const CACHE = fileURLToPath(new URL('../../.cache/redis', import.meta.url));
const PROGRAMS = ['redis-server', 'valkey-server', `${CACHE}/bin/redis-server`];
const AS_ROOT = process.getuid?.() === 0 ? [] : ['sudo', '--non-interactive'];

/** Each way to get Redis, as its commands. The first changes nothing outside the checkout. */
const INSTALLERS = [
  [['micromamba', 'create', '-y', '-p', CACHE, '--override-channels', '-c', 'conda-forge', 'redis-server']],
  [['brew', 'install', 'redis']],
  [
    [...AS_ROOT, 'apt-get', 'update'],
    [...AS_ROOT, 'apt-get', 'install', '-y', 'redis-server'],
  ],
  [[...AS_ROOT, 'dnf', 'install', '-y', 'redis']],
];

const succeeds = ([program = '', ...args]: string[]) =>
  spawnSync(program, args, { stdio: 'ignore' }).status === 0;
const installed = () => PROGRAMS.find((program) => succeeds([program, '--version']));

/** The Redis program to run. Installs one if there is none. */
export function findRedis(): string {
  let program = installed();
  if (!program) console.error('No Redis on PATH: installing one for the tests.');
  for (const commands of INSTALLERS) program ??= commands.every(succeeds) ? installed() : undefined;
  if (program) return program;
  throw new Error('The tests need Redis: install redis-server or valkey-server, then run them again.');
}
