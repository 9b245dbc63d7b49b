// What the playground's tests share.
import type { Page } from 'playwright-core';
import { expect, onTestFinished } from 'vitest';
import { startGateway, type TestOptions } from '../support/gateway.ts';
import { useClickHouse } from '../support/streams.ts';

export const VIEWS = `
  enum Kind { VIEW @value(is: "view") CLICK @value(is: "click") }
  type Shop { id: Int!  hits: [Hit!]! @lookup(from: "id", to: "shop", sql: "SELECT ts, shop FROM hits WHERE shop IN {shop:Array(UInt32)}") }
  type Hit { ts: DateTime!  shop: Int!  of: Shop @lookup(from: "shop", to: "id", sql: "SELECT DISTINCT shop AS id FROM hits WHERE id IN {id:Array(UInt32)}") }
  type Tally { shop: Int!  hits: Int! }
  type Overview {
    total: Int! @live(sql: "SELECT count() FROM hits")
    byShop: [Tally!]! @live(sql: "SELECT shop, count() AS hits FROM hits GROUP BY shop ORDER BY shop")
  }
  input NewHit { shop: Int! }
  type Subscription {
    "Every hit so far."
    hitCount: Int! @live(sql: "SELECT count() FROM hits")
    shops(kind: Kind!, ids: [Int!]!, since: DateTime!, day: Date!, min: Decimal!, not: String!, limit: Int! = 5): [Shop!]! @live(key: ["id"], sql: """
      SELECT DISTINCT shop AS id FROM hits
      WHERE kind = {kind:String} AND shop IN {ids:Array(UInt32)} AND ts >= {since:DateTime} - 86400 AND ts >= {day:Date} - 1
        AND shop >= {min:Decimal(9, 2)} AND kind != {not:String} LIMIT {limit:UInt8}""")
    tallies(more: Int! = 0): [Tally!]! @live(key: ["shop"], sql: """
      SELECT shop, count() AS hits FROM (SELECT shop FROM hits UNION ALL SELECT toUInt32(number + 1000) FROM numbers({more:UInt32}))
      GROUP BY shop ORDER BY shop""")
    overview: Overview! @board
    newHits: [Hit!]! @feed(cursor: ["ts", "shop"], grace: "1s", sql: "SELECT ts, shop FROM hits")
  }
  type Mutation { addHits(rows: [NewHit!]!): Int! @insert(table: "hits") }`;
export const READY_TABS = ['hitCount', 'shops', 'tallies', 'overview', 'newHits', 'addHits'];

/** Gives the way to start a gateway with the playground, over a table that has one hit. */
export function usePlayground() {
  const clickhouse = useClickHouse(
    'CREATE TABLE hits (ts DateTime64(3) DEFAULT now64(3), shop UInt32, kind String) ENGINE = MergeTree ORDER BY ts',
  );
  async function start(options: TestOptions = {}, views = VIEWS) {
    await clickhouse.sql('TRUNCATE TABLE hits');
    const gateway = await startGateway(views, {
      clickhouseUrl: clickhouse.url,
      playground: true,
      ...options,
    });
    onTestFinished(gateway.close);
    const hit = async (shop = 1) => {
      await clickhouse.sql(`INSERT INTO hits VALUES (now64(3), ${shop}, 'view')`);
      await gateway.notify('hits');
    };
    await hit();
    return { ...gateway, hit };
  }
  return { clickhouse, start };
}

export const tabsOf = (page: Page) => expect.poll(() => page.locator('.tab [aria-current]').allInnerTexts());
export const press = (page: Page, name: string) => page.getByRole('button', { name, exact: true }).click();
export const pick = (page: Page, tab: string) =>
  page.locator('.tab [aria-current]').getByText(tab, { exact: true }).click();
export const editorOf = (page: Page, label = 'Operation') => page.getByRole('textbox', { name: label });

export async function run(page: Page, tab: string) {
  await pick(page, tab);
  await press(page, 'Run');
}

export async function write(page: Page, text: string, label?: string) {
  await editorOf(page, label).click();
  await page.keyboard.press('ControlOrMeta+a');
  await page.keyboard.insertText(text);
}

export async function addTab(page: Page, query: string) {
  await press(page, 'New tab');
  await write(page, query);
}

export async function giveToken(page: Page, token: string) {
  await page.getByLabel('Token').fill(token);
  await press(page, 'Use');
}
