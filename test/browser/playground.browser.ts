import type { Page } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import type { GatewayOptions } from '../../src/gateway.ts';
import { startClickHouse } from '../support/clickhouse.ts';
import { JWT_SECRET, signToken, startGateway } from '../support/gateway.ts';
import { open, photograph, textOf } from './chromium.ts';

const VIEWS = `
  enum Kind { VIEW @value(is: "view") CLICK @value(is: "click") }
  type Shop { id: Int!  hits: [Hit!]! @lookup(from: "id", to: "shop", sql: "SELECT ts, shop FROM hits WHERE shop IN {shop:Array(UInt32)}") }
  type Hit { ts: DateTime!  shop: Int!  of: Shop @lookup(from: "shop", to: "id", sql: "SELECT DISTINCT shop AS id FROM hits WHERE id IN {id:Array(UInt32)}") }
  type Subscription {
    "Every hit so far."
    hitCount: Int! @live(sql: "SELECT count() FROM hits")
    shops(kind: Kind!, ids: [Int!]!, since: DateTime!, day: Date!, min: Decimal!, not: String!, limit: Int! = 5): [Shop!]! @live(key: ["id"], sql: """
      SELECT DISTINCT shop AS id FROM hits
      WHERE kind = {kind:String} AND shop IN {ids:Array(UInt32)} AND ts >= {since:DateTime} - 86400 AND ts >= {day:Date} - 1
        AND shop >= {min:Decimal(9, 2)} AND kind != {not:String} LIMIT {limit:UInt8}""")
    newHits: [Hit!]! @feed(cursor: ["ts", "shop"], grace: "1s", sql: "SELECT ts, shop FROM hits")
  }`;
const RESULT = '.result-window';

let clickhouse: Awaited<ReturnType<typeof startClickHouse>>;
beforeAll(async () => {
  clickhouse = await startClickHouse();
  await clickhouse.sql(
    'CREATE TABLE hits (ts DateTime64(3), shop UInt32, kind String) ENGINE = MergeTree ORDER BY ts',
  );
});
afterAll(() => clickhouse?.stop());

async function start(views: string, options: GatewayOptions = {}) {
  await clickhouse.sql('TRUNCATE TABLE hits');
  const gateway = await startGateway(views, { clickhouseUrl: clickhouse.url, playground: true, ...options });
  onTestFinished(gateway.close);
  const hit = async () => {
    await clickhouse.sql("INSERT INTO hits VALUES (now64(3), 1, 'view')");
    await gateway.notify('hits');
  };
  await hit();
  return { ...gateway, hit };
}

const tabsOf = (page: Page) => expect.poll(() => page.locator('.graphiql-tab-button').allInnerTexts());

async function run(page: Page, tab: string) {
  await page.locator('.graphiql-tab-button', { hasText: tab }).click();
  // The editor parses a moment after it shows the text.
  const editor = page.locator('.graphiql-query-editor .CodeMirror');
  await expect.poll(() => editor.evaluate((node) => node.CodeMirror.operationName)).toBe(tab);
  await page.getByRole('button', { name: 'Execute query' }).click();
}

test('each view has a tab that runs as it is, and updates live', async () => {
  const gateway = await start(VIEWS);
  const page = await open(gateway.url);
  await tabsOf(page).toEqual(['hitCount', 'shops', 'newHits']);

  await run(page, 'shops');
  await textOf(page, RESULT).toMatch(/"shops": \[.*"id": 1,.*"ts": "2/s);
  await photograph(page, 'playground');
  await run(page, 'newHits');
  await textOf(page, RESULT).toMatch(/"newHits": \[.*"shop": 1/s);
  await run(page, 'hitCount');
  await textOf(page, RESULT).toContain('"hitCount": 1');
  await gateway.hit();
  await textOf(page, RESULT).toContain('"hitCount": 2');
});

test('the explorer edits the query, and the docs show descriptions', async () => {
  const page = await open((await start(VIEWS)).url);
  await page.locator('.graphiql-explorer-root').getByText('hitCountUpdates').click();
  await textOf(page, '.graphiql-query-editor').toContain('hitCountUpdates');

  await page.getByRole('button', { name: 'Show Documentation Explorer' }).click();
  await page.locator('.graphiql-doc-explorer').getByText('Subscription', { exact: true }).first().click();
  await textOf(page, '.graphiql-doc-explorer').toContain('Every hit so far.');
});

test("a reload shows today's views, and keeps the user's own tab", async () => {
  const gateway = await start(VIEWS);
  const page = await open(gateway.url);
  await page.getByRole('button', { name: 'New tab' }).click();
  await page.locator('.graphiql-query-editor .CodeMirror').click();
  await page.keyboard.insertText('query mine { hitCount }');
  await tabsOf(page).toContain('mine');

  gateway.folder.write(
    'views.graphql',
    'type Subscription { other: Int! @live(sql: "SELECT count() FROM hits") }',
  );
  await gateway.reload();
  await page.reload();
  await tabsOf(page).toEqual(['other', 'mine']);
});

test('a token opens the schema, goes with subscriptions, and is not stored for good', async () => {
  const gateway = await start(
    `type Subscription { myShop(shop: Int! @claim(name: "shop")): Int! @live(sql: "SELECT {shop:UInt32}") }`,
    { jwtSecret: JWT_SECRET },
  );
  const page = await open(gateway.url);
  await textOf(page, RESULT).toContain('UNAUTHENTICATED');
  await photograph(page, 'playground-without-token');

  const token = await signToken({ shop: 42 });
  await page.getByLabel('Token').fill(`Bearer ${token}`);
  await page.getByRole('button', { name: 'Use' }).click();
  await run(page, 'myShop');
  await textOf(page, RESULT).toContain('"myShop": 42');
  expect(await page.evaluate(() => JSON.stringify(localStorage))).not.toContain(token);
});

test('a page on another origin, as Apollo Sandbox is, connects only once that origin is allowed', async () => {
  const closed = await start(VIEWS);
  const elsewhere = await start(VIEWS);
  const allowing = await start(VIEWS, { corsOrigin: elsewhere.origin });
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
