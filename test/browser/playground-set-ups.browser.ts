import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { connect } from 'node:net';
import { exportJWK, generateKeyPair, SignJWT } from 'jose';
import { expect, onTestFinished, test } from 'vitest';
import { makeFolder, startCommand } from '../support/command.ts';
import { open, photograph, textOf } from './chromium.ts';
import { giveToken, press, READY_TABS, run, tabsOf, usePlayground, VIEWS } from './playground.ts';

const { clickhouse, start } = usePlayground();

async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

async function startInFolder(...args: string[]) {
  const folder = makeFolder({ 'schema/views.graphql': VIEWS });
  const command = await startCommand([...args, '--drain', '0s'], {
    cwd: folder.path,
    env: { CLICKHOUSE_URL: clickhouse.url },
  });
  onTestFinished(() => command.stop().then(folder.remove));
  return { ...command, folder };
}

test("in dev it shows a view's plan and cost, and picks up a new view by itself", async () => {
  const { url, folder } = await startInFolder('dev');
  const page = await open(url);
  await run(page, 'tallies');
  await press(page, 'Plan');
  await textOf(page, '.result').toMatch(/Queries\s+[1-9].*tallies.*hits/s);
  await photograph(page, 'playground-plan');
  folder.write('schema/more.graphql', 'extend type Subscription { added: Int! @live(sql: "SELECT 7") }');
  await tabsOf(page).toContain('added');
  await run(page, 'added');
  await textOf(page, '.result').toBe('7');
});

test('serve --playground works behind a proxy that adds a prefix, and tells of no plans', async () => {
  const { port } = new URL((await startInFolder('serve', '--playground')).url);
  const strip = ({ url }) =>
    url.startsWith('/tools/live/') ? url.slice('/tools/live'.length) : '/outside-the-prefix';
  const proxy = createServer((incoming, response) => {
    const { method, headers } = incoming;
    const sent = request({ host: '127.0.0.1', port, path: strip(incoming), method, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    incoming.pipe(sent.on('error', () => response.destroy()));
  }).on('upgrade', (incoming, socket) => {
    const upstream = connect(Number(port), '127.0.0.1');
    const lines = Object.entries(incoming.headers).map(([name, value]) => `${name}: ${value}\r\n`);
    upstream.write(`GET ${strip(incoming)} HTTP/1.1\r\n${lines.join('')}\r\n`);
    for (const one of [socket, upstream]) one.on('error', () => {});
    socket.pipe(upstream).pipe(socket);
  });
  const page = await open(`${await listen(proxy)}/tools/live/graphql`);
  await tabsOf(page).toEqual(READY_TABS);
  await run(page, 'hitCount');
  await textOf(page, 'output').toBe('Live');
  expect(await page.getByRole('button', { name: 'Plan' }).count()).toBe(0);
});

test('a token from a key set opens the schema, and its claims go with subscriptions', async () => {
  const { publicKey, privateKey } = await generateKeyPair('ES256');
  const keys = JSON.stringify({ keys: [await exportJWK(publicKey)] });
  const jwksUrl = await listen(createServer((_, response) => response.end(keys)));
  const view =
    'type Subscription { myShop(shop: Int! @claim(name: "shop")): Int! @live(sql: "SELECT {shop:UInt32}") }';
  const page = await open((await start({ jwksUrl, jwtAudience: 'app' }, view)).url);
  await giveToken(
    page,
    await new SignJWT({ shop: 42, aud: 'app' }).setProtectedHeader({ alg: 'ES256' }).sign(privateKey),
  );
  await run(page, 'myShop');
  await textOf(page, '.result').toBe('42');
});

test('a page on another origin, as Apollo Sandbox is, connects only once that origin is allowed', async () => {
  const closed = await start();
  const elsewhere = await start();
  const allowing = await start({ corsOrigin: elsewhere.origin });
  const page = await open(`${elsewhere.origin}/health`);
  const reach = (url: string) =>
    page.evaluate(async (url) => {
      const headers = { 'content-type': 'application/json', authorization: 'Bearer any' };
      const posted = fetch(url, { method: 'POST', headers, body: '{"query":"{ hitCount }"}' });
      const socket = new WebSocket(url.replace('http', 'ws'), 'graphql-transport-ws');
      return Promise.all([
        posted
          .then((response) => response.json())
          .then(
            ({ data }) => data,
            () => 'refused',
          ),
        new Promise((resolve) => {
          socket.onopen = () => resolve('open');
          socket.onerror = () => resolve('refused');
        }),
      ]);
    }, url);

  expect(await reach(allowing.url)).toEqual([{ hitCount: 1 }, 'open']);
  expect(await reach(closed.url)).toEqual(['refused', 'refused']);
});
