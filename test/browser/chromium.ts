import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { chromium, type Page } from 'playwright-core';
import { afterAll, expect, onTestFinished } from 'vitest';

function findChromium() {
  try {
    return execFileSync('which', [process.env.CHROMIUM ?? 'chromium'], { encoding: 'utf8' }).trim();
  } catch {
    throw new Error('Install Chromium, or set CHROMIUM to the path of Chromium or Chrome.');
  }
}

const browser = await chromium.launch({ executablePath: findChromium(), args: ['--disable-gpu'] });
afterAll(() => browser.close());

/** A page in a fresh profile. The test fails if the page throws, or asks for anything beyond loopback. */
export async function open(url: string, viewport = { width: 1600, height: 900 }) {
  const context = await browser.newContext({ viewport });
  const page = await context.newPage();
  const faults: string[] = [];
  const isOutside = ({ hostname }: URL) => hostname !== '127.0.0.1';
  await page.route(isOutside, (route) => {
    faults.push(`asked for ${route.request().url()}`);
    return route.abort();
  });
  page.on('websocket', (socket) => isOutside(new URL(socket.url())) && faults.push(`opened ${socket.url()}`));
  page.on('pageerror', (error) => faults.push(error.stack || error.message));
  onTestFinished(async () => {
    await context.close();
    expect(faults).toEqual([]);
  });
  await page.goto(url);
  return page;
}

export function textOf(page: Page, selector: string) {
  return expect.poll(() => page.locator(selector).innerText());
}

export async function photograph(page: Page, name: string) {
  const folder = process.env.SCREENSHOTS;
  if (folder)
    await page.screenshot({ path: join(folder, `${name}.png`), fullPage: true, animations: 'disabled' });
}
