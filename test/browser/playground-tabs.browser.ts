import { expect, test } from 'vitest';
import { open, photograph, textOf } from './chromium.ts';
import {
  addTab,
  editorOf,
  pick,
  press,
  READY_TABS,
  run,
  tabsOf,
  usePlayground,
  write,
} from './playground.ts';

const { start } = usePlayground();
const textIn = (page, label?: string) => expect.poll(() => editorOf(page, label).innerText());

test('the explorer edits the query, the editor completes it, and the docs show descriptions', async () => {
  const page = await open((await start()).url);
  await page.locator('.graphiql-explorer-root').getByText('hitCountUpdates').click();
  await textIn(page).toContain('hitCountUpdates');
  // An argument that has a default is left to it.
  await page.locator('.graphiql-explorer-root').getByText('talliesUpdates').click();
  await textIn(page).toMatch(/talliesUpdates(?!\()/);
  await write(page, 'subscription { ');
  await page.keyboard.type('tall');
  await textOf(page, '.cm-tooltip-autocomplete').toContain('talliesUpdates');
  await press(page, 'Docs');
  await textOf(page, '.docs').toContain('Every hit so far.');
  await page.locator('.docs').getByRole('button', { name: 'Overview!' }).first().click();
  await textOf(page, '.docs').toContain('byShop');
  await photograph(page, 'playground-docs');
});

test('each tab has its own run, which goes on while others are added, used and closed', async () => {
  const gateway = await start();
  const page = await open(gateway.url);
  await run(page, 'hitCount');
  await textOf(page, '.result').toBe('1');
  await addTab(page, 'mutation mine($shop: Int!) { addHits(rows: [{ shop: $shop }]) }');
  expect(await page.locator('.result').count()).toBe(0);
  await write(page, '{"shop": 7}', 'Variables');
  await page.keyboard.press('ControlOrMeta+Enter');
  await textOf(page, '.result').toContain('"addHits": 1');
  await pick(page, 'hitCount');
  await press(page, 'Close mine');
  await textOf(page, '.result').toBe('2');
  await gateway.hit();
  await textOf(page, '.result').toBe('3');
});

test("two of the browser's tabs keep each other's queries", async () => {
  const { url } = await start();
  const page = await open(url);
  const other = await page.context().newPage();
  await other.goto(url);
  await addTab(page, 'query first { hitCount }');
  await addTab(other, 'query second { hitCount }');
  await page.reload();
  await tabsOf(page).toEqual([...READY_TABS, 'first', 'second']);
});

test('an edited ready tab is still there and selected after a reload, and can be reset', async () => {
  const page = await open((await start()).url);
  await pick(page, 'tallies');
  await write(page, 'subscription tallies { tallies(more: 3) { shop } }');
  for (const _ of [1, 2]) await page.reload();
  await tabsOf(page).toEqual(READY_TABS);
  await textIn(page).toContain('more: 3');
  await press(page, 'Reset tallies');
  await textIn(page).toContain('more: 0');
});

test('with ten views at 1366 px, every tab is in sight', async () => {
  const fields = Array.from(
    { length: 10 },
    (_, n) => `revenueByRegionAndProduct${n}: Int! @live(sql: "SELECT ${n}")`,
  );
  const page = await open((await start({}, `type Subscription { ${fields.join(' ')} }`)).url, {
    width: 1366,
    height: 768,
  });
  await tabsOf(page).toHaveLength(10);
  const rights = await page
    .locator('nav button')
    .evaluateAll((all) => all.map((one) => one.getBoundingClientRect().right));
  expect(Math.max(...rights)).toBeLessThanOrEqual(1366);
  await photograph(page, 'playground-many-tabs');
});

test('headers stay with their tab, are stored only if asked, and Clear data forgets everything', async () => {
  const page = await open((await start()).url);
  const headersOf = async (tab: string) => {
    await pick(page, tab);
    await press(page, 'Headers');
    return (await editorOf(page, 'Headers').innerText()).trim();
  };
  await addTab(page, 'query mine { hitCount }');
  for (const isPersisted of [false, true]) {
    await headersOf('mine');
    await write(page, '{"x-key": "secret"}', 'Headers');
    await page.getByLabel('Persist headers').setChecked(isPersisted);
    expect([await headersOf('shops'), await headersOf('mine')]).toEqual(['', '{"x-key": "secret"}']);
    await page.reload();
    expect([await headersOf('shops'), await headersOf('mine')]).toEqual([
      '',
      isPersisted ? '{"x-key": "secret"}' : '',
    ]);
  }
  page.once('dialog', (dialog) => dialog.accept());
  await press(page, 'Clear data');
  await tabsOf(page).toEqual(READY_TABS);
  expect(await page.evaluate(() => localStorage.length)).toBe(0);
});
