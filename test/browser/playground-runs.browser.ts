import { expect, onTestFinished, test } from 'vitest';
import { JWT_SECRET, signToken } from '../support/gateway.ts';
import { startProxy } from '../support/proxy.ts';
import { open, photograph, textOf } from './chromium.ts';
import {
  addTab,
  giveToken,
  pick,
  press,
  READY_TABS,
  run,
  tabsOf,
  usePlayground,
  VIEWS,
} from './playground.ts';

const { start } = usePlayground();
const [STATE, RESULT, ALERT] = ['output', '.result', '[role=alert]'];
const cellsOf = (page) => expect.poll(() => page.locator('.result td').allInnerTexts());

test('each view, board, feed and mutation has a tab that runs as it is', async () => {
  const gateway = await start();
  const page = await open(gateway.url);
  await tabsOf(page).toEqual(READY_TABS);
  await run(page, 'shops');
  await textOf(page, RESULT).toMatch(/"id": 1,.*"ts": "2/s);
  await run(page, 'newHits');
  await textOf(page, RESULT).toContain('"shop": 1');
  await run(page, 'overview');
  await textOf(page, RESULT).toMatch(/"total": 1,.*"hits": 1/s);
  await run(page, 'addHits');
  await textOf(page, RESULT).toContain('"addHits": 1');
  await textOf(page, STATE).toBe('Answered');
  await pick(page, 'overview');
  await textOf(page, RESULT).toMatch(/"total": 2,.*"hits": 2/s);
  await press(page, 'Stop');
  await textOf(page, STATE).toBe('Stopped');
  await expect.poll(() => gateway.metric('livehouse_subscribers')).toBe(2);
});

test("diffs are applied and a feed's rows gathered, beside a list of what arrived", async () => {
  const gateway = await start();
  const page = await open(gateway.url);
  await addTab(
    page,
    'subscription diffs { talliesUpdates { version baseVersion upserts { shop hits } deletes { shop } order { shop } } }',
  );
  await press(page, 'Run');
  await textOf(page, STATE).toBe('Live');
  await addTab(page, 'subscription feed { ...F } fragment F on Subscription { newHits { shop } }');
  await press(page, 'Run');
  await textOf(page, STATE).toBe('Live');
  await press(page, 'Table');
  await gateway.hit(2);
  await cellsOf(page).toEqual(['2']);
  await gateway.hit(3);
  await cellsOf(page).toEqual(['3', '2']);
  await expect
    .poll(() => page.locator('.messages summary').first().innerText())
    .toMatch(/^#3\s+\d\d:\d\d:\d\d\.\d+\s+\d+ B\s+.*"shop":3/);

  await pick(page, 'diffs');
  await press(page, 'Table');
  await cellsOf(page).toEqual(['1', '1', '2', '1', '3', '1']);
  await photograph(page, 'playground-table');
  await press(page, 'Chart');
  const picture = () => page.locator('canvas').evaluate((canvas: HTMLCanvasElement) => canvas.toDataURL());
  await page.getByLabel('Column to draw').selectOption('hits');
  const before = await picture();
  await gateway.hit(3);
  await expect.poll(picture).not.toBe(before);
});

test('promise 5: it says when the gateway has gone, is frozen or is stale, and is then live again', async () => {
  const gateway = await start();
  const network = await startProxy(gateway.origin.replace('http', 'tcp'));
  onTestFinished(network.stop);
  const page = await open(`${network.url.replace('tcp', 'http')}/graphql`);
  await run(page, 'hitCount');
  await textOf(page, STATE).toBe('Live');
  for (const [count, fault] of [
    [2, network.cut],
    [3, network.blackhole],
  ]) {
    fault();
    await textOf(page, STATE).toBe('Reconnecting');
    await textOf(page, `${RESULT}.stale`).toBe(`${count - 1}`);
    await gateway.hit();
    network.restore();
    await textOf(page, `${RESULT}:not(.stale)`).toBe(`${count}`);
    await textOf(page, STATE).toBe('Live');
  }
  await gateway.admin('hold', { table: 'hits' });
  await textOf(page, STATE).toBe('Stale');
  await photograph(page, 'playground-stale');
  await gateway.admin('release', { table: 'hits' });
  await textOf(page, STATE).toBe('Live');
});

test('a token that expires or lacks a scope is named as the reason, and a new one is taken', async () => {
  const views = VIEWS.replace('overview: Overview!', 'overview: Overview! @access(scopes: ["boss"])');
  const page = await open((await start({ jwtSecret: JWT_SECRET }, views)).url);
  await textOf(page, '.problem').toMatch(/token/i);
  await photograph(page, 'playground-without-token');
  const token = await signToken({});
  await giveToken(page, `Bearer ${token}`);
  await run(page, 'overview');
  await textOf(page, ALERT).toBe(
    'FORBIDDEN: The token lacks the scope "boss", which Subscription.overview needs.',
  );
  expect(await page.evaluate(() => JSON.stringify(localStorage))).not.toContain(token);

  await run(page, 'hitCount');
  await giveToken(page, await signToken({}, 4));
  await textOf(page, STATE).toBe('Live');
  await textOf(page, ALERT).toBe('UNAUTHENTICATED: The token has expired.');
  await textOf(page, `${RESULT}.stale`).toBe('1');
  await press(page, 'Run');
  await textOf(page, ALERT).toBe('UNAUTHENTICATED: The token has expired.');
  await giveToken(page, token);
  await textOf(page, STATE).toBe('Live');
});

test('a result of 100,000 rows is drawn in part, and stays where it is scrolled to', async () => {
  const gateway = await start();
  const page = await open(gateway.url);
  await addTab(page, 'subscription { tallies(more: 99999) { shop hits } }');
  await press(page, 'Run');
  await textOf(page, RESULT).toContain('99,800 more');
  for (const [form, hits] of [
    ['JSON', 2],
    ['Table', 3],
  ]) {
    await press(page, form);
    await page.locator(RESULT).evaluate((pane) => pane.scrollTo(0, 900));
    await gateway.hit();
    await textOf(page, RESULT).toMatch(new RegExp(`1(,\\s+"hits":)?\\s+${hits}\\b`));
    expect(await page.locator(RESULT).evaluate((pane) => pane.scrollTop)).toBe(900);
  }
  await press(page, 'Show more');
  await textOf(page, RESULT).toContain('The first 1,200 of 100,000 rows');
  await press(page, 'Chart');
  await page.locator('canvas').waitFor();
  expect(await page.evaluate(() => document.body.innerHTML.length)).toBeLessThan(500_000);
});

test('the list of messages is bounded', async () => {
  const gateway = await start(
    {},
    VIEWS.replace('hitCount: Int! @live(', 'hitCount: Int! @live(throttle: "0ms", '),
  );
  const page = await open(gateway.url);
  await run(page, 'hitCount');
  for (let count = 1; count <= 103; count++) {
    await page.getByRole('heading', { name: `Messages: ${count}`, exact: true }).waitFor();
    await gateway.hit();
  }
  expect(await page.locator('.messages li').count()).toBe(100);
});
