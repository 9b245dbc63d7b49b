import { once } from 'node:events';
import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { makeFolder, startCommand } from '../support/command.ts';
import { JWT_SECRET } from '../support/gateway.ts';
import { useClickHouse } from '../support/streams.ts';

const clickhouse = useClickHouse();

test("dev serves the schema folder's pages and scripts, and nothing else of it", async () => {
  const folder = makeFolder({
    'outside.js': 'outside',
    'schema/views.graphql': 'type Subscription { one: Int! @live(file: "one.sql") }',
    'schema/one.sql': 'SELECT 1',
    'schema/index.html': '<p>page',
    'schema/lib/图 表.JS': 'script',
    'schema/.hidden/a.js': 'hidden',
    'schema/settings.json': '{}',
  });
  const env = { CLICKHOUSE_URL: clickhouse.url, LIVEHOUSE_JWT_SECRET: JWT_SECRET };
  const dev = await startCommand(['dev'], { cwd: folder.path, env });
  onTestFinished(() => dev.stop().then(folder.remove));
  const { origin, port } = new URL(dev.url);
  await dev.prints(new RegExp(`Your page +${origin}/\n`));
  // `fetch` would tidy the path before it is sent.
  async function get(path: string, headers = {}) {
    const [response] = await once(request({ host: '127.0.0.1', port, path, headers }).end(), 'response');
    return [response.statusCode, response.headers['content-type'], await text(response)];
  }

  expect(await get('/')).toEqual([200, 'text/html; charset=utf-8', '<p>page']);
  expect(await get(encodeURI('/lib/图 表.JS?v=2'))).toEqual([
    200,
    'text/javascript; charset=utf-8',
    'script',
  ]);
  const refused = [
    '/one.sql',
    '/views.graphql',
    '/settings.json',
    '/.hidden/a.js',
    '/lib/',
    '/none.js',
    '/%00.js',
    '/%.js',
  ];
  for (const path of [...refused, '/../outside.js', '/%2e%2e/outside.js', '/lib/..%2f..%2foutside.js'])
    expect([path, (await get(path))[0]]).toEqual([path, 404]);

  expect(Object.keys(JSON.parse((await get('/plans.json'))[2]).plans)).toEqual(['one']);
  expect((await get('/plans.json', { host: 'gateway.example' }))[0]).toBe(404);
});
