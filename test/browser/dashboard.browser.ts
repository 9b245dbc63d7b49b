import { readFileSync } from 'node:fs';
import type { Page } from 'playwright-core';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { DEMO_INSERT, DEMO_PAGES, DEMO_SCHEMA } from '../../src/cli/demo/files.ts';
import { splitStatements } from '../../src/sql/statements.ts';
import { startClickHouse } from '../support/clickhouse.ts';
import { post, wsClient } from '../support/clients.ts';
import { makeFolder, runCommand, startCommand } from '../support/command.ts';
import { startGateway } from '../support/gateway.ts';
import { startProxy } from '../support/proxy.ts';
import { open, photograph, textOf } from './chromium.ts';

const numberIn = async (page: Page, selector: string) =>
  Number((await page.locator(selector).innerText()).replace(/\D/g, ''));

/** A list's names and amounts, in the order that the eye sees. */
const itemsIn = (page: Page, panel: string) =>
  page
    .locator(`${panel} li`)
    .evaluateAll((rows) =>
      rows
        .sort((a, b) => a.getBoundingClientRect().top - b.getBoundingClientRect().top)
        .map((row) => `${row.firstChild?.textContent} ${row.lastChild?.textContent}`),
    );

/** The figures that are cut off or tiny. */
const unreadableIn = (page: Page) =>
  page.locator('section :is(h2, p, b, dd, dt, small)').evaluateAll((all) =>
    all
      .filter((node) => {
        const range = document.createRange();
        range.selectNodeContents(node);
        const [own, panel] = [range.getBoundingClientRect(), node.closest('section').getBoundingClientRect()];
        const isCut = own.right > panel.right || own.bottom > panel.bottom;
        return isCut || Number.parseFloat(getComputedStyle(node).fontSize) < 12;
      })
      .map((node) => node.textContent),
  );

test('the demo command fills every panel, and its figures keep rising', async () => {
  const folder = makeFolder();
  const demo = await startCommand(['demo'], { cwd: folder.path });
  onTestFinished(() => demo.stop().then(folder.remove));
  const page = await open(new URL('/', demo.url).href);

  await textOf(page, '#status').toBe('Live');
  for (const panel of ['#regions', '#products', '#feed']) {
    await expect.poll(() => itemsIn(page, panel)).toHaveLength(6);
  }
  const revenue = await numberIn(page, '#revenue');
  await expect.poll(() => numberIn(page, '#revenue')).toBeGreaterThan(revenue);

  await textOf(page, '#subscribers').toBe('4');
  await page.getByRole('button', { name: 'Add 100' }).click();
  await textOf(page, '#subscribers').toBe('104');
  await textOf(page, '#queries').toMatch(/[1-9]/);
  const messagesPerQuery = async () =>
    (await numberIn(page, '#messages')) / (await numberIn(page, '#queries'));
  await expect.poll(messagesPerQuery).toBeGreaterThan(5);

  // The panels make three rows, and all fit on the screen.
  const bottoms = await page
    .locator('section')
    .evaluateAll((panels) => panels.map((panel) => panel.getBoundingClientRect().bottom));
  expect(bottoms.map((bottom) => [...new Set(bottoms)].indexOf(bottom))).toEqual([0, 0, 1, 2, 2, 2]);
  expect(Math.max(...bottoms)).toBeLessThan(900);
  await photograph(page, 'dashboard');

  for (const [width, height] of [
    [820, 1180],
    [844, 390],
    [390, 844],
    [1200, 700],
  ]) {
    await page.setViewportSize({ width, height });
    await expect.poll(() => page.evaluate(() => document.documentElement.scrollWidth)).toBe(width);
    await expect.poll(() => unreadableIn(page)).toEqual([]);
    await photograph(page, `dashboard-${width}`);
  }

  // A table that deduplicates would drop the second paste without a word.
  const paste = () =>
    runCommand(['sql', '--port', new URL(demo.url).port, DEMO_INSERT], { cwd: folder.path });
  await paste().then(paste);
  const client = wsClient(demo.url);
  const { data } = await client
    .subscribe('subscription { bigOrders(min: 250000, last: 5) { region } }')
    .next()
    .finally(client.close);
  expect(data.bigOrders).toEqual([{ region: 'Oceania' }, { region: 'Oceania' }]);
});

describe('with orders that the test writes', () => {
  let clickhouse: Awaited<ReturnType<typeof startClickHouse>>;
  let gateway: Awaited<ReturnType<typeof startGateway>>;
  let network: Awaited<ReturnType<typeof startProxy>>;

  beforeAll(async () => {
    clickhouse = await startClickHouse();
    const tables = readFileSync(`${DEMO_SCHEMA}/tables.sql`, 'utf8');
    for (const { sql } of splitStatements(tables)) await clickhouse.sql(sql);
    gateway = await startGateway(
      {},
      { schema: DEMO_SCHEMA, pages: DEMO_PAGES, clickhouseUrl: clickhouse.url, watchInterval: '200ms' },
    );
    network = await startProxy(gateway.origin.replace('http', 'tcp'));
  });
  afterAll(async () => {
    await network?.stop();
    await gateway?.close();
    await clickhouse?.stop();
  });

  const sell = (values: string) =>
    clickhouse.sql(`INSERT INTO orders (region, product_id, amount) VALUES ${values}`);

  async function openAfterTwoOrders() {
    await clickhouse.sql('TRUNCATE TABLE orders');
    await sell("('Asia', 1, 2000), ('Europe', 2, 500)");
    const page = await open(network.url.replace('tcp', 'http'));
    await textOf(page, '#revenue').toBe('$2,500');
    await expect.poll(() => itemsIn(page, '#feed')).toEqual(['Wireless earbuds $2,000']);
    await textOf(page, '#status').toBe('Live');
    return page;
  }

  test("the banner's order reaches the total, the chart, both rankings and the feed", async () => {
    const page = await openAfterTwoOrders();
    await expect.poll(() => itemsIn(page, '#regions')).toEqual(['Asia $2,000', 'Europe $500']);
    const chart = () => page.locator('canvas').evaluate((canvas: HTMLCanvasElement) => canvas.toDataURL());
    const before = await chart();

    await clickhouse.sql(DEMO_INSERT);
    await textOf(page, '#revenue').toBe('$252,500');
    await expect.poll(chart).not.toBe(before);
    await expect
      .poll(() => itemsIn(page, '#regions'))
      .toEqual(['Oceania $250,000', 'Asia $2,000', 'Europe $500']);
    await expect
      .poll(() => itemsIn(page, '#products'))
      .toEqual(['Pocket projector $250,000', 'Wireless earbuds $2,000', 'Espresso machine $500']);
    await expect
      .poll(() => itemsIn(page, '#feed'))
      .toEqual(['Pocket projector $250,000', 'Wireless earbuds $2,000']);
  });

  test('a row that goes leaves its ranking, and markup in a name stays text', async () => {
    const page = await openAfterTwoOrders();
    await post(
      gateway.url,
      'mutation { addOrders(rows: [{ region: "<i>华东</i>", productId: 3, amount: "700" }]) }',
    );
    await clickhouse.sql("DELETE FROM orders WHERE region = 'Asia'");
    await expect.poll(() => itemsIn(page, '#regions')).toEqual(['<i>华东</i> $700', 'Europe $500']);
  });

  test('the regions add up however many there are, and an order from the future leaves the chart alone', async () => {
    const page = await openAfterTwoOrders();
    await sell([3, 4, 5, 6, 7].map((n) => `('R${n}', 1, ${10 * (8 - n)})`).join());
    await textOf(page, '#revenue').toBe('$2,650');
    await expect
      .poll(() => itemsIn(page, '#regions'))
      .toEqual(['Asia $2,000', 'Europe $500', 'R3 $50', 'R4 $40', 'R5 $30', '2 others $30']);
    await clickhouse.sql(
      "INSERT INTO orders (ts, region, product_id, amount) VALUES (now() + INTERVAL 9 HOUR, 'Asia', 1, 7)",
    );
    await textOf(page, '#revenue').toBe('$2,657');
    const { data } = await post(gateway.url, '{ salesPerMinute { minute } }');
    expect(data.salesPerMinute.length).toBeLessThanOrEqual(2);
  });

  test('after a restart with other orders it shows only those, and the added subscribers are back', async () => {
    const page = await openAfterTwoOrders();
    await page.getByRole('button', { name: 'Add 100' }).click();
    await textOf(page, '#subscribers').toBe('104');
    network.cut();
    await expect.poll(() => gateway.metric('livehouse_subscribers')).toBe(0);
    await clickhouse.sql('TRUNCATE TABLE orders');
    await sell("('Europe', 2, 3000)");
    await gateway.notify('orders');
    network.restore();
    await textOf(page, '#status').toBe('Live');
    await expect.poll(() => itemsIn(page, '#feed')).toEqual(['Espresso machine $3,000']);
    await expect.poll(() => gateway.metric('livehouse_subscribers')).toBe(104);
  });

  test('promise 5: it says Stale while ClickHouse is down, keeps its figures, and recovers', async () => {
    const page = await openAfterTwoOrders();
    await clickhouse.kill();
    await textOf(page, '#status').toBe('Stale');
    await expect.poll(() => page.locator('section.stale:not(#load)').count()).toBe(5);
    await textOf(page, '#revenue').toBe('$2,500');
    await photograph(page, 'dashboard-stale');

    await clickhouse.restart();
    await textOf(page, '#status').toBe('Live');
  });

  test('it says Disconnected while the gateway is out of reach, then catches up without repeats', async () => {
    const page = await openAfterTwoOrders();
    network.cut();
    await textOf(page, '#status').toBe('Disconnected');
    await expect.poll(() => page.locator('section:not(.stale)').count()).toBe(0);
    await photograph(page, 'dashboard-disconnected');

    await sell("('Europe', 2, 3000)");
    network.restore();
    await textOf(page, '#status').toBe('Live');
    await expect.poll(() => itemsIn(page, '#regions')).toEqual(['Europe $3,500', 'Asia $2,000']);
    await expect
      .poll(() => itemsIn(page, '#feed'))
      .toEqual(['Espresso machine $3,000', 'Wireless earbuds $2,000']);
  });

  test('it notices a connection that died silently, and opens another', async () => {
    const page = await openAfterTwoOrders();
    network.blackhole();
    network.restore();
    await sell("('Asia', 1, 100)");
    await textOf(page, '#revenue').toBe('$2,600');
  });
});
