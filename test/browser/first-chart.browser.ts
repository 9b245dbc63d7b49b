import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { makeFolder, runCommand, spawnCommand } from '../support/command.ts';
import { freePort } from '../support/wait.ts';
import { open, photograph, textOf } from './chromium.ts';

const pathOf = (relative: string) => fileURLToPath(new URL(relative, import.meta.url));
const GUIDE = readFileSync(pathOf('../../docs/first-chart.md'), 'utf8');
const blockOf = (language: string) => GUIDE.split(`\`\`\`${language}\n`)[1].split('```')[0];
const [FIRST_ROWS, SELECT, MORE_ROWS] = [...GUIDE.matchAll(/^livehouse .*"(.*)"/gm)].map(([, sql]) => sql);

test('the guide leads from an empty folder to a chart that moves, follows an edit and a restart, and names a mistake', async () => {
  const folder = makeFolder({ 'schema/tables.sql': blockOf('sql') });
  const flags = ['dev', '--port', String(await freePort())];
  let dev = spawnCommand(flags, { cwd: folder.path });
  onTestFinished(() => dev.stop().then(folder.remove));
  const livehouse = async (...args: string[]) => (await runCommand(args, { cwd: folder.path })).stdout;
  await dev.prints(/Waiting for an edit/);
  await livehouse('sql', FIRST_ROWS);
  const view = await livehouse('scaffold', '--name', 'pages', SELECT);
  folder.write('schema/pages.graphql', view);
  const [, origin] = await dev.prints(/Your page +(http:\S+)\/ /);
  expect((await fetch(origin)).status).toBe(404);

  folder.write('schema/index.html', blockOf('html'));
  const page = await open(`${origin}/health`);
  const path = pathOf('../../node_modules/chart.js/dist/chart.umd.js');
  await page.route(/chart\.js@4$/, (route) => route.fulfill({ path }));
  await page.goto(origin);
  const bars = () => page.evaluate("Chart.getChart('chart').getDatasetMeta(0)._parsed.map(({ y }) => y)");
  await textOf(page, '#status').toBe('Live');
  expect(await bars()).toEqual([2, 1]);
  await livehouse('sql', MORE_ROWS);
  await expect.poll(bars).toEqual([5, 2, 1]);
  await photograph(page, 'first-chart');

  folder.write('schema/pages.graphql', view.replace('DESC', 'ASC'));
  await expect.poll(bars).toEqual([1, 2, 5]);

  await dev.stop();
  await textOf(page, '#status').not.toBe('Live');
  dev = spawnCommand(flags, { cwd: folder.path });
  await textOf(page, '#status').toBe('Live');

  folder.write('schema/index.html', blockOf('html').replace('page visits', 'page visit'));
  await page.reload();
  await textOf(page, '#status').toMatch(/Cannot query field "visit".*Did you mean "visits"/);
});
