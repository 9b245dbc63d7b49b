import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { afterEach, beforeEach, expect, onTestFinished, test } from 'vitest';
import { startEmbedded } from '../../src/embedded/embedded.ts';
import { makeFolder } from '../support/command.ts';
import { until } from '../support/wait.ts';

let folder: ReturnType<typeof makeFolder>;
beforeEach(() => {
  folder = makeFolder();
});
afterEach(() => folder.remove());

async function start(name = 'data') {
  const engine = await startEmbedded({ folder: `${folder.path}/${name}` });
  onTestFinished(engine.stop);
  return engine;
}

async function ask(url: string, body: string) {
  const { origin, username, password } = new URL(url);
  const headers = { Authorization: `Basic ${btoa(`${username}:${password}`)}`, Connection: 'close' };
  return (await fetch(origin, { method: 'POST', headers, body })).text();
}

test('answers only requests that carry its secret', async () => {
  const { url, stop } = await start();
  const { origin } = new URL(url);
  expect(await ask(url, 'SELECT 6 * 7')).toBe('42\n');

  // Its configuration file is gone by now, and a reload must not bring back the open defaults.
  await ask(url, 'SYSTEM RELOAD CONFIG');

  const others: [string, Record<string, string>][] = [
    ['', {}],
    ['&user=default', {}],
    ['', { 'X-ClickHouse-User': 'default' }],
    ['', { Authorization: `Basic ${btoa('default:')}` }],
    ['', { Authorization: `Basic ${btoa('livehouse:')}` }],
  ];
  for (const [search, headers] of others) {
    expect((await fetch(`${origin}/?query=SELECT+1${search}`, { headers })).status).toBe(404);
  }
  await stop();
});

test('keeps its data through a stop, buffered rows included, in a folder of any name', async () => {
  const first = await start(`it's <数据> & more`);
  await ask(first.url, 'CREATE TABLE t (n UInt8) ENGINE = MergeTree ORDER BY n');
  await ask(first.url, 'CREATE TABLE b AS t ENGINE = Buffer(default, t, 1, 600, 600, 9, 9, 9999, 9999)');
  await ask(first.url, 'INSERT INTO b VALUES (7)');
  await first.stop();

  const second = await start(`it's <数据> & more`);
  expect(await ask(second.url, 'SELECT n FROM t')).toBe('7\n');
  await second.stop();
});

test('refuses a folder that is in use, and leaves its owner alone', async () => {
  const { url, stop } = await start();
  await expect(start()).rejects.toThrow(/^Another embedded ClickHouse is using .*data\. Stop it first/);
  expect(await ask(url, 'SELECT 1')).toBe('1\n');
  expect(readdirSync(`${folder.path}/data`).filter((name) => name.startsWith('start-'))).toEqual([]);
  await stop();
});

test('ends when its parent is killed, even during a query', async () => {
  const script = `import { startEmbedded } from './src/embedded/embedded.ts';
    console.log((await startEmbedded({ folder: process.argv[1] })).url);`;
  const parent = spawn(process.execPath, [
    '--import=tsx/esm',
    '--input-type=module',
    '-e',
    script,
    `${folder.path}/data`,
  ]);
  onTestFinished(() => void parent.kill());
  const url = String(await once(parent.stdout, 'data')).trim();
  const query = ask(url, 'SELECT max(sleepEachRow(1)) FROM numbers(100) SETTINGS max_block_size = 1');
  await until(async () => (await ask(url, 'SELECT count() FROM system.processes')) === '2\n');

  parent.kill('SIGKILL');
  await query.catch(() => {});
  const successor = await until(start);
  expect(await ask(successor.url, 'SELECT 1')).toBe('1\n');
  await successor.stop();
});
