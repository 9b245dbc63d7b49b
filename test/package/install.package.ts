import { execFile } from 'node:child_process';
import { cpSync, existsSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { startClickHouse, type TestClickHouse } from '../support/clickhouse.ts';
import { post, wsClient } from '../support/clients.ts';
import { makeFolder, runCommand, startCommand } from '../support/command.ts';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const PROGRAM = `
import { createGateway, type Gateway } from 'livehouse';
import { watchLive } from 'livehouse/client';

const gateway: Gateway = await createGateway({ clickhouseUrl: process.argv[2], port: 0, logLevel: 'silent' });
const { data } = await (await fetch(gateway.url + '?query={answer}')).json();
console.log(data.answer, typeof watchLive, import.meta.resolve('livehouse/livehouse.graphql'));
await gateway.close();
// @ts-expect-error The options are typed.
export const misuse = () => createGateway({ port: [] });
`;

const repository = makeFolder();
let clickhouse: TestClickHouse;
let packed: { filename: string; files: { path: string }[] };

async function run(cwd: string, program: string, ...args: string[]) {
  const { stdout } = await promisify(execFile)(program, args, { cwd }).catch((error) => {
    throw new Error(error.message + error.stdout);
  });
  return stdout;
}

beforeAll(async () => {
  clickhouse = await startClickHouse();
  // A copy of the work tree, so that uncommitted changes are tested and the checkout's dist/ is left alone.
  const listed = await run(ROOT, 'git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard');
  for (const file of listed.split('\0').filter((name) => name && existsSync(join(ROOT, name)))) {
    cpSync(join(ROOT, file), join(repository.path, file));
  }
  const git = (...args: string[]) =>
    run(repository.path, 'git', '-c', 'user.name=test', '-c', 'user.email=test@localhost', ...args);
  await git('init');
  await git('add', '.');
  await git('commit', '--no-gpg-sign', '-m', 'Copy');
  symlinkSync(join(ROOT, 'node_modules'), join(repository.path, 'node_modules'));
  [packed] = JSON.parse(await run(repository.path, 'npm', 'pack', '--json'));
});
afterAll(async () => {
  await clickhouse.stop();
  repository.remove();
});

test('holds no source, test or benchmark file, and passes publint', async () => {
  const tops = new Set(packed.files.map(({ path }) => path.split('/')[0]));
  expect(
    [...tops].filter(
      (top) => !/^(dist|docs|monitoring|recipes|schema|package.json|LICENSE|\w+\.md)$/.test(top ?? ''),
    ),
  ).toEqual([]);
  await run(ROOT, 'npx', '--no', '--', 'publint', '--strict', join(repository.path, packed.filename));
});

test('the lock file names no registry', () => {
  expect(readFileSync(join(ROOT, 'package-lock.json'), 'utf8')).not.toContain('"resolved"');
});

describe.each([
  ['a tarball', () => join(repository.path, packed.filename), []],
  ['a git URL', () => `git+file://${repository.path}`, []],
  ['a tarball with --omit=optional', () => join(repository.path, packed.filename), ['--omit=optional']],
])('installed from %s', (_, source, flags) => {
  const project = makeFolder({
    'package.json': '{ "type": "module" }',
    'program.ts': PROGRAM,
    'schema/views.graphql': 'type Subscription { answer: Int! @live(sql: "SELECT 6 * 7") }',
  });
  const here = { cwd: project.path, program: [join(project.path, 'node_modules/.bin/livehouse')] };
  beforeAll(() => run(project.path, 'npm', 'install', '--no-audit', '--prefer-offline', ...flags, source()));
  afterAll(project.remove);

  async function start(...args: string[]) {
    const command = await startCommand(args, here);
    onTestFinished(async () => void (await command.stop()));
    return command;
  }

  test('serves a schema', async () => {
    const { url } = await start('serve', '--clickhouse-url', clickhouse.url);
    expect((await post(url, '{ answer }')).data).toEqual({ answer: 42 });
  });

  test('runs a typed program that calls createGateway', async () => {
    const types = ['--types', 'node', '--typeRoots', join(ROOT, 'node_modules/@types'), '--skipLibCheck'];
    await run(
      project.path,
      join(ROOT, 'node_modules/.bin/tsc'),
      '--strict',
      '--module',
      'nodenext',
      ...types,
      'program.ts',
    );
    const printed = await run(project.path, process.execPath, 'program.js', clickhouse.url);
    const [answer, kind, sdl = ''] = printed.trim().split(' ');
    expect([answer, kind]).toEqual(['42', 'function']);
    expect(readFileSync(new URL(sdl), 'utf8')).toContain('directive @live');
  });

  if (flags.length > 0) {
    test('says what the demo lacks', async () => {
      expect(await runCommand(['demo'], here)).toMatchObject({
        code: 1,
        stderr: expect.stringMatching(/^The embedded ClickHouse needs the optional packages.*\n$/),
      });
    });
  } else {
    test('runs the demo, with its pages', async () => {
      const { url } = await start('demo');
      for (const path of ['/', '/dashboard.js', '/graphql', '/playground.js', '/livehouse.js']) {
        expect((await fetch(new URL(path, url), { headers: { accept: 'text/html' } })).status).toBe(200);
      }
      const client = wsClient(url);
      await client
        .subscribe('subscription { total { orders } }')
        .until(({ extensions }) => extensions.live.version > 1);
      await client.close();
    });
  }
});
